"""A stack without a known bound has no end to spill at. So spills go before it, and it starts later."""

from __future__ import annotations

from fatpack.core.model import Problem
from fatpack.formats.device.descriptor import Field
from fatpack.formats.source import align_up
from fatpack.recompile.amdgpu.analysis.room import MOVES, STACK_POINTER, stack_initialisation, stack_start
from fatpack.recompile.amdgpu.isa.instruction import instruction
from fatpack.recompile.amdgpu.isa.operands import number
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import Demand, Function

_DEFAULT_STACK, _ALIGNMENT = 1024, 64  # HIP gives a kernel its default or its fixed size, whichever is more.
_MOVED = Problem(
    "stack-moved",
    "some kernels that recurse or call through pointers spill registers below their stack; "
    "a program that raises hipLimitStackSize to just what it needs must raise it further",
)


def make_room_below_stack(function: Function, context: Context) -> None:
    spills_end = function.demand.scratch_size
    if not (function.kernel and spills_end and function.kernel.descriptor[Field.DYNAMIC_STACK]):
        return
    start = stack_start(function)
    if start is None or spills_end <= start:
        return
    move, new_start = stack_initialisation(function), align_up(spills_end, _ALIGNMENT)
    later = instruction(f"s_mov_b32 {STACK_POINTER}, {number(new_start * function.wave_size)}")
    function.substitute(MOVES, lambda each: [later] if each is move else None)
    function.warnings.append(_MOVED)
    needed = max(function.kernel.descriptor.scratch_size, _DEFAULT_STACK) + new_start - start
    function.demand |= Demand(scratch_size=needed)
