"""The operand of `s_getreg` and `s_setreg`."""

from __future__ import annotations

import re
from typing import NamedTuple

from fatpack.recompile.amdgpu.isa.instruction import Instruction

_OPERAND = re.compile(r"hwreg\((?:HW_REG_)?(\w+)(?:, (\d+), (\d+))?\)")
_APERTURES = {range(16): "src_private_base", range(16, 32): "src_shared_base"}


class HardwareField(NamedTuple):
    register: str
    bits: range


def field_of(each: Instruction) -> HardwareField:
    if (match := _OPERAND.search(each.text)) is None:
        return HardwareField("", range(32))
    first = int(match[2] or 0)
    return HardwareField(match[1], range(first, first + int(match[3] or 32)))


def aperture_read_by(each: Instruction) -> str | None:
    """gfx9 to gfx11 keep the top 16 bits of each aperture's base in a hardware register."""
    register, bits = field_of(each) if each.name == "s_getreg_b32" else ("", range(0))
    return _APERTURES.get(bits) if register == "SH_MEM_BASES" else None
