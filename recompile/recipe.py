"""What a job is asked to make, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fatpack.core.errors import RefusedError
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


@dataclass(frozen=True)
class Fault:
    """Why one kernel or function is not sound on a processor."""

    function: str
    code: str
    reason: str

    def __str__(self) -> str:
        return f"{self.function}: {self.reason}"


def refusal(recipe: Recipe, faults: Sequence[Fault], advice: str = "") -> RefusedError:
    others = len({fault.function for fault in faults}) - 1
    more = f" (and {others} more)" if others else ""
    message = f"cannot {recipe.method} {recipe.source} as {recipe.result}: {faults[0]}{more}{advice}"
    return RefusedError(message, faults[0].code)
