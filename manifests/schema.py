"""What a manifest holds. `manifest.schema.json` is generated from these types."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec

from fatpack.core.model import Method, Waiver

SCHEMA_VERSION: Literal[1] = 1

Count = Annotated[int, msgspec.Meta(ge=0)]
Sha256 = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]


class Tool(msgspec.Struct, frozen=True):
    """The program that wrote the manifest last."""

    name: str
    version: str


class Input(msgspec.Struct, frozen=True):
    """The file before its first change."""

    size: Count
    sha256: Sha256


class Trap(msgspec.Struct, frozen=True):
    """A kernel that could not be made, and aborts when it is launched."""

    kernel: str
    reason: str


class Change(msgspec.Struct, frozen=True):
    """One image that was added to one fat binary."""

    fatbin: Count
    target: str
    method: Method
    source: str
    source_sha256: Sha256
    sha256: Sha256
    size: Count
    kernels: Count
    checks: tuple[str, ...]
    waivers: tuple[Waiver, ...]
    trapped: tuple[Trap, ...]
    min_runtime: str | None
    min_runtime_is_bound: bool
    toolchain: dict[str, str]
    min_driver: str | None = None
    passed_over: tuple[str, ...] = ()


class Undo(msgspec.Struct, frozen=True):
    """How to rebuild the input from the file as fatpack wrote it."""

    file_size: Count
    host_sha256: Sha256
    recipe: bytes


class Manifest(msgspec.Struct, frozen=True):
    """What fatpack changed in a file."""

    schema: Literal[1]
    tool: Tool
    input: Input
    changes: tuple[Change, ...]
    original_crc32: tuple[Count, ...]
    undo: Undo | None


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Manifest)}
