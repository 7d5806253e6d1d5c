"""Prove which buffer instructions address the wave's scratch, as the rules for them assume."""

from __future__ import annotations

from collections.abc import Iterator

from fatpack.formats.device.descriptor import Field
from fatpack.recompile.amdgpu.analysis.values import (
    WAVE_BUFFER,
    Known,
    Scratch,
    results_of,
    trace_values,
    values_in,
)
from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, noted
from fatpack.recompile.amdgpu.isa.registers import SGPRS, numbers
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import Block, Function
from fatpack.recompile.amdgpu.rules.memory import NOT_SCRATCH

_NOT_SCRATCH = "it is not a scratch access, and buffer descriptors differ"
_CALLEE_BUFFER = "s[0:3]"
_FLAT_SCRATCH = {
    "hwreg(HW_REG_FLAT_SCR_LO)": Scratch.WAVE_FLAT_LOW,
    "hwreg(HW_REG_FLAT_SCR_HI)": Scratch.WAVE_FLAT_HIGH,
    "flat_scratch_lo": Scratch.WAVE_FLAT_LOW,
    "flat_scratch_hi": Scratch.WAVE_FLAT_HIGH,
}


def _is_buffer_access(each: Instruction) -> bool:
    return each.opcode.is_vmem and each.name.startswith("buffer_")


def sets_flat_scratch(each: Instruction) -> bool:
    return each.name.startswith(("s_setreg_b32", "s_add", "s_mov")) and each.operands[0] in _FLAT_SCRATCH


def check_scratch_use(function: Function, context: Context) -> None:
    """Any other buffer is refused."""
    for block, index in _other_buffers(function, context):
        raise UnsupportedError.at(block.instructions[index], _NOT_SCRATCH)


def note_scratch_use(function: Function, context: Context) -> None:
    """For a destination with the same buffer descriptors."""
    for block, index in list(_other_buffers(function, context)):
        block.instructions[index] = noted(block.instructions[index], NOT_SCRATCH)


def _other_buffers(function: Function, context: Context) -> Iterator[tuple[Block, int]]:
    has_scratch = function.kernel is None or function.kernel.descriptor[Field.PRIVATE_SEGMENT]
    if not has_scratch and not uses_buffers(function):
        return  # Compilers set scratch up from garbage when there is none, and never use it.
    for block, index, known in trace_values(function):
        each = block.instructions[index]
        if _is_buffer_access(each):
            descriptor = values_in(known, each.operands[2] if len(each.operands) > 2 else "")
            if descriptor != WAVE_BUFFER:
                if any(descriptor):
                    raise UnsupportedError.at(each, _NOT_SCRATCH)
                yield block, index
        elif sets_flat_scratch(each):
            value = values_in(known, each.operands[1]) if "setreg" in each.name else results_of(each, known)
            if has_scratch and value != (_FLAT_SCRATCH[each.operands[0]],):
                raise UnsupportedError.at(each, "it points FLAT_SCRATCH away from the wave's scratch")
        elif each.opcode.is_call:
            if context.callees_use_buffers and values_in(known, _CALLEE_BUFFER) != WAVE_BUFFER:
                raise UnsupportedError.at(
                    each, f"the callee does not get the scratch buffer in {_CALLEE_BUFFER}"
                )
        elif function.kernel and _computes_with_buffer(each, known):
            raise UnsupportedError.at(each, "it computes with the scratch buffer's address")


def drop_flat_scratch_setup(function: Function, context: Context) -> None:
    """From gfx9, once it is checked. The hardware or the prologue does it instead."""

    def change(each: Instruction) -> tuple[()] | None:
        if "flat_scratch" not in each.text and "xnack_mask" not in each.text:
            return None
        if not sets_flat_scratch(each):
            raise UnsupportedError.at(each, "the register holds something else on the destination")
        return ()

    function.substitute(change)


def uses_buffers(function: Function) -> bool:
    return any(map(_is_buffer_access, set(function)))


def _computes_with_buffer(each: Instruction, known: Known) -> bool:
    if each.name in ("s_mov_b32", "s_mov_b64") or "movrel" in each.name:
        return False
    return any(known.get(number) in WAVE_BUFFER[:2] for number in numbers(each.reads & SGPRS))
