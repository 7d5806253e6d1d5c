"""`s_delay_alu` hints, which let another wave issue while this one waits for an ALU result.

Results are right without them; a wave that lacks them stalls the whole SIMD instead.
"""

from __future__ import annotations

from functools import cache

from fatpack.recompile.amdgpu.isa.code import Code, Opcodes, remembered
from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction
from fatpack.recompile.amdgpu.isa.registers import EXEC
from fatpack.recompile.amdgpu.isa.waits import drain
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import Function

# Cycles from issue to result, as in LLVM's gfx11 scheduling model.
_VALU_LATENCY, _TRANS_LATENCY, _SALU_LATENCY = 5, 10, 2
# A hint names its producer by how far back it is among its own kind.
_FURTHEST_TRANS = 3
_VALU_DEP_1, _TRANS_DEP_0, _SALU_CYCLE_1 = 1, 4, 9
_FURTHEST_SKIP = 5
_SKIP_SHIFT, _SECOND_SHIFT = 4, 7
_HINT_NAMES = {"s_delay_alu", "s_waitcnt_depctr", "s_set_inst_prefetch_distance"}
_HINTS = Opcodes("|".join(_HINT_NAMES))
# It holds a wave until its accesses have reached the cache. In CU mode, that orders them before a barrier.
_WAIT_FOR_ISSUE = instruction(drain("vm_vsrc"))


def add_delays(function: Function, context: Context) -> None:
    for block in function.blocks:
        block.code = _with_hints(block.code)


def _find_stalls(code: Code) -> list[tuple[int, int]]:
    """The index of each instruction that would stall, and the code for what it waits for."""
    stalls = []
    # What the last four VALUs write, the latest first, and the cycle in which each is ready.
    first = second = third = fourth = ready_first = ready_second = ready_third = ready_fourth = 0
    transcendentals: list[tuple[int, int]] = []  # Likewise.
    scalar_result = cycle = 0
    for index, each in enumerate(code):
        opcode, reads = each.opcode, each.reads
        cycle += 1
        is_valu = opcode.is_valu
        if not (is_valu or opcode.is_salu):
            if not opcode.is_smem:  # It waits for every VALU result.
                ready_first = ready_second = ready_third = ready_fourth = 0
                transcendentals = []
            scalar_result = 0
            continue
        stall = 0
        if transcendentals:
            for distance, (written, ready) in enumerate(transcendentals, 1):
                if ready > cycle and written & reads and not stall:
                    stall, cycle = _TRANS_DEP_0 + distance, ready
        if stall:
            pass
        elif ready_first > cycle and first & reads:
            stall, cycle = _VALU_DEP_1, ready_first
        elif ready_second > cycle and second & reads:
            stall, cycle = _VALU_DEP_1 + 1, ready_second
        elif ready_third > cycle and third & reads:
            stall, cycle = _VALU_DEP_1 + 2, ready_third
        elif ready_fourth > cycle and fourth & reads:
            stall, cycle = _VALU_DEP_1 + 3, ready_fourth
        elif scalar_result and (reads & scalar_result or (is_valu and scalar_result & EXEC)):
            stall, cycle = _SALU_CYCLE_1, cycle + _SALU_LATENCY - 1
        if stall and not opcode.is_branch:
            stalls.append((index, stall))

        scalar_result = 0 if is_valu else each.writes
        if opcode.is_transcendental:
            transcendentals = [(each.writes, cycle + _TRANS_LATENCY), *transcendentals[: _FURTHEST_TRANS - 1]]
        elif is_valu:
            fourth, third, second = third, second, first
            ready_fourth, ready_third, ready_second = ready_third, ready_second, ready_first
            first, ready_first = each.writes, cycle + _VALU_LATENCY
        elif each.name == "s_waitcnt_depctr":
            ready_first = ready_second = ready_third = ready_fourth = 0
            transcendentals = []
    return stalls


@remembered
def _with_hints(old: Code) -> Code:
    """One hint can serve a second instruction a little further on."""
    if not (stalls := _find_stalls(old)):
        return old
    code = list(old)
    while stalls:
        index, hint = stalls.pop()
        if stalls and index - stalls[-1][0] <= _FURTHEST_SKIP:
            first_index, first_hint = stalls.pop()
            index, hint = first_index, first_hint | index - first_index << _SKIP_SHIFT | hint << _SECOND_SHIFT
        code.insert(index, _hint(hint))
    return Code(code)


@cache
def _hint(code: int) -> Instruction:
    return instruction(f"s_delay_alu {code:#x}")


def drop_timing_hints(function: Function, context: Context) -> None:
    """They answer the source's pipelines and errata. The destination's own hints and waits come later."""
    for block in function.blocks_with(_HINTS):
        block.code = _without_hints(block.code)


@remembered
def _without_hints(code: Code) -> Code:
    kept = [it for it in code if it.name not in _HINT_NAMES or (it.wait and "vm_vsrc" in it.wait.awaits)]
    return Code([_WAIT_FOR_ISSUE if each.name in _HINT_NAMES else each for each in kept])
