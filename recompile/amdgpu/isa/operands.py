"""Small things that many rules do to operands."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError
from fatpack.recompile.amdgpu.isa.registers import VGPRS, registers_in, words_of
from fatpack.recompile.amdgpu.rules.rule import SGPR

_DECORATED = re.compile(r"(?P<before>(?:-?\||-(?=[a-z{])|neg\()*)(?P<value>lit\(\w+\)|[^|()]+)(?P<after>.*)")
_TWO_ELEMENTS = re.compile(r"ds_(?:read|write)2(st64)?_b\d\d")
_HALF_INTEGER = re.compile(r"_[iub]16")
_SMALLEST_INLINE, _LARGEST_INLINE = -16, 64


def is_vgpr(operand: str) -> bool:
    return bool(registers_in(operand) & VGPRS) or "{v_" in operand


def is_literal(operand: str) -> bool:
    return operand.startswith(("0x", "lit("))


def number(value: int) -> str:
    """As LLVM prints it."""
    return str(value) if _SMALLEST_INLINE <= value <= _LARGEST_INLINE else hex(value & 0xFFFFFFFF)


def undecorate(operand: str) -> tuple[str, str, str]:
    """What comes before the value, the value, and what comes after: `-|`, `v1`, `|`."""
    match = _DECORATED.fullmatch(operand)
    assert match is not None  # LLVM prints no other kind.
    return match["before"], match["value"], match["after"]


def negated(operand: str, negates: int) -> str:
    is_register = registers_in(operand) or is_vgpr(operand)
    return operand if not negates else f"-{operand}" if is_register else f"neg({operand})"


def without_literal(operands: Sequence[str], temporary: str = SGPR) -> tuple[list[str], list[str]]:
    """Before gfx10 the long encodings take none. Returns the lines that load it, and the new operands."""
    lines = [f"s_mov_b32 {temporary}, {it}" for it in dict.fromkeys(filter(is_literal, operands))]
    return lines, [temporary if is_literal(it) else it for it in operands]


def flags(each: Instruction, key: str, default: int = 0) -> list[int]:
    """A modifier such as `op_sel:[1,0]`, with a bit for each of up to four operands."""
    given = re.findall(r"\d", each.modifier(key) or "")
    return [*map(int, given), *[default] * (4 - len(given))]


def result_modifiers(each: Instruction) -> list[str]:
    return [it for it in each.modifiers if it == "clamp" or it.startswith(("mul:", "div:"))]


def offset_of(each: Instruction) -> int:
    return int(each.modifier("offset") or "0", 0)


def without_offset(each: Instruction) -> list[str]:
    return [modifier for modifier in each.modifiers if not modifier.startswith("offset:")]


def lds_elements(each: Instruction) -> list[tuple[int, list[str]]]:
    """The offset and the registers of each of the one or two things that an LDS access moves."""
    data = each.operands[:1] if "_read" in each.name else each.operands[1:]
    words = [register for operand in data for register in words_of(operand) or [operand]]
    if (match := _TWO_ELEMENTS.fullmatch(each.name)) is None:
        return [(offset_of(each), words)]
    count = len(words) // 2
    unit = 4 * count * (64 if match[1] else 1)
    offsets = (int(each.modifier(f"offset{at}") or 0) * unit for at in (0, 1))
    return list(zip(offsets, (words[:count], words[count:]), strict=True))


def bits_of_half_constant(each: Instruction, constant: str) -> str:
    """The 32 bits that gfx9 gives a 16-bit operation for an inline constant. A register stays as it is."""
    if "." not in constant:
        return constant
    if not each.name.endswith("f16") and "_mix" not in each.name:
        raise UnsupportedError.at(each, "a float constant's bits are in doubt in an integer operation")
    return number(int.from_bytes(struct.pack("<e", float(constant)), "little"))


def hides_float_constant(each: Instruction) -> bool:
    """In a 16-bit integer operand, LLVM prints an inline float as a literal, which is another value."""
    has_no_literal = len(each.encoding or b"") == (4 if each.form == "e32" else 8)
    is_suspect = each.opcode.is_valu and has_no_literal and _HALF_INTEGER.search(each.name)
    return bool(is_suspect) and any(operand.startswith("0x") for operand in each.operands)


def refuse_lane_selection(each: Instruction) -> None:
    if each.form in ("dpp", "e64_dpp", "sdwa"):
        raise UnsupportedError.at(each, "its replacement has no DPP or SDWA form")


def apply_sign(register: str, decoration: str, sign: int) -> Iterator[str]:
    """Do in place what the float modifiers before a value would do."""
    if "|" in decoration:
        yield f"v_and_b32_e32 {register}, {sign - 1:#x}, {register}"
    if decoration.startswith(("-", "neg")):
        yield f"v_xor_b32_e32 {register}, {sign:#x}, {register}"
