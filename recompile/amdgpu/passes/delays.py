"""`s_delay_alu` hints, which let another wave issue while this one waits for an ALU result.

Results are right without them; a wave that lacks them stalls the whole SIMD instead.
"""

from __future__ import annotations

from functools import cache

from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction
from fatpack.recompile.amdgpu.isa.registers import EXEC
from fatpack.recompile.amdgpu.program import Function

# Cycles from issue to result, as in LLVM's gfx11 scheduling model.
_VALU_LATENCY, _TRANS_LATENCY, _SALU_LATENCY = 5, 10, 2
# A hint names its producer by how far back it is among its own kind.
_FURTHEST_VALU, _FURTHEST_TRANS = 4, 3
_VALU_DEP_0, _TRANS_DEP_0, _SALU_CYCLE_1 = 0, 4, 9
_FURTHEST_SKIP = 5
_SKIP_SHIFT, _SECOND_SHIFT = 4, 7

_Recent = list[tuple[int, int]]  # The registers written and the cycle they are ready in, newest first.


def add_delays(function: Function) -> None:
    for block in function.blocks:
        if len(block.instructions) > 1 and (stalls := _find_stalls(block.instructions)):
            _insert_hints(block.instructions, stalls)


def _find_stalls(instructions: list[Instruction]) -> list[tuple[int, int]]:
    """The index of each instruction that would stall, and the code for what it waits for."""
    stalls = []
    valus: _Recent = []
    transcendentals: _Recent = []
    pending = 0  # A superset of the registers in those lists.
    scalar_result = cycle = 0
    for index, each in enumerate(instructions):
        opcode, reads = each.opcode, each.reads
        cycle += 1
        if not (opcode.is_valu or opcode.is_salu):
            if not opcode.is_smem:  # It waits for every VALU result.
                valus, transcendentals, pending = [], [], 0
            scalar_result = 0
            continue
        stall = 0
        if reads & pending:
            for recent, base in ((transcendentals, _TRANS_DEP_0), (valus, _VALU_DEP_0)):
                for distance, (written, ready) in enumerate(recent, 1):
                    if written & reads and ready > cycle and not stall:
                        stall, cycle = base + distance, ready
        if not stall and (reads & scalar_result or (opcode.is_valu and scalar_result & EXEC)):
            stall, cycle = _SALU_CYCLE_1, cycle + _SALU_LATENCY - 1
        if stall and not opcode.is_branch:
            stalls.append((index, stall))

        scalar_result = each.writes if opcode.is_salu else 0
        if opcode.is_transcendental:
            transcendentals = [(each.writes, cycle + _TRANS_LATENCY), *transcendentals[: _FURTHEST_TRANS - 1]]
        elif opcode.is_valu:
            valus = [(each.writes, cycle + _VALU_LATENCY), *valus[: _FURTHEST_VALU - 1]]
        elif opcode.name == "s_waitcnt_depctr":
            valus, transcendentals, pending = [], [], 0
        if opcode.is_valu:
            pending |= each.writes
    return stalls


def _insert_hints(instructions: list[Instruction], stalls: list[tuple[int, int]]) -> None:
    """One hint can serve a second instruction a little further on."""
    while stalls:
        index, code = stalls.pop()
        if stalls and index - stalls[-1][0] <= _FURTHEST_SKIP:
            first_index, first_code = stalls.pop()
            index, code = first_index, first_code | index - first_index << _SKIP_SHIFT | code << _SECOND_SHIFT
        instructions.insert(index, _hint(code))


@cache
def _hint(code: int) -> Instruction:
    return instruction(f"s_delay_alu {code:#x}")
