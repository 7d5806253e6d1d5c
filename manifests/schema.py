"""What a manifest holds. `manifest.schema.json` is generated from these types."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec

from fatpack.core.model import Method, Waiver

SCHEMA_VERSION: Literal[1] = 1
SLOWER = "slower-kernels"  # The warning that rocBLAS takes other kernels in place of some that were not made.

Count = Annotated[int, msgspec.Meta(ge=0)]
Processor = Annotated[str, msgspec.Meta(pattern="^gfx[0-9]{1,2}[0-9a-f]{2}$")]
StandInName = Annotated[str, msgspec.Meta(pattern="^lib[-.\\w]{1,200}$")]
Sha256 = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]


class Tool(msgspec.Struct, frozen=True):
    """The program that wrote the manifest last."""

    name: str
    version: str


class Input(msgspec.Struct, frozen=True):
    """A file as it was before a change."""

    size: Count
    sha256: Sha256


class Trap(msgspec.Struct, frozen=True):
    """A kernel that could not be made, and aborts when it is launched."""

    kernel: str
    reason: str


class Validation(msgspec.Struct, frozen=True):
    """What `add-target --validate` found when it ran an image's kernels and their donors in the emulator."""

    kernels: Count
    agreed: Count
    differed: Count
    inconclusive: Count
    coverage: Annotated[float, msgspec.Meta(ge=0, le=1)]
    cut_short: Count
    unselected: Count
    tolerances: dict[str, Count]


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
    validation: Validation | msgspec.UnsetType = msgspec.UNSET  # Not written at all, unless it was asked for.
    warnings: dict[str, tuple[str, ...]] = {}
    workgroup_limits: dict[str, Count] = {}

    @property
    def aborting(self) -> list[Trap]:
        """Without the traps that no table of rocBLAS leads to any more."""
        avoided = set(self.warnings.get(SLOWER, ()))
        return [trap for trap in self.trapped if trap.kernel not in avoided]


class Removal(msgspec.Struct, frozen=True):
    """The images of one kind that were pruned for one target."""

    target: str
    kind: str
    images: Count
    size: Count


class Reduction(msgspec.Struct, frozen=True):
    """One run of prune or compress."""

    command: Literal["prune", "compress"]
    input: Input
    removed: tuple[Removal, ...]
    compression: tuple[str, ...]
    min_runtime: str | None
    min_driver: str | None
    waivers: tuple[Waiver, ...]
    toolchain: dict[str, str]


class HostView(msgspec.Struct, frozen=True):
    """Code that shows the file its donor's name on each added GPU."""

    donors: dict[Processor, Processor]
    call_sites: Count | None
    hidden_symbols: Count
    code_sha256: Sha256
    patches: bytes
    own_folders: tuple[Processor, ...] = ()


class Port(msgspec.Struct, frozen=True):
    """How a CUDA file was made to run on HIP."""

    capability: Count
    ptx_origin: str | None
    libraries: dict[str, StandInName]
    stand_ins: dict[StandInName, Sha256]
    missing: tuple[str, ...]
    waivers: tuple[Waiver, ...]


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
    reductions: tuple[Reduction, ...] = ()
    host_view: HostView | None = None
    created: dict[str, str] = {}
    port: Port | msgspec.UnsetType = msgspec.UNSET

    @property
    def has_additions(self) -> bool:
        """A library whose kernels are in other files gains only a view."""
        return bool(self.changes or self.host_view)


class WheelInput(msgspec.Struct, frozen=True):
    """The wheel before its first change."""

    file: Input
    version: str
    stored_sizes: dict[str, Count]


class WheelManifest(msgspec.Struct, frozen=True):
    """The manifests of a wheel's files, without their undo recipes."""

    schema: Literal[1]
    input: WheelInput
    files: dict[str, Manifest]


class Fallback(msgspec.Struct, frozen=True):
    """The solutions that were taken out of rocBLAS' tables, and the kinds of product that they were for."""

    solutions: Count
    withdrawn: Count
    first_reason: str
    slower: tuple[str, ...]
    partly_lost: tuple[str, ...]
    lost: tuple[str, ...]


class FolderManifest(msgspec.Struct, frozen=True):
    """A folder of rocBLAS' kernel files that was made for one GPU."""

    schema: Literal[1]
    tool: Tool
    gpu: Processor
    source: Processor
    code: tuple[str, ...]
    tables: dict[str, Sha256]
    created: dict[str, str]
    fallback: Fallback | None


def json_schema(document: type[Manifest | WheelManifest | FolderManifest] = Manifest) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(document)}
