"""Ways to form an address that the destination lacks. gfx8 has no global segment and no flat offset."""

from __future__ import annotations

from collections.abc import Sequence

from fatpack.recompile.amdgpu.isa.instruction import Instruction, spell
from fatpack.recompile.amdgpu.isa.operands import Operand, number, operand
from fatpack.recompile.amdgpu.isa.registers import VGPRS
from fatpack.recompile.amdgpu.isa.waits import AWAIT_LOADS
from fatpack.recompile.amdgpu.rules.rule import LANE_MASK, SGPR, SGPR_PAIR, VGPR_PAIR, Note, Setting, rule
from fatpack.recompile.amdgpu.rules.sequences import advance, keeping_scc, without_literal
from fatpack.recompile.amdgpu.rules.slow_paths import with_whole_registers
from fatpack.recompile.amdgpu.rules.wide_accesses import split_wide_access


def _add(into: Sequence[str], address: Sequence[str], addend: str, is_negative: bool) -> list[str]:
    return [
        f"v_add_u32_e64 {into[0]}, {LANE_MASK}, {addend}, {address[0]}",
        f"v_addc_u32_e64 {into[1]}, {LANE_MASK}, {-is_negative}, {address[1]}, {LANE_MASK}",
    ]


def _add_offset(into: Sequence[str], address: Sequence[str], offset: int) -> list[str]:
    lines, (addend,) = without_literal([number(offset)])
    return [*lines, *_add(into, address, addend, offset < 0)] if offset else []


def _flat_access(each: Instruction, has_free_vgpr: bool) -> list[str]:
    operands, offset = list(each.operands), each.offset
    base, at = operand("off") if each.opcode.is_flat else operands.pop(), each.address_index
    address, loaded = operands[at].words, operands[0].words if each.opcode.is_load else ()
    pair, words = VGPR_PAIR, VGPR_PAIR.words
    stored, after = 0 if each.opcode.is_load else operands[at + 1].registers, list[str]()
    if not has_free_vgpr and base == "off" and not operands[at].registers & (each.writes | stored):
        pair, words, after = operands[at], address, _add_offset(address, address, -offset)
    elif not has_free_vgpr and len(loaded) > 1 and not operands[at].registers & each.writes:
        # An earlier load may yet write them.
        pair, words = operand(f"v[{loaded[0][1:]}:{loaded[1][1:]}]"), loaded[:2]
    lines = [AWAIT_LOADS] if words == loaded[:2] else []
    if base == "off":
        lines += _add_offset(words, address, offset)
    else:
        low, high = base.words
        lines += [f"v_mov_b32_e32 {words[1]}, {high}", *_add(words, (address[0], words[1]), low, False)]
        lines += _add_offset(words, words, offset)
    if offset or base != "off":
        operands[at] = pair
    return [*lines, spell(each.name.replace("global_", "flat_"), operands, each.without_offset), *after]


@rule(r"(global|flat)_.*")
def global_to_flat(each: Instruction, setting: Setting) -> list[str]:
    """A flat access counts on lgkmcnt too, which only makes a wait on that counter longer."""
    return with_whole_registers(each, lambda plain: _flat_access(plain, setting.exhausted != VGPRS))


@rule(r"s_load_.*")
def add_scalar_offset(each: Instruction, setting: Setting) -> list[str] | None:
    """gfx8 takes a register or an unsigned constant, and not both."""
    result, base, offset = each.operands
    register, constant = (offset, each.offset) if offset.registers else ("0x0", offset.integer or 0)
    if register == "0x0" and constant >= 0:
        return None
    low, high = base.words
    lines = [
        f"s_add_u32 {SGPR_PAIR.words[0]}, {low}, {number(constant)}",
        f"s_addc_u32 {SGPR_PAIR.words[1]}, {high}, {-(constant < 0)}",
    ]
    load = spell(each.name, (result, SGPR_PAIR if constant else base, register), each.without_offset)
    return [*keeping_scc(lines), load] if constant else [load]


def has_flat_offset(each: Instruction) -> bool:
    """FlatSegmentOffsetBug: a flat access that reaches global memory ignores its offset."""
    return each.opcode.is_flat and each.offset != 0


def at_address(each: Instruction, address: Operand) -> str:
    """The same access without an offset."""
    operands = list(each.operands)
    operands[each.address_index] = address
    return spell(each.name, operands, each.without_offset)


@rule(r"flat_.*")
def add_flat_offset(each: Instruction, setting: Setting) -> Sequence[str] | None:
    if Note.MAY_BE_MISALIGNED in each.notes:
        return split_wide_access.expand(each, setting)
    if not has_flat_offset(each):
        return None
    return [*advance(each.operands[each.address_index].words, each.offset), at_address(each, VGPR_PAIR)]


@rule(r"buffer_(load|store|atomic)_.*")
def buffer_offset_in_register(each: Instruction, setting: Setting) -> list[str] | None:
    """RestrictedSOffset."""
    *others, offset = each.operands
    if offset.registers or offset == "null":
        return None
    lines, register = ([], "null") if offset == "0" else ([f"s_mov_b32 {SGPR}, {offset}"], SGPR)
    return [*lines, spell(setting.rename(each), (*others, register), each.modifiers)]


@rule(r"s_load_.*")
def spell_zero_offset(each: Instruction, setting: Setting) -> list[str] | None:
    *others, offset = each.operands
    return [spell(each.name, (*others, "0x0"), each.modifiers)] if offset == "null" else None
