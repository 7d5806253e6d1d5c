"""Which addresses are aligned, and what gfx8 requires of one in LDS or scratch.

A register's facts are its low bits that are zero.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from fatpack.recompile.amdgpu.analysis.facts import EVERY_FACT, Derivation, position
from fatpack.recompile.amdgpu.isa.code import Opcodes
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.operands import Operand, number

_DWORD = 4
# An atomic operation is aligned by definition.
_LDS_ACCESS = re.compile(r"ds_(read|write)(?:2|2st64)?_[biu](16|32|64|96|128)(?:_d16.*)?")
_OTHER_ACCESS = re.compile(r"(buffer|flat)_(load|store)_[su]?(short|dword).*")
NEEDS_ALIGNMENT = Opcodes(f"{_LDS_ACCESS.pattern}|scratch_.*|{_OTHER_ACCESS.pattern}")
_Zeros = Callable[[int], int]  # From all the facts, to the low bits of one value that are zero.
_REGISTER = re.compile(r"[sv](\d+|\[\d+:\d+\])")


def _zeros_of(value: int) -> int:
    return (value & -value) - 1 & EVERY_FACT


@lru_cache(maxsize=1 << 12)
def _read(operand: Operand) -> _Zeros:
    if _REGISTER.fullmatch(operand):
        at = position(operand)
        return lambda facts: facts >> at & EVERY_FACT
    zeros = 0 if operand.integer is None else _zeros_of(operand.integer)
    return lambda facts: zeros


def _sum(*terms: _Zeros) -> _Zeros:
    """Also any other operation that keeps the zeros which its sources share."""
    first, second = terms[0], terms[1] if len(terms) == 2 else _sum(*terms[1:])
    return lambda facts: first(facts) & second(facts)


def _masked(one: _Zeros, other: _Zeros) -> _Zeros:
    return lambda facts: one(facts) | other(facts)


def _product(one: _Zeros, other: _Zeros) -> _Zeros:
    return lambda facts: (one(facts) + 1) * (other(facts) + 1) - 1 & EVERY_FACT


def _shifted_left(value: _Zeros, count: str) -> _Zeros:
    return _product(value, _read(number(1 << int(count) % 32))) if count.isdigit() else value


def _shifted_right(value: _Zeros, count: str) -> _Zeros:
    distance = int(count) if count.isdigit() else EVERY_FACT
    return lambda facts: value(facts) >> distance


_FORMULAS: dict[str, Callable[..., _Zeros]] = {
    r"[sv]_movk?_[bi]32": _read,
    r"[sv]_(addk?|sub|subrev)(_co|_nc)?_[iu]32|[sv]_(x?or_b|m(in|ax)_[iu])32|s_cselect_b32|v_cndmask_b32": (
        lambda a, b, *_: _sum(_read(a), _read(b))
    ),
    r"v_(add3_u|or3_b|xad_u|xor3_b)32": lambda *sources: _sum(*map(_read, sources)),
    r"[sv]_and_b32": lambda a, b: _masked(_read(a), _read(b)),
    r"v_and_or_b32": lambda a, b, c: _sum(_masked(_read(a), _read(b)), _read(c)),
    r"s_mulk?_i32|v_mul_(lo_u32|[iu]32_[iu]24)": lambda a, b: _product(_read(a), _read(b)),
    r"v_mad_[iu](32_[iu]24|64_[iu]32)": lambda a, b, c: _sum(_product(_read(a), _read(b)), _read(c)),
    r"s_lshl_b(32|64)": lambda a, count: _shifted_left(_read(a), count),
    r"v_lshlrev_b(32|64)": lambda count, a: _shifted_left(_read(a), count),
    r"v_lshl_(add_u|or_b)32": lambda a, count, b: _sum(_shifted_left(_read(a), count), _read(b)),
    r"v_add_lshl_u32": lambda a, b, count: _shifted_left(_sum(_read(a), _read(b)), count),
    r"s_(lshr_b|ashr_i)32": lambda a, count: _shifted_right(_read(a), count),
    r"v_(lshrrev_b|ashrrev_i)32": lambda count, a: _shifted_right(_read(a), count),
}


@lru_cache(maxsize=1 << 12)
def _formula(name: str) -> Callable[..., _Zeros] | None:
    return next((formula for pattern, formula in _FORMULAS.items() if re.fullmatch(pattern, name)), None)


def derive_zeros(each: Instruction) -> Derivation | None:
    return _derive(each, formula) if (formula := _formula(each.name)) else None


@lru_cache(maxsize=1 << 15)
def _derive(each: Instruction, formula: Callable[..., _Zeros]) -> Derivation | None:
    if each.modifiers or not (each.writes and each.operands) or not _REGISTER.fullmatch(each.operands[0]):
        return None
    zeros = formula(*each.operands[each.opcode.results - each.opcode.reads_result :])
    at = position(each.operands[0])
    return lambda facts: zeros(facts) << at


def is_multiple(facts: int, operand: Operand, offset: int, alignment: int) -> bool:
    """Whether the operand's value plus the offset is."""
    return not ~(_read(operand)(facts) & _zeros_of(offset)) & alignment - 1


class Requirement(NamedTuple):
    address: Operand
    offset: int
    alignment: int
    checked_alignment: int  # An access of 96 bits that is in doubt is split into words.


@lru_cache(maxsize=1 << 16)
def requirement_of(each: Instruction) -> Requirement:
    if match := _LDS_ACCESS.fullmatch(each.name):
        size = int(match[2]) // 8
        alignments = (4 * _DWORD, _DWORD) if size == 3 * _DWORD else (size, size)
        return Requirement(each.operands[match[1] == "read"], each.offset, *alignments)
    if each.name.startswith("scratch_"):
        return Requirement(each.operands[-1], each.offset, _DWORD, _DWORD)
    if match := _OTHER_ACCESS.fullmatch(each.name):
        address = each.operands[match[1] == "buffer" or match[2] == "load"]
        size = 2 if match[3] == "short" else _DWORD
        return Requirement(number(0) if address == "off" else address, each.offset, size, size)
    raise ValueError(f"`{each.text}` needs no alignment")


def is_in_doubt(each: Instruction, facts: int) -> bool:
    address, offset, alignment, _ = requirement_of(each)
    return not is_multiple(facts, address, offset, alignment)
