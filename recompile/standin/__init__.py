"""Shared objects that stand in for NVIDIA's libraries, and do their work through HIP."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from fatpack.recompile.standin.libraries import Import, library_named

__all__ = ["Import", "StandIn", "build", "lacking", "stands_in_for"]


@dataclass(frozen=True)
class StandIn:
    name: str  # Its file name and SONAME, which holds a digest of its content.
    content: bytes


def stands_in_for(needed: str) -> bool:
    """Whether there is a stand-in for this NEEDED library, also under a name that auditwheel gave it."""
    return library_named(needed) is not None


def lacking(needed: Iterable[str], imports: Iterable[Import]) -> list[str]:
    """The imports that belong to these libraries, and that their stand-ins do not have."""
    raise NotImplementedError


def build(capability: int, needed: Iterable[str], imports: Iterable[Import]) -> dict[str, StandIn]:
    """The stand-in for each NEEDED library that has one. It shows `capability`, which is 75 for sm_75.

    Each has every function of its table. Of `imports`, those that it lacks are added, and fail loudly.
    """
    raise NotImplementedError
