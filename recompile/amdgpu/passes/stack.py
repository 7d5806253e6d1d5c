"""A stack without a known bound has no end to spill at. So spills go before it, and it starts later."""

from __future__ import annotations

from fatpack.core.model import Problem
from fatpack.formats.device.descriptor import Field
from fatpack.formats.source import align_up
from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction
from fatpack.recompile.amdgpu.isa.operands import number
from fatpack.recompile.amdgpu.isa.registers import registers_in
from fatpack.recompile.amdgpu.program import Function

_STACK_POINTER = "s32"
_DEFAULT_STACK, _ALIGNMENT = 1024, 64  # HIP gives a kernel its default or its fixed size, whichever is more.
_MOVED = Problem(
    "stack-moved",
    "some kernels that recurse or call through pointers spill registers below their stack; "
    "a program that raises hipLimitStackSize to just what it needs must raise it further",
)


def _initialisation(kernel: Function) -> Instruction | None:
    moves = [
        each
        for each in kernel
        if each.name in ("s_mov_b32", "s_movk_i32")
        and each.operands[0] == _STACK_POINTER
        and not registers_in(each.operands[1])
    ]
    return (
        moves[0]
        if len(moves) == 1 and moves[0].operands[1][0].isdigit() and "." not in moves[0].text
        else None
    )


def stack_start(function: Function) -> int | None:
    """In each lane's scratch. Only beside a scratch buffer is the pointer sure to count a wave's bytes."""
    assert function.kernel is not None
    move = _initialisation(function) if function.kernel.descriptor[Field.PRIVATE_SEGMENT_BUFFER] else None
    return align_up(int(move.operands[1], 0) // function.wave_size, 4) if move else None


def make_room_below_stack(function: Function, spills_end: int) -> int:
    """Returns the scratch that the kernel then needs."""
    assert function.kernel is not None
    descriptor = function.kernel.descriptor
    start = stack_start(function) if spills_end and descriptor[Field.DYNAMIC_STACK] else None
    if start is None or spills_end <= start:
        return spills_end
    move, new_start = _initialisation(function), align_up(spills_end, _ALIGNMENT)
    later = instruction(f"s_mov_b32 {_STACK_POINTER}, {number(new_start * function.wave_size)}")
    function.substitute(lambda each: [later] if each is move else None)
    function.warnings.append(_MOVED)
    return max(descriptor.scratch_size, _DEFAULT_STACK) + new_start - start
