"""Dot products, for a GPU that lacks them or their choice of halves."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, instruction, spell
from fatpack.recompile.amdgpu.isa.operands import (
    bits_of_half_constant,
    flags,
    is_literal,
    is_vgpr,
    negated,
    refuse_lane_selection,
    without_literal,
)
from fatpack.recompile.amdgpu.isa.registers import registers_in
from fatpack.recompile.amdgpu.rules import mixed
from fatpack.recompile.amdgpu.rules.rule import (
    PAIR_HIGH,
    PAIR_LOW,
    SGPR_B,
    VGPR_A,
    VGPR_B,
    Rule,
    Setting,
    vgpr_temporary,
)

_INTEGER_DOT = re.compile(r"v_dot(\d)c?_([iu])32_[iu]\d+")
_PARTS = {2: "WORD", 4: "BYTE"}
_HALF_SELECTORS = (0x0100, 0x0302)  # For v_perm_b32: the low and the high half of its second source.
_SUM = vgpr_temporary("sum")


def halves_of(each: Instruction) -> list[tuple[int, int]]:
    """For the two packed sources, which half serves as the low element and which as the high."""
    lows, highs = flags(each, "op_sel"), flags(each, "op_sel_hi", 1)
    if (lows[2], highs[2]) != (0, 1):
        raise UnsupportedError.at(each, "it selects a half of its 32-bit source")
    return list(zip(lows[:2], highs[:2], strict=True))


def arrange_halves(
    each: Instruction, is_gcn: bool, needs_registers: bool = False
) -> tuple[list[str], Instruction]:
    """DOTOpSelHazard: the lines that put the halves in order, and the product that then selects none."""
    lines, operands = [], list(each.operands)
    for at, (low, high), into in zip((1, 2), halves_of(each), (PAIR_LOW, PAIR_HIGH), strict=True):
        if (low, high) != (0, 1) or (needs_registers and not registers_in(operands[at])):
            if not each.name.startswith("v_dot2"):
                raise UnsupportedError.at(each, "it selects halves, and its elements are smaller")
            source, selector = operands[at], f"{_HALF_SELECTORS[high] << 16 | _HALF_SELECTORS[low]:#x}"
            if not is_vgpr(source):
                lines.append(f"v_mov_b32_e32 {into}, {_bits_of(each, source, max(low, high))}")
                source = into
            loading, (selector,) = without_literal([selector], SGPR_B) if is_gcn else ([], [selector])
            lines += [*loading, f"v_perm_b32 {into}, 0, {source}, {selector}"]
            operands[at] = into
    modifiers = [modifier for modifier in each.modifiers if not modifier.startswith("op_sel")]
    return lines, instruction(spell(each.name, operands, modifiers, each.form)) if lines else each


def _bits_of(each: Instruction, factor: str, highest_half: int) -> str:
    """GPUs disagree on whether an inline constant is repeated in its upper half."""
    if registers_in(factor) or factor == "0" or (is_literal(factor) and has_literal(each)):
        return factor
    if highest_half:
        raise UnsupportedError.at(each, "a constant may or may not be repeated in its upper half")
    return bits_of_half_constant(each, factor)


def has_literal(each: Instruction) -> bool:
    return len(each.encoding or b"") > (4 if "c_" in each.name or "fmac" in each.name else 8)


def _operands(each: Instruction) -> tuple[str, ...]:
    """The result, the two factors and the addend."""
    return (*each.operands, each.operands[0])[:4]


def _expand_integer_dot(each: Instruction, setting: Setting, is_gcn: bool) -> list[str]:
    """Sums that wrap may be taken in any order."""
    refuse_lane_selection(each)
    match = _INTEGER_DOT.fullmatch(each.name)
    assert match is not None  # The rule's pattern says so.
    if any(modifier.startswith("neg") for modifier in each.modifiers):
        raise UnsupportedError.at(each, "it negates an integer")
    count, sign, (result, *factors, addend) = int(match[1]), match[2], _operands(each)
    if count == 2:
        factors = [
            _bits_of(each, it, max(halves)) for it, halves in zip(factors, halves_of(each), strict=True)
        ]
    elif halves_of(each) != [(0, 1), (0, 1)]:
        raise UnsupportedError.at(each, "it selects halves, and its elements are smaller")
    places = list(zip(*halves_of(each), strict=True)) if count == 2 else [(it, it) for it in range(count)]
    terms = _selected_terms if count in _PARTS else _extracted_terms
    if "clamp" not in each.modifiers:
        return list(terms(places, sign, factors, addend, result))
    lines = list(terms(places, sign, factors, "0", VGPR_A))
    if (count, sign) == (2, "u"):  # Even the two products' sum may overflow.
        return [*lines[:-1], *saturating_sum(result, (VGPR_A, VGPR_B), addend, sign, is_gcn)]
    return [*lines, *saturating_sum(result, (VGPR_A,), addend, sign, is_gcn)]


def saturating_sum(result: str, terms: tuple[str, ...], addend: str, sign: str, is_gcn: bool) -> list[str]:
    """It changes the first term."""
    total, carryless = terms[0], "" if is_gcn else "_nc"
    if sign == "i":  # The products' sum may be 2**31, whose negative still fits.
        return [
            f"v_sub{carryless}_i32 {total}, 0, {total}",
            f"v_sub{carryless}_i32 {result}, {addend}, {total} clamp",
        ]
    steps = [*((total, term) for term in terms[1:]), (result, addend)]
    return [f"v_add{carryless}_u32_e64 {to}, {total}, {term} clamp" for to, term in steps]


def _selected_terms(
    places: list[tuple[int, int]], sign: str, factors: list[str], addend: str, result: str
) -> Iterator[str]:
    """SDWA picks a byte or a half of each factor, if they are in VGPRs."""
    operands, part = [], _PARTS[len(places)]
    for factor, copy in zip(factors, (PAIR_LOW, PAIR_HIGH), strict=True):
        yield from () if is_vgpr(factor) else [f"v_mov_b32_e32 {copy}, {factor}"]
        operands.append(("sext({})" if sign == "i" else "{}").format(factor if is_vgpr(factor) else copy))
    for number, (left, right) in enumerate(places):
        selection = f"dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:{part}_{left} src1_sel:{part}_{right}"
        product = VGPR_B if number else VGPR_A
        yield f"v_mul_{sign}32_{sign}24_sdwa {product}, {', '.join(operands)} {selection}"
        if number == len(places) - 1:
            yield f"v_add3_u32 {result}, {VGPR_A}, {VGPR_B}, {addend}"
        elif number:
            yield f"v_add3_u32 {VGPR_A}, {VGPR_A}, {VGPR_B}, 0"


def _extracted_terms(
    places: list[tuple[int, int]], sign: str, factors: list[str], addend: str, result: str
) -> Iterator[str]:
    width = 32 // len(places)
    for number in range(len(places)):
        for factor, copy in zip(factors, (PAIR_LOW, PAIR_HIGH), strict=True):
            yield f"v_bfe_{sign}32 {copy}, {factor}, {number * width}, {width}"
        total = result if number == len(places) - 1 else VGPR_A
        yield f"v_mad_{sign}32_{sign}24 {total}, {PAIR_LOW}, {PAIR_HIGH}, {VGPR_A if number else addend}"


def _expand_float_dot(each: Instruction, setting: Setting, is_gcn: bool) -> list[str]:
    """Two multiply-adds, as a native build has. AMD's device library expects `clamp` to do nothing."""
    refuse_lane_selection(each)
    (result, *factors, addend), halves, lines = _operands(each), halves_of(each), []
    for at, into in enumerate((PAIR_LOW, PAIR_HIGH)):
        if not is_vgpr(factors[at]):
            lines.append(f"v_mov_b32_e32 {into}, {_bits_of(each, factors[at], max(halves[at]))}")
            factors[at] = into
    if is_literal(addend):
        lines.append(f"v_mov_b32_e32 {_SUM}, {addend}")
        addend = _SUM
    negations = flags(each, "neg_lo"), flags(each, "neg_hi")
    if negations[0][2] != negations[1][2]:
        raise UnsupportedError.at(each, "it negates half of its 32-bit source")
    steps = ((_SUM, negated(addend, negations[0][2])), (result, _SUM))
    for (to, plus), negates, left, right in zip(steps, negations, *halves, strict=True):
        sources = ("-" * negates[at] + factors[at] for at in range(2))
        selection = f"op_sel:[{left},{right},0]" if left or right else "", "op_sel_hi:[1,1,0]"
        step = spell("v_fma_mix_f32", (to, *sources, plus), selection)
        lines += mixed.split(instruction(step), setting) if is_gcn else [step]
    return lines


FLOAT_DOT = r"v_dot2c?_f32_f16.*"
EXPAND_DOT = Rule(r"v_dot\dc?_[iu]32.*", partial(_expand_integer_dot, is_gcn=False))
EXPAND_GCN_DOT = Rule(EXPAND_DOT.mnemonics, partial(_expand_integer_dot, is_gcn=True))
EXPAND_FLOAT_DOT = Rule(FLOAT_DOT, partial(_expand_float_dot, is_gcn=False))
EXPAND_GCN_FLOAT_DOT = Rule(FLOAT_DOT, partial(_expand_float_dot, is_gcn=True))
