"""Prove that a function's buffer instructions address its scratch, as the rules for them assume."""

from __future__ import annotations

from fatpack.formats.device.descriptor import Field
from fatpack.recompile.amdgpu.analysis.values import WAVE_BUFFER, Known, Scratch, trace_values, values_in
from fatpack.recompile.amdgpu.instruction import Instruction, UnsupportedError
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.registers import SGPRS, numbers

_CALLEE_BUFFER = "s[0:3]"
_FLAT_SCRATCH = {
    "hwreg(HW_REG_FLAT_SCR_LO)": Scratch.WAVE_FLAT_LOW,
    "hwreg(HW_REG_FLAT_SCR_HI)": Scratch.WAVE_FLAT_HIGH,
}


def _is_buffer_access(each: Instruction) -> bool:
    return each.opcode.is_vmem and each.name.startswith("buffer_")


def _sets_flat_scratch(each: Instruction) -> bool:
    return each.name == "s_setreg_b32" and each.operands[0] in _FLAT_SCRATCH


def check_scratch_use(function: Function, callees_use_buffers: bool) -> None:
    has_scratch = function.kernel is None or function.kernel.descriptor[Field.PRIVATE_SEGMENT]
    if not has_scratch and not uses_buffers(function):
        return  # Compilers set scratch up from garbage when there is none, and never use it.
    for block, index, known in trace_values(function):
        each = block.instructions[index]
        if _is_buffer_access(each):
            if values_in(known, each.operands[2] if len(each.operands) > 2 else "") != WAVE_BUFFER:
                raise UnsupportedError.at(each, "it is not a scratch access, and buffer descriptors differ")
        elif _sets_flat_scratch(each):
            if values_in(known, each.operands[1]) != (_FLAT_SCRATCH[each.operands[0]],):
                raise UnsupportedError.at(each, "it points FLAT_SCRATCH away from the wave's scratch")
        elif each.opcode.is_call:
            if callees_use_buffers and values_in(known, _CALLEE_BUFFER) != WAVE_BUFFER:
                raise UnsupportedError.at(
                    each, f"the callee does not get the scratch buffer in {_CALLEE_BUFFER}"
                )
        elif function.kernel and _computes_with_buffer(each, known):
            raise UnsupportedError.at(each, "it computes with the scratch buffer's address")


def uses_buffers(function: Function) -> bool:
    return any(map(_is_buffer_access, set(function)))


def _computes_with_buffer(each: Instruction, known: Known) -> bool:
    if each.name in ("s_mov_b32", "s_mov_b64") or "movrel" in each.name:
        return False
    return any(known.get(number) in WAVE_BUFFER[:2] for number in numbers(each.reads & SGPRS))
