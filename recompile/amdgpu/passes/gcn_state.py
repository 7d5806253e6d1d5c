"""State of a gfx9 wave that a rule cannot see in its instruction: modes, M0 and register indexing."""

from __future__ import annotations

import re
from enum import Enum, auto

from fatpack.formats.device.descriptor import Field
from fatpack.recompile.amdgpu.isa.hardware_registers import field_of
from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, noted
from fatpack.recompile.amdgpu.isa.registers import M0
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import Function

_KEEPS_DENORMALS = 3
_F32_DENORMAL_BITS, _F16_DENORMAL_BITS = range(4, 6), range(6, 8)
# No rule expands these to vector instructions.
_SAFE_WHILE_INDEXING = re.compile(r"v_mov_b32|s_(?!mul_hi|swappc|setpc).*")
_NEEDS_HALF_DENORMALS = re.compile(r".*_mix.*|v_dot2_f32_f16|v_pack_.*|v_(pk_)?(min|max)3?_f(16|64)")
_F32_EXTREME = re.compile(r"v_(min3?|max3?|med3)_f32")


class Note(Enum):
    M0_IS_IN_USE = auto()
    MAY_FLUSH = auto()


def check_indexing(function: Function, context: Context) -> None:
    """While indexing is on, it would also shift the operands of an expansion."""
    starts = {each for each in set(function) if each.name == "s_set_gpr_idx_on"}
    for block in function.blocks if starts else ():
        start: Instruction | None = None
        for each in block.instructions:
            if start and not _SAFE_WHILE_INDEXING.fullmatch(each.name):
                raise UnsupportedError.at(each, "it runs while VGPRs are indexed")
            start = each if each in starts else None if each.name == "s_set_gpr_idx_off" else start
        if start:
            raise UnsupportedError.at(start, "VGPRs stay indexed beyond its block")


def _sets_mode(function: Function, bits: range) -> bool:
    writes = (field_of(each) for each in set(function) if each.name.startswith("s_setreg"))
    return any(field.register == "MODE" and not set(bits).isdisjoint(field.bits) for field in writes)


def check_half_denormals(function: Function, context: Context) -> None:
    """Compilers always keep those of 16 and 64 bits."""
    flushes = any(it[Field.DENORM_MODE_16_64] != _KEEPS_DENORMALS for it in context.descriptors)
    if flushes or _sets_mode(function, _F16_DENORMAL_BITS):
        for each in function:
            if _NEEDS_HALF_DENORMALS.fullmatch(each.name):
                raise UnsupportedError.at(each, "its translation is exact only while denormals are kept")


def check_half_loads(function: Function, context: Context) -> None:
    for each in function if context.source.sramecc else ():
        if "_d16" in each.name and each.writes:
            raise UnsupportedError.at(
                each, "with ECC it clears the register's other half, and without it does not"
            )


def note_modes(function: Function, context: Context) -> None:
    """Where gfx8 needs more than gfx9: it bounds LDS by M0, and its minimums do not flush denormals."""
    flushes = any(it[Field.DENORM_MODE_32] != _KEEPS_DENORMALS for it in context.descriptors)
    flushes = flushes or _sets_mode(function, _F32_DENORMAL_BITS)

    def note(each: Instruction) -> list[Instruction] | None:
        if each.opcode.is_lds and context.room.used & M0:
            return [noted(each, Note.M0_IS_IN_USE)]
        return [noted(each, Note.MAY_FLUSH)] if flushes and _F32_EXTREME.fullmatch(each.name) else None

    if flushes or context.room.used & M0:
        function.substitute(note)
