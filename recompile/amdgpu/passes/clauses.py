"""Keep each of the compiler's clauses as far as the loads after it still form one."""

from __future__ import annotations

from itertools import takewhile

from fatpack.recompile.amdgpu.isa.code import Code, Opcodes, remembered
from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import Function

_CLAUSE, _FLOAT_ATOMICS = Opcodes(r"s_clause"), Opcodes(r".*_atomic_f.*")
_LENGTH_MASK = 0x3F


def _kind(each: Instruction) -> tuple[bool, bool] | None:
    """Only loads of one kind may share a clause."""
    return (each.opcode.is_smem, each.opcode.is_flat) if each.opcode.is_load else None


def resize_clauses(function: Function, context: Context) -> None:
    if context.changes_instructions or function.has_workarounds:
        # FPAtomicToDenormModeHazard: on gfx10, a clause that goes may have counted as a wait state.
        keeps_places = not context.destination.has_delay_alu and bool(function.has(_FLOAT_ATOMICS))
        for block in function.blocks_with(_CLAUSE):
            block.code = _resized(block.code, context.destination.longest_clause, keeps_places)


@remembered
def _resized(old: Code, longest: int, keeps_places: bool) -> Code:
    code = list(old)
    for index in reversed([at for at, each in enumerate(code) if each.name == "s_clause"]):
        length = min(longest, (int(code[index].operands[0], 0) & _LENGTH_MASK) + 1)
        loads = _leading_loads(code[index + 1 : index + 1 + length])
        lines = [f"s_clause {loads - 1:#x}"] if loads > 1 else ["s_nop 0"] * keeps_places
        code[index : index + 1] = map(instruction, lines)
    return Code(code)


def _leading_loads(members: list[Instruction]) -> int:
    kind = _kind(members[0]) if members else None
    return len(list(takewhile(lambda each: _kind(each) == kind, members))) if kind else 0
