"""What gfx8 requires of an address in LDS or scratch, and the check of it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from fatpack.recompile.amdgpu.instruction import Instruction, UnsupportedError
from fatpack.recompile.amdgpu.registers import words_of
from fatpack.recompile.amdgpu.rules.operands import offset_of
from fatpack.recompile.amdgpu.rules.rule import LANE_MASK, VGPR_A, VGPR_B

MAY_BE_MISALIGNED = "may be misaligned"  # A note.
ABORT_IF_VCC = "s_cbranch_vccnz abort"  # A later pass makes it a real branch.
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
    if match := _OTHER_ACCESS.fullmatch(each.name):
        address = each.operands[match[1] == "buffer" or match[2] == "load"]
        size = 2 if match[3] == "short" else _DWORD
        return Requirement("0" if address == "off" else address, offset_of(each), size, size)
    return None


def guard(each: Instruction) -> list[str]:
    """The lines that abort if the address is misaligned in any lane."""
    if MAY_BE_MISALIGNED not in each.notes or (it := requirement_of(each)) is None:
        return []
    if not words_of(it.address):
        raise UnsupportedError.at(each, "it is misaligned, which gfx803 does not allow")
    (low, *high), mask = words_of(it.address), it.checked_alignment - 1
    lines = [f"s_mov_b64 {LANE_MASK}, vcc", f"v_and_b32_e32 {VGPR_A}, {mask}, {low}"]
    if high:  # Global memory takes any address, and only the other apertures have their top 16 bits in use.
        lines += [
            f"v_xor_b32_e32 {VGPR_A}, {-it.offset & mask}, {VGPR_A}",
            f"v_lshrrev_b32_e32 {VGPR_B}, 16, {high[0]}",
            f"v_mul_u32_u24_e32 {VGPR_A}, {VGPR_A}, {VGPR_B}",
        ]
    expected = 0 if high else -it.offset & mask
    return [
        *lines,
        f"v_cmp_ne_u32_e32 vcc, {expected}, {VGPR_A}",
        ABORT_IF_VCC,
        f"s_mov_b64 vcc, {LANE_MASK}",
    ]
