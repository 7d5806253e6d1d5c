"""Where a kernel's stack starts."""

from __future__ import annotations

from fatpack.formats.device.descriptor import Field
from fatpack.formats.source import align_up
from fatpack.recompile.amdgpu.isa.code import Opcodes
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.program import Function

MOVES = Opcodes(r"s_mov_b32|s_movk_i32")
STACK_POINTER = "s32"


def stack_initialisation(kernel: Function) -> Instruction | None:
    moves = (block.code[index] for block, index in kernel.places(MOVES))
    found = [each for each in moves if each.operands[0] == STACK_POINTER and not each.operands[1].registers]
    value = found[0].operands[1].integer if len(found) == 1 else None
    return found[0] if value is not None and value >= 0 else None


def stack_start(function: Function) -> int | None:
    """In each lane's scratch. Only beside a scratch buffer is the pointer sure to count a wave's bytes."""
    assert function.kernel is not None
    move = (
        stack_initialisation(function) if function.kernel.descriptor[Field.PRIVATE_SEGMENT_BUFFER] else None
    )
    return align_up(int(move.operands[1], 0) // function.wave_size, 4) if move else None
