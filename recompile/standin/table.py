"""What the stand-ins offer, read from `table.toml`, which explains the fields."""

from __future__ import annotations

import re
import tomllib
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

_PREFIX = re.compile(r"^(_*)(cuda|cu|CUDA|CU)")
_Numbers = dict[str, int | list[int | str]]


def in_hip(name: str) -> str:
    """What HIP usually calls a function or a constant of CUDA's."""
    return _PREFIX.sub(lambda it: it[1] + ("hip" if it[2].islower() else "HIP"), name).removesuffix("_v2")


class Constant(NamedTuple):
    number: int
    hip_name: str | None = None
    hip_number: int = 0


class Field(NamedTuple):
    offset: int
    size: int


class Function(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    takes: str
    hip: tuple[str, ...] = ()
    written: str | None = None
    declined: str | None = None
    gives: Literal["status", "int", "ptr", "void"] = "status"
    also: Literal["_ptsz", "_ptds"] | None = None


class Library(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    majors: tuple[int, ...]
    owns: str
    statuses: str
    invalid: str
    unsupported: str
    unknown: str
    functions: dict[str, str | Function]
    only_in: dict[int, dict[str, str | Function]] = {}
    gives_no_status: str = ""

    def exports(self, major: int) -> dict[str, Function]:
        """With each variant under its own name."""
        rows = self.functions | self.only_in.get(major, {})
        whole = {name: Function(row) if isinstance(row, str) else row for name, row in rows.items()}
        return whole | {name + row.also: row for name, row in whole.items() if row.also}


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    fields: dict[str, Field]
    size: int = 0

    def __getitem__(self, name: str) -> Field:
        return self.fields[name]


class Release(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: int
    properties_size: int


class Property(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    at: tuple[int, ...]
    size: int = 4
    attribute: tuple[str, int] | None = None
    source: str | None = None
    value: int | Literal["major", "minor"] | None = None


class Table(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    libraries: dict[str, Library]
    enums: dict[str, _Numbers]
    flags: dict[str, _Numbers]
    constants: _Numbers
    records: dict[str, Record]
    releases: dict[int, Release]
    properties: dict[str, Property]

    @cached_property
    def named(self) -> dict[str, Constant]:
        groups = (*self.enums.values(), *self.flags.values(), self.constants)
        return {name: _constant(name, row) for group in groups for name, row in group.items()}

    def members(self, group: str) -> dict[str, Constant]:
        """Of an enum, or of a set of flags."""
        return {name: self.named[name] for name in (self.enums | self.flags)[group]}

    def offsets(self, row: Property) -> dict[int, int]:
        """By CUDA's major version."""
        return dict(zip(self.releases, row.at, strict=False))


def _constant(name: str, row: int | list[int | str]) -> Constant:
    return Constant(row, in_hip(name), row) if isinstance(row, int) else msgspec.convert(row, Constant)


@cache
def table() -> Table:
    text = Path(__file__).with_name("table.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), Table, str_keys=True)
