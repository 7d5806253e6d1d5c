"""Which registers cannot hold a signalling NaN, since float arithmetic wrote them."""

from __future__ import annotations

import re
import struct
from functools import lru_cache, reduce

from fatpack.recompile.amdgpu.analysis.facts import BITS, Derivation, position
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.operands import FLOAT, Operand
from fatpack.recompile.amdgpu.isa.registers import VGPRS

_LOW_HALF, _HIGH_HALF, _SINGLE, _DOUBLE_LOW, _DOUBLE_HIGH = 1, 2, 4, 8, 16
_ARITHMETIC = re.compile(
    r"v_(?:dual_|(pk)_)?(?:add|sub|subrev|mul|fma|fmac|fmaak|fmamk|m(?:in|ax)3?|med3|minmax|maxmin|ldexp"
    r"|div_fixup|exp|log|rcp|rsq|sqrt|ceil|floor|trunc|rndne|cvt|fma_mix)_f(16|32|64)(?:_[fiu]\d\d|_ubyte\d)?"
)
_COPY = re.compile(r"v_(dual_)?(mov|cndmask)_b32")
# The bits of the exponent and the quiet bit, their value in a signalling NaN, and the bits of the payload.
_SIGNALLING = {
    _LOW_HALF: (0x7E00, 0x7C00, 0x1FF),
    _HIGH_HALF: (0x7E00_0000, 0x7C00_0000, 0x1FF_0000),
    _SINGLE: (0x7FC0_0000, 0x7F80_0000, 0x3F_FFFF),
    _DOUBLE_LOW: (0x7FF8_0000, 0x7FF0_0000, 0x7_FFFF),
}


@lru_cache(maxsize=1 << 10)
def _of_constant(operand: Operand) -> int:
    """As a double's operand, a literal is its high word."""
    constant = Operand(operand.removeprefix("lit(").removesuffix(")"))
    bits = constant.integer
    if FLOAT.fullmatch(constant):
        (bits,) = struct.unpack("<I", struct.pack("<f", float(constant)))
    if bits is None:
        return 0
    return sum(
        fact for fact, (mask, value, rest) in _SIGNALLING.items() if bits & mask != value or not bits & rest
    )


def _needed(operand: Operand, bits: int, is_packed: bool) -> int:
    if is_packed:
        return _LOW_HALF | _HIGH_HALF
    half = _HIGH_HALF if ".h" in operand else _LOW_HALF
    return {16: half, 32: _SINGLE, 64: _DOUBLE_HIGH << BITS | _DOUBLE_LOW}[bits]


def is_quiet(facts: int, operand: Operand, bits: int, is_packed: bool) -> bool:
    needed = _needed(operand, bits, is_packed)
    if operand.registers:
        return facts >> position(operand) & needed == needed
    if FLOAT.fullmatch(operand):
        return True
    needed &= (1 << BITS) - 1
    return _of_constant(operand) & needed == needed


@lru_cache(maxsize=1 << 15)
def derive_quiet(each: Instruction) -> Derivation | None:
    if each.halves:
        x, y = map(derive_quiet, each.halves)
        return (lambda facts: x(facts) | y(facts)) if x and y else x or y
    if each.crosses_lanes or not each.writes & VGPRS or not each.operands:
        return None
    at = position(each.operands[0])
    if _COPY.fullmatch(each.name):
        return _copy(each.operands[1:3], at)
    if (match := _ARITHMETIC.fullmatch(each.name)) is None:
        return None
    made = _needed(each.operands[0], int(match[2]), bool(match[1])) << at
    other_half = (_LOW_HALF | _HIGH_HALF) << at & ~made if match[2] == "16" else 0
    return lambda facts: made | facts & other_half


def _copy(sources: tuple[Operand, ...], at: int) -> Derivation:
    constants = (_of_constant(it) for it in sources if not it.registers)
    known = reduce(int.__and__, constants, _LOW_HALF | _HIGH_HALF | _SINGLE)
    places = [position(it) for it in sources if it.registers]
    return lambda facts: reduce(int.__and__, (facts >> place for place in places), known) << at
