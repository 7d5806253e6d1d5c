"""Rules for vector arithmetic, from gfx10.3 to gfx11."""

from __future__ import annotations

from fatpack.recompile.amdgpu.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.registers import registers_in, vgprs
from fatpack.recompile.amdgpu.rules.rule import VGPR_A, VGPR_B, Rule, Setting

_UPPER_VGPRS = vgprs(128, 128)
_BOTH_SIGNED = "neg_lo:[1,1,0]"
_HALF_SELECTORS = (0x0100, 0x0302)  # For v_perm_b32: the low and the high half of its second source.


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
    has_literal = len(each.encoding or b"") > (8 if each.name == "v_dot2_f32_f16" else 4)
    constants = [operand for operand in each.operands[1:3] if not registers_in(operand) and operand != "0"]
    # A literal that is printed as a small number or a float would be assembled as an inline constant.
    if any(not (has_literal and constant.startswith("0x")) for constant in constants):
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


def _halves(each: Instruction) -> list[tuple[int, int]]:
    """For the two packed sources, which half serves as the low element and which as the high."""
    low, high = (each.modifier("op_sel") or "[0,0,0]", each.modifier("op_sel_hi") or "[1,1,1]")
    lows, highs = ([int(bit) for bit in bits.strip("[]").split(",")] for bits in (low, high))
    if (lows[2], highs[2]) != (0, 1):
        raise UnsupportedError.at(each, "it selects a half of its 32-bit source")
    return list(zip(lows[:2], highs[:2], strict=True))


def _float_dot(each: Instruction, setting: Setting) -> list[str] | None:
    """DOTOpSelHazard: gfx11's dot products cannot select halves, so the sources are arranged first."""
    _refuse_inline_pairs(each, setting)
    lines, operands = [], list(each.operands)
    for at, (low, high), temporary in zip((1, 2), _halves(each), (VGPR_A, VGPR_B), strict=True):
        if (low, high) != (0, 1):
            if not registers_in(operands[at]):
                raise UnsupportedError.at(each, "it selects a half of a constant")
            selector = _HALF_SELECTORS[high] << 16 | _HALF_SELECTORS[low]
            lines.append(f"v_perm_b32 {temporary}, 0, {operands[at]}, {selector:#x}")
            operands[at] = temporary
    modifiers = [modifier for modifier in each.modifiers if not modifier.startswith("op_sel")]
    return [*lines, spell(each.name, operands, modifiers)] if lines else None


def _split_dot(each: Instruction, setting: Setting) -> list[str]:
    """gfx11 has no dot product of 16-bit integers, so each pair takes a multiply-add."""
    result, left, right, addend = each.operands
    if not all(modifier.startswith("op_sel") for modifier in each.modifiers):
        raise UnsupportedError.at(each, "two multiply-adds would saturate or negate differently")
    if not (registers_in(left) and registers_in(right)):
        raise UnsupportedError.at(each, "a multiply-add reads only one half of a constant")
    name = each.name.replace("v_dot2_", "v_mad_")
    steps = zip((VGPR_A, result), (addend, VGPR_A), *_halves(each), strict=True)
    return [
        spell(name, (to, left, right, plus), [f"op_sel:[{a},{b},0,0]" if a or b else ""])
        for to, plus, a, b in steps
    ]


_SHORT_16_BIT = r"v_(?!pk_|dot|cvt_pkrtz).*_[fiu]16.*(?<!e64)_(e32|dpp)|v_fma[am][ak]_f16"
WIDEN_16_BIT_ENCODING = Rule(_SHORT_16_BIT, _widen_encoding)
REFUSE_INLINE_PAIRS = Rule(r"v_pk_fmac_f16(_e32)?|v_dot2c_f32_f16(_e32)?", _refuse_inline_pairs)
SIGNED_DOT = Rule(r"v_dot(4c?_i32_i8|8_i32_i4)(_e32|_dpp)?", _signed_dot)
UNSIGNED_DOT = Rule(r"v_dot(4_u32_u8|8_u32_u4)", _refuse_selection)
FLOAT_DOT = Rule(r"v_dot2_f32_f16", _float_dot)
SPLIT_DOT = Rule(r"v_dot2_(i32_i16|u32_u16)", _split_dot)
