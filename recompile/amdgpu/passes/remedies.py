"""Insert what a hazard pass has found to be missing."""

from __future__ import annotations

from collections.abc import Mapping

from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction
from fatpack.recompile.amdgpu.program import Block

Remedies = list[tuple[int, str]]  # Within a block, in order.


def insert_remedies(remedies: Mapping[Block, Remedies]) -> list[Instruction]:
    """Put each line before the instruction at its index, and return those instructions."""
    guarded = []
    for block, places in remedies.items():
        for index, line in reversed(places):
            guarded.append(block.instructions[index])
            block.instructions.insert(index, instruction(line))
    return guarded
