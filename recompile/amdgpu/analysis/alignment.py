"""What gfx8 requires of an address in LDS or scratch."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from fatpack.recompile.amdgpu.isa.code import Opcodes
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.operands import Operand, number

WIDE_FLAT_ACCESS = Opcodes(r"flat_(load|store)_dwordx\d")
_DWORD = 4
# An atomic operation is aligned by definition.
_LDS_ACCESS = re.compile(r"ds_(read|write)(?:2|2st64)?_[biu](16|32|64|96|128)(?:_d16.*)?")
_OTHER_ACCESS = re.compile(r"(buffer|flat)_(load|store)_[su]?(short|dword).*")
NEEDS_ALIGNMENT = Opcodes(f"{_LDS_ACCESS.pattern}|scratch_.*|{_OTHER_ACCESS.pattern}")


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
