"""Find the unfused multiply-adds that run while 32-bit denormals are flushed anyway."""

from __future__ import annotations

from fatpack.formats.device.descriptor import Field
from fatpack.recompile.amdgpu.analysis import flow
from fatpack.recompile.amdgpu.isa.code import Code, Opcodes
from fatpack.recompile.amdgpu.isa.hardware_registers import field_of
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import Function, note
from fatpack.recompile.amdgpu.rules.denormals import UNFUSED
from fatpack.recompile.amdgpu.rules.rule import Note

_UNFUSED = Opcodes(UNFUSED)
_F32_BITS = 0b11  # Of s_denorm_mode's operand. Compilers set them around each division.


def note_flushing(function: Function, context: Context) -> None:
    """A function that is called may start in any mode, and may leave any."""
    if function.has(_UNFUSED):
        may_keep = function.kernel is None or function.kernel.descriptor[Field.DENORM_MODE_32] != 0
        found = flow.solve(function, may_keep, _scan)
        note([(block, index) for block, indices in found.items() for index in indices], Note.FLUSHES)


def _scan(code: Code, may_keep: bool) -> tuple[bool, list[int]]:
    flushing = []
    for index, each in enumerate(code):
        if each.name == "s_denorm_mode":
            may_keep = int(each.operands[0], 0) & _F32_BITS != 0
        elif each.opcode.is_call or (each.name.startswith("s_setreg") and field_of(each).register == "MODE"):
            may_keep = True
        elif each in _UNFUSED and not may_keep:
            flushing.append(index)
    return may_keep, flushing
