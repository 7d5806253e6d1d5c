"""LDSMisalignedBug, for a kernel that must stay in WGP mode: a wide access in doubt goes word by word."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatpack.recompile.amdgpu.isa.code import Opcodes
from fatpack.recompile.amdgpu.isa.instruction import Instruction, spell
from fatpack.recompile.amdgpu.isa.operands import temporary
from fatpack.recompile.amdgpu.rules.rule import PAIR_LOW, VGPR_A, VGPR_PAIR, Note, Setting, rule
from fatpack.recompile.amdgpu.rules.sequences import advance

# An atomic operation is aligned by definition.
WIDE_ACCESS = Opcodes(r"ds_(read|write)(2|2st64)?_b(64|96|128)|flat_(load|store)_dwordx\d")
_MAY_BE_ATOMIC = re.compile(r"ds_(read|write)_b64|flat_(load|store)_dwordx2")
_SAVED_VCC = temporary("s", "vcc", 0)


def _at_copy(each: Instruction, name: str, data: str, offset: int = 0) -> str:
    address = VGPR_PAIR if each.opcode.is_flat else PAIR_LOW
    modifiers = each.without_offset if each.opcode.is_flat else [f"offset:{offset}" if offset else ""]
    return spell(name, (data, address) if each.writes else (address, data), modifiers)


def _by_words(each: Instruction) -> Iterator[str]:
    """The address is in the pair, with the offset of a flat access."""
    if each.opcode.is_flat:
        for at, register in enumerate(each.operands[not each.writes].words):
            yield from advance(VGPR_PAIR.words, 4) if at else ()
            yield _at_copy(each, each.name[:-2], register)
        return
    name, reached = "ds_read_b32" if each.writes else "ds_write_b32", each.offset
    for offset, registers in each.lds_elements():
        yield from advance([PAIR_LOW], offset - reached) if offset != reached else ()
        yield from (_at_copy(each, name, register, 4 * at) for at, register in enumerate(registers))
        reached = offset


@rule(r"ds_.*")
def split_wide_access(each: Instruction, setting: Setting) -> list[str] | None:
    """One of 64 bits may be atomic, and so stays whole when it is aligned in every lane."""
    if Note.MAY_BE_MISALIGNED not in each.notes:
        return None
    lines = advance(each.operands[each.address_index].words, each.offset)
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
