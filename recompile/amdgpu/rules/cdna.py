"""What else gfx908 and gfx90a have that gfx906 lacks: AGPRs, accumulating forms, and cheaper ordering."""

from __future__ import annotations

import re

from fatpack.recompile.amdgpu.isa.generations import CDNA2
from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.isa.operands import number
from fatpack.recompile.amdgpu.isa.waits import AWAIT_LOADS
from fatpack.recompile.amdgpu.rules.rule import SGPR, SGPR_PAIR, Setting, rule
from fatpack.recompile.amdgpu.rules.sequences import NO_DPP, without_literal


@rule(r"v_accvgpr_.*")
def move_former_agpr(each: Instruction, setting: Setting) -> list[str]:
    """A step has given each AGPR a VGPR."""
    return [spell("v_mov_b32_e32", each.operands)]


@rule(r"scratch_(load|store)_dword")
def address_spill(each: Instruction, setting: Setting) -> list[str] | None:
    """That step leaves a spill without an address if no SGPR is free throughout the kernel."""
    if not each.operands[each.address_index] == each.operands[-1] == "off":
        return None
    return [f"s_mov_b32 {SGPR}, {number(each.offset)}", spell(each.name, (*each.operands[:-1], SGPR))]


@rule(rf"v_(dot\dc_.*(16|8|4)|pk_fmac_f16|fmac_f64){NO_DPP}")
def repeat_the_accumulator(each: Instruction, setting: Setting) -> list[str]:
    """gfx906 has only the forms that name their addend, and those take no literal."""
    name, (result, left, right) = re.sub(r"c_", "_", each.name), each.operands
    if name == "v_dot2_f32_f16" and "clamp" in each.modifiers:
        raise UnsupportedError.at(each, "it may clamp its sum, and its replacement is taken not to")
    if name == "v_fma_f64" and left.is_literal:  # It is the high word.
        lines = [f"s_mov_b32 {to}, {it}" for to, it in zip(SGPR_PAIR.words, ("0", left), strict=True)]
        return [*lines, spell(name, (result, SGPR_PAIR, right, result))]
    if name.endswith("16") and not all(it.registers or it.is_vgpr or it == "0" for it in (left, right)):
        if each.form == "e64" or len(each.encoding) == 4:
            raise UnsupportedError.at(each, "a constant may or may not be repeated in its upper half")
        literal = number(int.from_bytes(each.encoding[4:], "little"))  # LLVM may print only half of it.
        return [f"s_mov_b32 {SGPR}, {literal}", spell(name, (result, SGPR, right, result))]
    lines, operands = without_literal(each.operands)
    return [*lines, spell(name, (*operands, result), each.modifiers)]


@rule(r"v_dot2_f32_f16")
def keep_float_dot(each: Instruction, setting: Setting) -> list[str]:
    """It no longer flushes its factors, of which a step warns."""
    return [each.text]


@rule(r"buffer_(wb|inv)l2")
def replace_l2_control(each: Instruction, setting: Setting) -> list[str]:
    """Before gfx90a, memory that is shared while a kernel runs is kept coherent or bypasses L2.

    A later wait may have counted on this being among the accesses.
    """
    return [AWAIT_LOADS]


@rule(r"s_barrier")
def wait_before_barrier(each: Instruction, setting: Setting) -> list[str] | None:
    """BackOffBarrier: without it, no access may still be running when a wave reaches a barrier."""
    return ["s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", each.text] if setting.source is CDNA2 else None
