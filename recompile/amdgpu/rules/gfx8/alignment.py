"""What gfx8 requires of an address in LDS or scratch."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.operands import offset_of

MAY_BE_MISALIGNED, MAY_REACH_SCRATCH = "may be misaligned", "may reach scratch"  # Notes.
WIDE_FLAT_ACCESS = re.compile(r"flat_(load|store)_dwordx\d")
_DWORD = 4
# An atomic operation is aligned by definition.
_LDS_ACCESS = re.compile(r"ds_(read|write)(?:2|2st64)?_[biu](16|32|64|96|128)(?:_d16.*)?")
_OTHER_ACCESS = re.compile(r"(buffer|flat)_(load|store)_[su]?(short|dword).*")


class Requirement(NamedTuple):
    address: str
    offset: int
    alignment: int
    checked_alignment: int  # An access of 96 bits that is in doubt is split into words.


@lru_cache(maxsize=1 << 16)
def requirement_of(each: Instruction) -> Requirement | None:
    if match := _LDS_ACCESS.fullmatch(each.name):
        size = int(match[2]) // 8
        alignments = (4 * _DWORD, _DWORD) if size == 3 * _DWORD else (size, size)
        return Requirement(each.operands[match[1] == "read"], offset_of(each), *alignments)
    if each.name.startswith("scratch_"):
        return Requirement(each.operands[-1], offset_of(each), _DWORD, _DWORD)
    if match := _OTHER_ACCESS.fullmatch(each.name):
        address = each.operands[match[1] == "buffer" or match[2] == "load"]
        size = 2 if match[3] == "short" else _DWORD
        return Requirement("0" if address == "off" else address, offset_of(each), size, size)
    return None
