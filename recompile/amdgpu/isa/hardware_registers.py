"""The operand of `s_getreg` and `s_setreg`."""

from __future__ import annotations

import re
from typing import NamedTuple

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError

_OPERAND = re.compile(r"hwreg\((?:HW_REG_)?(\w+)(?:, (\d+), (\d+))?\)")


class HardwareField(NamedTuple):
    register: str
    bits: range


def field_of(each: Instruction) -> HardwareField:
    if (match := _OPERAND.search(each.text)) is None:
        return HardwareField("", range(32))
    first = int(match[2] or 0)
    return HardwareField(match[1], range(first, first + int(match[3] or 32)))


def check_shared(each: Instruction, shared_bits: dict[str, int], destination: str) -> None:
    """`shared_bits` says how many low bits of each register mean the same there."""
    register, bits = field_of(each)
    may_use = register in ("MODE", "TRAPSTS") or not each.name.startswith("s_setreg")
    if not may_use or bits.stop > shared_bits.get(register, 0):
        raise UnsupportedError.at(each, f"these bits of the hardware register may differ on {destination}")
