"""From gfx10.3 to gfx10.1, which has the same encodings, fewer instructions, and errata in its addressing."""

from __future__ import annotations

import re

from fatpack.core.gpus import Processor
from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.isa.operands import offset_of, without_offset
from fatpack.recompile.amdgpu.isa.registers import words_of
from fatpack.recompile.amdgpu.rules import dots, wide_accesses
from fatpack.recompile.amdgpu.rules.names import renaming
from fatpack.recompile.amdgpu.rules.rule import (
    LANE_MASK,
    PAIR_HIGH,
    PAIR_LOW,
    SGPR,
    VGPR_A,
    VGPR_PAIR,
    Rule,
    Setting,
)

_MISSING = {
    r"image_.*": "image descriptors differ on gfx10.1",
    r"v_fmac?_legacy_f32": "gfx10.1 has no fused form of it",
    r".*_atomic_csub|global_.*_addtid": "gfx10.1 lacks it",
}
_SHARED_REGISTERS = re.compile(
    r"hwreg\(HW_REG_(MODE|STATUS|TRAPSTS|HW_ID[12]|SH_MEM_BASES|FLAT_SCR_(LO|HI))\b"
)
_DWORD = 4


rename = renaming({}, _MISSING)


def has_flat_offset(each: Instruction) -> bool:
    """FlatSegmentOffsetBug: a flat access that reaches global memory ignores its offset."""
    return each.opcode.is_flat and offset_of(each) != 0


def has_bad_scratch_offset(each: Instruction) -> bool:
    """NegativeUnalignedScratchOffsetBug: after a VGPR, such an offset reaches the wrong bytes."""
    is_odd = each.name.startswith("scratch_") and offset_of(each) < 0 and offset_of(each) % _DWORD != 0
    return is_odd and each.operands[_address_at(each)] != "off"


def _address_at(each: Instruction) -> int:
    return int(each.opcode.is_load or (each.opcode.is_atomic and "glc" in each.modifiers))


def _at_address(each: Instruction, address: str) -> str:
    """The same access without an offset."""
    operands = list(each.operands)
    operands[_address_at(each)] = address
    return spell(each.name, operands, without_offset(each))


def _add_flat_offset(each: Instruction, setting: Setting) -> list[str] | None:
    if wide_accesses.IN_DOUBT in each.notes:
        return wide_accesses.split_if_in_doubt(each, setting)
    if not has_flat_offset(each):
        return None
    low, high = words_of(each.operands[_address_at(each)])
    return [
        f"v_add_co_u32 {PAIR_LOW}, {LANE_MASK}, {low}, {offset_of(each)}",
        f"v_add_co_ci_u32_e64 {PAIR_HIGH}, {LANE_MASK}, 0, {high}, {LANE_MASK}",
        _at_address(each, VGPR_PAIR),
    ]


def _address_scratch(each: Instruction, setting: Setting) -> list[str] | None:
    """Only from gfx10.3 on may a scratch access do without any address register."""
    address = each.operands[_address_at(each)]
    if has_bad_scratch_offset(each):
        return [f"v_subrev_nc_u32_e32 {VGPR_A}, {-offset_of(each)}, {address}", _at_address(each, VGPR_A)]
    if address == each.operands[-1] == "off":
        return [f"s_mov_b32 {SGPR}, 0", spell(each.name, (*each.operands[:-1], SGPR), each.modifiers)]
    return None


def _check_hardware_register(each: Instruction, setting: Setting) -> None:
    if not _SHARED_REGISTERS.search(each.text):
        raise UnsupportedError.at(each, "gfx10.1 lacks this hardware register, or gives it another meaning")


def _idle(each: Instruction, setting: Setting) -> list[str]:
    """InstFwdPrefetchBug: it can hang the GPU. Its place stays taken, since it may count as a wait state."""
    return ["s_nop 0"]


ADD_FLAT_OFFSET = Rule(r"flat_.*", _add_flat_offset)
ADDRESS_SCRATCH = Rule(r"scratch_.*", _address_scratch)
CHECK_HARDWARE_REGISTER = Rule(r"s_(get|set)reg_.*", _check_hardware_register)
REPLACE_PREFETCH_HINT = Rule(r"s_inst_prefetch", _idle)


def rules_for(processor: Processor) -> tuple[Rule, ...]:
    rules = (
        ADD_FLAT_OFFSET,
        ADDRESS_SCRATCH,
        CHECK_HARDWARE_REGISTER,
        REPLACE_PREFETCH_HINT,
        wide_accesses.SPLIT_WIDE_LDS_ACCESS,
    )
    return (*rules, dots.EXPAND_DOT, dots.EXPAND_FLOAT_DOT) if "dot" in processor.lacks else rules
