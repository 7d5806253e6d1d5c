"""Dot products, for a GPU that has none. Integer ones wrap, so their terms may be added in any order."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatpack.recompile.amdgpu.instruction import Instruction, UnsupportedError
from fatpack.recompile.amdgpu.registers import VGPRS, registers_in
from fatpack.recompile.amdgpu.rules.rule import PAIR_HIGH, PAIR_LOW, VGPR_A, VGPR_B, Rule, Setting

_INTEGER_DOT = re.compile(r"v_dot(\d)(c?)_([iu])32_[iu]\d+")
_PARTS = {2: "WORD", 4: "BYTE"}


def _expand(each: Instruction, setting: Setting) -> list[str]:
    match = _INTEGER_DOT.fullmatch(each.name)
    if match is None:
        raise UnsupportedError.at(
            each, "the GPU has no dot products, and separate operations round differently"
        )
    if each.modifiers:
        raise UnsupportedError.at(each, "the GPU has no dot products, and only plain ones are expanded")
    count, sign = int(match[1]), match[3]
    result, *factors, addend = (*each.operands, each.operands[0]) if match[2] else each.operands
    if count == 2 and not all(map(registers_in, factors)):
        raise UnsupportedError.at(each, "a constant may or may not be repeated in its upper half")
    terms = _selected_terms if count in _PARTS else _extracted_terms
    return list(terms(count, sign, factors, addend, result))


def _selected_terms(count: int, sign: str, factors: list[str], addend: str, result: str) -> Iterator[str]:
    """SDWA picks a byte or a half of each factor, if they are in VGPRs."""
    operands = []
    for factor, copy in zip(factors, (PAIR_LOW, PAIR_HIGH), strict=True):
        is_vector = registers_in(factor) & VGPRS
        yield from () if is_vector else [f"v_mov_b32_e32 {copy}, {factor}"]
        operands.append(("sext({})" if sign == "i" else "{}").format(factor if is_vector else copy))
    for number in range(count):
        part = f"{_PARTS[count]}_{number}"
        selection = f"dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:{part} src1_sel:{part}"
        product = VGPR_B if number else VGPR_A
        yield f"v_mul_{sign}32_{sign}24_sdwa {product}, {', '.join(operands)} {selection}"
        if number == count - 1:
            yield f"v_add3_u32 {result}, {VGPR_A}, {VGPR_B}, {addend}"
        elif number:
            yield f"v_add3_u32 {VGPR_A}, {VGPR_A}, {VGPR_B}, 0"


def _extracted_terms(count: int, sign: str, factors: list[str], addend: str, result: str) -> Iterator[str]:
    width = 32 // count
    for number in range(count):
        for factor, copy in zip(factors, (PAIR_LOW, PAIR_HIGH), strict=True):
            yield f"v_bfe_{sign}32 {copy}, {factor}, {number * width}, {width}"
        total = result if number == count - 1 else VGPR_A
        yield f"v_mad_{sign}32_{sign}24 {total}, {PAIR_LOW}, {PAIR_HIGH}, {VGPR_A if number else addend}"


EXPAND_DOT = Rule(r"v_dot\d.*", _expand)
