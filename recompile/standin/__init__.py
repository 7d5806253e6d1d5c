"""Shared objects that stand in for NVIDIA's libraries, and do their work through HIP."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from fatpack.recompile.standin.table import table

__all__ = ["Import", "StandIn", "build", "lacking", "owned", "stands_in_for"]

# The tools that repair wheels put a digest after the stem.
_FILE_NAME = re.compile(r"lib(?P<stem>\w+)([-.][0-9a-f]{8,})*\.so\.(?P<major>\d+)(\.\d+)*")


@dataclass(frozen=True)
class Import:
    name: str
    version: str | None = None  # Of the symbol, such as libcudart.so.13.


@dataclass(frozen=True)
class StandIn:
    name: str  # Its file name and SONAME, which holds a digest of its content.
    content: bytes


@dataclass(frozen=True)
class _Library:
    stem: str
    major: int

    def owns(self, wanted: Import) -> bool:
        if wanted.version:
            return _library(wanted.version) == self
        is_the_programs = wanted.name.startswith(
            "__cudaRegisterLinkedBinary"
        )  # Its device link defines them.
        return bool(re.fullmatch(table().libraries[self.stem].owns, wanted.name)) and not is_the_programs

    def lacks(self, imports: Iterable[Import]) -> set[str]:
        offered = table().libraries[self.stem].exports(self.major)
        return {each.name for each in imports if self.owns(each) and each.name not in offered}


def _library(name: str) -> _Library | None:
    match = _FILE_NAME.fullmatch(name)
    row = table().libraries.get(match["stem"]) if match else None
    return (
        _Library(match["stem"], int(match["major"]))
        if match and row and int(match["major"]) in row.majors
        else None
    )


def _libraries(needed: Iterable[str]) -> dict[str, _Library]:
    return {name: library for name in needed if (library := _library(name))}


def stands_in_for(needed: str) -> bool:
    """Whether there is a stand-in for this NEEDED library, also under a name that a wheel gave it."""
    return _library(needed) is not None


def owned(needed: Iterable[str], imports: Iterable[Import]) -> list[str]:
    """The imports that belong to those of these libraries that have a stand-in."""
    libraries = _libraries(needed).values()
    return sorted({each.name for each in imports if any(it.owns(each) for it in libraries)})


def lacking(needed: Iterable[str], imports: Iterable[Import]) -> list[str]:
    """The imports that belong to these libraries, and that their stand-ins do not have."""
    wanted = list(imports)
    return sorted({name for it in _libraries(needed).values() for name in it.lacks(wanted)})


def build(
    capability: int,
    needed: Iterable[str],
    imports: Iterable[Import],
    prefix: str = "",
    failing: Iterable[str] = (),
) -> dict[str, StandIn]:
    """The stand-in for each NEEDED library that has one. It shows `capability`, which is 75 for sm_75.

    Each exports every function of its table, with `prefix` before its name. The `imports` that it lacks
    are added, and fail loudly. The first has other libraries' `failing` functions, which end the program.
    """
    wanted, built, foreign = list(imports), {}, tuple(sorted(set(failing)))
    for name, library in _libraries(needed).items():
        built[name] = _built(library, capability, prefix, tuple(sorted(library.lacks(wanted))), foreign)
        foreign = ()
    return built


@cache
def _built(library: _Library, capability: int, prefix: str, *failing: tuple[str, ...]) -> StandIn:
    from fatpack.recompile.standin.compiling import shared_object

    return StandIn(*shared_object(library.stem, library.major, capability, prefix, *failing))
