"""Rules for vector arithmetic, from gfx10.3 to gfx11."""

from __future__ import annotations

from dataclasses import replace

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.isa.operands import is_vgpr
from fatpack.recompile.amdgpu.isa.registers import registers_in, vgprs
from fatpack.recompile.amdgpu.rules import dots
from fatpack.recompile.amdgpu.rules.rule import VGPR_A, VGPR_B, Rule, Setting

_UPPER_VGPRS = vgprs(128, 128)
_BOTH_SIGNED = "neg_lo:[1,1,0]"


def _widen_encoding(each: Instruction, setting: Setting) -> list[str] | None:
    """In gfx11's short encodings, a 16-bit operand numbered 128 or more is the upper half of a lower VGPR."""
    if not (each.reads | each.writes) & _UPPER_VGPRS:
        return None
    if each.name in (
        "v_fmaak_f16",
        "v_fmamk_f16",
    ):  # They have no long form, and their operands are in order.
        return [spell("v_fma_f16", each.operands)]
    form = "e64_dpp" if each.form == "dpp" else "e64"
    return [spell(setting.rename(each.name), each.operands, each.modifiers, form)]


def _refuse_inline_pairs(each: Instruction, setting: Setting) -> None:
    """The generations disagree on whether these opcodes repeat an inline constant in the upper half."""
    constants = [
        operand
        for operand in each.operands[1:3]
        if not (registers_in(operand) or is_vgpr(operand) or operand == "0")
    ]
    # A literal that is printed as a small number or a float would be assembled as an inline constant.
    if any(not (dots.has_literal(each) and constant.startswith("0x")) for constant in constants):
        raise UnsupportedError.at(each, "the inline constant may mean something else on gfx11")


def _signed_dot(each: Instruction, setting: Setting) -> list[str]:
    """gfx11's integer dot products take the signedness of each source from neg_lo."""
    _refuse_selection(each, setting)
    if each.form == "dpp":
        raise UnsupportedError.at(each, "gfx11 has no DPP form of it")
    operands = (*each.operands, each.operands[0]) if each.name == "v_dot4c_i32_i8" else each.operands
    return [spell(setting.rename(each.name), operands, (_BOTH_SIGNED, *each.modifiers))]


def _refuse_selection(each: Instruction, setting: Setting) -> None:
    if each.form != "dpp" and any(modifier != "clamp" for modifier in each.modifiers):
        raise UnsupportedError.at(each, "gfx11 gives its modifiers another meaning")


def _float_dot(each: Instruction, setting: Setting) -> list[str]:
    lines, plain = dots.arrange_halves(each, is_gcn=False)
    _refuse_inline_pairs(replace(plain, encoding=each.encoding), setting)
    return [*lines, plain.text]


def _split_dot(each: Instruction, setting: Setting) -> list[str]:
    """gfx11 has no dot product of 16-bit integers, so each pair takes a multiply-add."""
    if any(modifier.startswith("neg") for modifier in each.modifiers):
        raise UnsupportedError.at(each, "it negates an integer")
    lines, each = dots.arrange_halves(each, is_gcn=False, needs_registers=True)
    result, left, right, addend = each.operands
    name, high_halves = each.name.replace("v_dot2_", "v_mad_"), "op_sel:[1,1,0,0]"
    if "clamp" not in each.modifiers:
        return [
            *lines,
            spell(name, (VGPR_A, left, right, addend)),
            spell(name, (result, left, right, VGPR_A), [high_halves]),
        ]
    lines.append(spell(name, (VGPR_A, left, right, "0")))
    if name.endswith("u16"):
        lines.append(spell(name, (VGPR_B, left, right, "0"), [high_halves]))
        return [*lines, *dots.saturating_sum(result, (VGPR_A, VGPR_B), addend, "u", is_gcn=False)]
    lines.append(spell(name, (VGPR_A, left, right, VGPR_A), [high_halves]))
    return [*lines, *dots.saturating_sum(result, (VGPR_A,), addend, "i", is_gcn=False)]


_SHORT_16_BIT = r"v_(?!pk_|dot|cvt_pkrtz).*_[fiu]16.*(?<!e64)_(e32|dpp)|v_fma[am][ak]_f16"
WIDEN_16_BIT_ENCODING = Rule(_SHORT_16_BIT, _widen_encoding)
REFUSE_INLINE_PAIRS = Rule(r"v_pk_fmac_f16(_e32)?|v_dot2c_f32_f16(_e32)?", _refuse_inline_pairs)
SIGNED_DOT = Rule(r"v_dot(4c?_i32_i8|8_i32_i4)(_e32|_dpp)?", _signed_dot)
UNSIGNED_DOT = Rule(r"v_dot(4_u32_u8|8_u32_u4)", _refuse_selection)
FLOAT_DOT = Rule(r"v_dot2_f32_f16", _float_dot)
SPLIT_DOT = Rule(r"v_dot2_(i32_i16|u32_u16)", _split_dot)
