"""LDSMisalignedBug, for a kernel that must stay in WGP mode: a wide access in doubt goes word by word."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatpack.recompile.amdgpu.isa.instruction import Instruction, spell
from fatpack.recompile.amdgpu.isa.operands import lds_elements, number, offset_of, without_offset
from fatpack.recompile.amdgpu.isa.registers import words_of
from fatpack.recompile.amdgpu.rules.rule import (
    LANE_MASK,
    PAIR_HIGH,
    PAIR_LOW,
    VGPR_A,
    VGPR_PAIR,
    Rule,
    Setting,
    sgpr_temporary,
)

IN_DOUBT = "may be misaligned in WGP mode"  # A note.
# An atomic operation is aligned by definition.
WIDE_ACCESS = re.compile(r"ds_(read|write)(2|2st64)?_b(64|96|128)|flat_(load|store)_dwordx\d")
_MAY_BE_ATOMIC = re.compile(r"ds_(read|write)_b64|flat_(load|store)_dwordx2")
_SAVED_VCC = sgpr_temporary("vcc", 0)


def _advance(distance: int, low: str, high: str | None) -> Iterator[str]:
    """Into the pair. An address in LDS has no high word."""
    if high is None:
        yield f"v_add_nc_u32_e32 {PAIR_LOW}, {number(distance)}, {low}"
    else:
        yield f"v_add_co_u32 {PAIR_LOW}, {LANE_MASK}, {low}, {number(distance)}"
        yield f"v_add_co_ci_u32_e64 {PAIR_HIGH}, {LANE_MASK}, 0, {high}, {LANE_MASK}"


def _at_copy(each: Instruction, name: str, data: str, offset: int = 0) -> str:
    address = VGPR_PAIR if each.opcode.is_flat else PAIR_LOW
    modifiers = without_offset(each) if each.opcode.is_flat else [f"offset:{offset}" if offset else ""]
    return spell(name, (data, address) if each.writes else (address, data), modifiers)


def _by_words(each: Instruction) -> Iterator[str]:
    """The address is in the pair, with the offset of a flat access."""
    if each.opcode.is_flat:
        for at, register in enumerate(words_of(each.operands[not each.writes])):
            yield from _advance(4, PAIR_LOW, PAIR_HIGH) if at else ()
            yield _at_copy(each, each.name[:-2], register)
        return
    name, reached = "ds_read_b32" if each.writes else "ds_write_b32", offset_of(each)
    for offset, registers in lds_elements(each):
        yield from _advance(offset - reached, PAIR_LOW, None) if offset != reached else ()
        yield from (_at_copy(each, name, register, 4 * at) for at, register in enumerate(registers))
        reached = offset


def split_if_in_doubt(each: Instruction, setting: Setting) -> list[str] | None:
    """One of 64 bits may be atomic, and so stays whole when it is aligned in every lane."""
    if IN_DOUBT not in each.notes:
        return None
    low, *high = words_of(each.operands[bool(each.writes)])
    lines = list(_advance(offset_of(each), low, high[0] if high else None))
    if not _MAY_BE_ATOMIC.fullmatch(each.name):
        return [*lines, *_by_words(each)]
    move, vcc = f"s_mov_b{setting.wave_size}", "vcc_lo" if setting.wave_size == 32 else "vcc"
    return [
        *lines,
        f"{move} {_SAVED_VCC}, {vcc}",
        f"v_and_b32_e32 {VGPR_A}, 7, {PAIR_LOW}",
        f"v_cmp_ne_u32_e32 {vcc}, 0, {VGPR_A}",
        "s_cbranch_vccz 1f",
        *_by_words(each),
        "s_branch 2f",
        "1:",
        f"v_and_b32_e32 {PAIR_LOW}, -8, {PAIR_LOW}",  # So that `verify` can see it.
        _at_copy(each, each.name, each.operands[not each.writes]),
        "2:",
        f"{move} {vcc}, {_SAVED_VCC}",
    ]


SPLIT_WIDE_LDS_ACCESS = Rule(r"ds_.*", split_if_in_doubt)
