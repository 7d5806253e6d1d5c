"""Dot products that the destination has in another form: with other modifiers, constants or operands."""

from __future__ import annotations

from msgspec.structs import replace

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.rules.dots import arrange_halves, has_literal
from fatpack.recompile.amdgpu.rules.rule import Refusal, Setting, rule
from fatpack.recompile.amdgpu.rules.sequences import refuse_lane_selection


def _has_inline_pair(each: Instruction) -> bool:
    """The generations disagree on whether these opcodes repeat an inline constant in the upper half."""
    constants = [it for it in each.operands[1:3] if not (it.registers or it.is_vgpr or it == "0")]
    # A literal that is printed as a small number or a float would be assembled as an inline constant.
    return any(not (has_literal(each) and constant.startswith("0x")) for constant in constants)


INLINE_PAIRS = Refusal(
    r"v_pk_fmac_f16|v_dot2c_f32_f16",
    "the inline constant may mean something else on {}",
    lambda each: each.form != "dpp" and _has_inline_pair(each),
)
DOT_MODIFIERS = Refusal(
    r"v_dot[48]c?_[iu]32_[iu][48]",
    "{} gives its modifiers another meaning",
    lambda each: each.form != "dpp" and set(each.modifiers) - {"clamp"},
)


@rule(r"v_dot(4c?_i32_i8|8_i32_i4)(_e32|_dpp)?")
def signed_dot(each: Instruction, setting: Setting) -> list[str]:
    """gfx11's integer dot products take the signedness of each source from neg_lo."""
    refuse_lane_selection(each)
    name = "v_dot8_i32_iu4" if each.name.startswith("v_dot8") else "v_dot4_i32_iu8"
    return [spell(name, (*each.operands, each.operands[0])[:4], ("neg_lo:[1,1,0]", *each.modifiers))]


@rule(r"v_dot2_f32_f16")
def float_dot(each: Instruction, setting: Setting) -> list[str]:
    lines, plain = arrange_halves(each, setting)
    if _has_inline_pair(replace(plain, encoding=each.encoding)):
        raise UnsupportedError.at(each, INLINE_PAIRS.reason.format(setting.destination.name))
    return [*lines, plain.text]


@rule(r"v_dot\d_[iu]32_.*")
def arrange_dot_factors(each: Instruction, setting: Setting) -> list[str]:
    lines, plain = arrange_halves(each, setting)
    return [*lines, plain.text]


@rule(r"v_(dot2acc_f32_f16|fmac_dx9_zero_f32).*")
def name_the_accumulator(each: Instruction, setting: Setting) -> list[str]:
    refuse_lane_selection(each)
    name = each.name.replace("dot2acc", "dot2").replace("fmac", "fma")
    if "dot2" in name and not all(it.registers or it.is_literal or it == "0" for it in each.operands):
        raise UnsupportedError.at(each, "the inline constant may mean something else on gfx12")
    return [spell(name, (*each.operands, each.operands[0]), each.modifiers)]
