"""Keep each of the compiler's clauses as far as the loads after it still form one."""

from __future__ import annotations

from itertools import takewhile

from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction
from fatpack.recompile.amdgpu.program import Function

_LENGTH_MASK = 0x3F


def _kind(each: Instruction) -> tuple[bool, bool] | None:
    """Only loads of one kind may share a clause."""
    return (each.opcode.is_smem, each.opcode.is_flat) if each.opcode.is_load else None


def resize_clauses(function: Function, longest: int) -> None:
    clauses = {each for each in set(function) if each.name == "s_clause"}
    for block in function.blocks:
        if clauses.isdisjoint(block.instructions):
            continue
        for index in reversed([at for at, each in enumerate(block.instructions) if each in clauses]):
            length = min(longest, (int(block.instructions[index].operands[0], 0) & _LENGTH_MASK) + 1)
            loads = _leading_loads(block.instructions[index + 1 : index + 1 + length])
            block.instructions[index : index + 1] = (
                [instruction(f"s_clause {loads - 1:#x}")] if loads > 1 else []
            )


def _leading_loads(members: list[Instruction]) -> int:
    kind = _kind(members[0]) if members else None
    return len(list(takewhile(lambda each: _kind(each) == kind, members))) if kind else 0
