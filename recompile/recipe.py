"""What a job is asked to make, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass

from fatpack.core.model import Method, Problem, Waiver
from fatpack.core.target import Target


@dataclass(frozen=True)
class Recipe:
    """One way to make an image for `result` out of the image for `source`."""

    method: Method
    source: Target
    result: Target
    # Such a job is slow enough to cache, and must run in a child: LLVM may abort its process.
    needs_llvm: bool
    waivers: frozenset[Waiver] = frozenset()


@dataclass(frozen=True)
class TrappedKernel:
    """A kernel that could not be made, and aborts when it is launched."""

    name: str
    reason: str


@dataclass(frozen=True)
class Product:
    image: bytes
    kernel_count: int
    checks: tuple[str, ...]  # What was checked and passed, by stable name.
    warnings: tuple[Problem, ...] = ()
    trapped: tuple[TrappedKernel, ...] = ()
