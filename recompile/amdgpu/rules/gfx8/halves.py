"""16-bit arithmetic on gfx8, which has no packed form, no op_sel, and clears the result's upper half."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.isa.operands import (
    apply_sign,
    bits_of_half_constant,
    flags,
    is_vgpr,
    negated,
    refuse_lane_selection,
    result_modifiers,
    undecorate,
    without_literal,
)
from fatpack.recompile.amdgpu.isa.registers import registers_in
from fatpack.recompile.amdgpu.rules.half_loads import insert_half
from fatpack.recompile.amdgpu.rules.rule import (
    LANE_MASK,
    VGPR_A,
    VGPR_B,
    VGPR_C,
    Rule,
    Setting,
    vgpr_temporary,
)

_LOW, _LEAST = vgpr_temporary("low"), vgpr_temporary("least")


class _Half(NamedTuple):
    operand: str  # With any float modifiers.
    is_high: int


def _lowered(each: Instruction, halves: Sequence[_Half]) -> tuple[list[str], list[str]]:
    """The lines that bring each half to the bottom of a register, and the operands then."""
    lines, operands, temporaries = [], [], [VGPR_C, VGPR_B, VGPR_A]
    for operand, is_high in halves:
        before, value, after = undecorate(operand)
        if is_high and registers_in(value):
            lines.append(f"v_lshrrev_b32_e64 {temporaries[-1]}, 16, {value}")
            value = temporaries.pop()
        elif is_high:  # Only a negative integer has anything there.
            value = "-1" if bits_of_half_constant(each, value).startswith("-") else "0"
        operands.append(f"{before}{value}{after}")
    return lines, operands


def _saturate(each: Instruction, name: str, into: str, halves: Sequence[_Half]) -> Iterator[str]:
    """gfx8 saturates only unsigned sums, so a signed one is taken in 32 bits and then limited."""
    for (value, is_high), wide in zip(halves, (VGPR_A, VGPR_B), strict=True):
        yield f"v_bfe_i32 {wide}, {bits_of_half_constant(each, value)}, {16 * is_high}, 16"
    yield f"{name[:-3]}u32_e64 {VGPR_A}, {LANE_MASK}, {VGPR_A}, {VGPR_B}"
    yield f"v_max_i32_e32 {VGPR_A}, 0xffff8000, {VGPR_A}"
    yield f"v_min_i32_e32 {VGPR_A}, 0x7fff, {VGPR_A}"
    yield f"v_and_b32_e32 {into}, 0xffff, {VGPR_A}"


def _operate(each: Instruction, name: str, into: str, halves: Sequence[_Half], to_high: int = 0) -> list[str]:
    """The other half of `into` becomes zero."""
    modifiers = result_modifiers(each)
    if name.endswith(("add_i16", "sub_i16")):
        if modifiers:
            return [
                *_saturate(each, name, into, halves),
                *[f"v_lshlrev_b32_e32 {into}, 16, {into}"] * to_high,
            ]
        name = name.replace("i16", "u16")
    if len(halves) == 2 and all(is_vgpr(half.operand) for half in halves) and set(modifiers) <= {"clamp"}:
        selections = [f"src{at}_sel:WORD_{half.is_high}" for at, half in enumerate(halves)]
        selections = [*modifiers, f"dst_sel:WORD_{to_high}", "dst_unused:UNUSED_PAD", *selections]
        return [spell(name, (into, *(half.operand for half in halves)), selections, "sdwa")]
    lines, operands = _lowered(each, halves)
    lines.append(spell(name, (into, *operands), modifiers, "e64" if len(halves) == 2 else ""))
    return [*lines, *[f"v_lshlrev_b32_e32 {into}, 16, {into}"] * to_high]


def _unpack(each: Instruction, setting: Setting) -> list[str]:
    name, (result, *sources) = each.name.replace("v_pk_", "v_"), each.operands
    low, high = (
        [_Half(negated(it, negations[at]), highs[at]) for at, it in enumerate(sources)]
        for highs, negations in (
            (flags(each, "op_sel"), flags(each, "neg_lo")),
            (flags(each, "op_sel_hi", 1), flags(each, "neg_hi")),
        )
    )
    lines = [*_operate(each, name, _LOW, low), *_operate(each, name, result, high, to_high=1)]
    return [*lines, f"v_or_b32_e32 {result}, {_LOW}, {result}"]


def _selected(each: Instruction) -> list[_Half]:
    return [_Half(*pair) for pair in zip(each.operands[1:], flags(each, "op_sel"), strict=False)]


def _pack(each: Instruction, setting: Setting) -> list[str]:
    if result_modifiers(each):
        raise UnsupportedError.at(each, "it is more than a move")
    lines = []
    for place, (half, into) in enumerate(zip(_selected(each), (VGPR_A, VGPR_B), strict=True)):
        before, value, _ = undecorate(half.operand)
        bits = bits_of_half_constant(each, value)
        lines += [] if is_vgpr(value) else [f"v_mov_b32_e32 {into}, {bits}"]
        selection = f"dst_sel:WORD_{place} dst_unused:UNUSED_PAD src0_sel:WORD_{half.is_high}"
        lines.append(f"v_mov_b32_sdwa {into}, {value if is_vgpr(value) else into} {selection}")
        lines += apply_sign(into, before, 0x8000 << 16 * place)
    return [*lines, f"v_or_b32_e32 {each.operands[0]}, {VGPR_A}, {VGPR_B}"]


def _keep_upper_half(each: Instruction, setting: Setting) -> list[str]:
    refuse_lane_selection(each)
    result, halves = each.operands[0], _selected(each)
    if match := re.fullmatch(r"v_(min|max)3_(.16)", each.name):
        name = f"v_{match[1]}_{match[2]}"
        if result_modifiers(each):
            raise UnsupportedError.at(each, "two steps would apply its modifiers twice")
        lines = [
            *_operate(each, name, _LOW, halves[:2]),
            *_operate(each, name, _LOW, [_Half(_LOW, 0), halves[2]]),
        ]
    elif each.name.startswith("v_med3"):  # Of integers.
        least, most = (f"v_{kind}_{each.name[-3:]}" for kind in ("min", "max"))
        lines = [
            *_operate(each, most, _LOW, halves[:2]),
            *_operate(each, least, _LOW, [_Half(_LOW, 0), halves[2]]),
            *_operate(each, least, _LEAST, halves[:2]),
            *_operate(each, most, _LOW, [_Half(_LOW, 0), _Half(_LEAST, 0)]),
        ]
    elif each.name in ("v_mac_f16", "v_madak_f16", "v_madmk_f16"):
        lines, (_, *sources) = without_literal(each.operands)
        lines.append(spell("v_mad_f16", (_LOW, *sources, result)[:4], each.modifiers))
    else:
        lines = _operate(each, each.name, _LOW, halves)
    return [*lines, insert_half(result, flags(each, "op_sel")[len(halves)], _LOW)]


def _widen_factors(each: Instruction, setting: Setting) -> list[str]:
    sign, (result, *_, addend) = each.name[-3], each.operands
    lines = []
    for (value, is_high), into in zip(_selected(each), (VGPR_A, VGPR_B), strict=False):
        lines.append(f"v_bfe_{sign}32 {into}, {bits_of_half_constant(each, value)}, {16 * is_high}, 16")
    return [
        *lines,
        spell(f"v_mad_{sign}32_{sign}24", (result, VGPR_A, VGPR_B, addend), result_modifiers(each)),
    ]


UNPACK = Rule(r"v_pk_.*", _unpack)
PACK = Rule(r"v_pack_b32_f16", _pack)
KEEP_UPPER_HALF = Rule(
    r"v_((mad|fma|div_fixup|min3|max3)_[fiu]16|med3_[iu]16|(add|sub)_i16|ma(c|dak|dmk)_f16(_e32|_e64|_dpp)?)",
    _keep_upper_half,
)
WIDEN_FACTORS = Rule(r"v_mad_(i32_i|u32_u)16", _widen_factors)
