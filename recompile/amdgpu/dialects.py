"""For each pair of generations, what becomes of the source's instructions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fatpack.core.gpus import Processor
from fatpack.recompile.amdgpu.generations import RDNA1, RDNA2, RDNA3, Generation
from fatpack.recompile.amdgpu.rules import rdna2_to_rdna1, rdna2_to_rdna3
from fatpack.recompile.amdgpu.rules.rule import Rule


@dataclass(frozen=True)
class Dialect:
    rules_for: Callable[[Processor], Sequence[Rule]]
    rename: Callable[[str], str]  # It refuses the opcodes that have no counterpart.
    # An instruction that no rule changes keeps its bytes, if the destination reads them the same way.
    shares_encodings: bool = False


DIALECTS: dict[tuple[Generation, Generation], Dialect] = {
    (RDNA2, RDNA3): Dialect(lambda _: rdna2_to_rdna3.RULES, rdna2_to_rdna3.rename),
    (RDNA2, RDNA1): Dialect(rdna2_to_rdna1.rules_for, rdna2_to_rdna1.rename, shares_encodings=True),
}
