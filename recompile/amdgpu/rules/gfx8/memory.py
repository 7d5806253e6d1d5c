"""Memory instructions on gfx8, which has no global segment, no offset on a flat address and no D16."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, instruction, spell
from fatpack.recompile.amdgpu.isa.operands import number, offset_of, without_literal, without_offset
from fatpack.recompile.amdgpu.isa.registers import registers_in, words_of
from fatpack.recompile.amdgpu.isa.waits import counts_waited_for
from fatpack.recompile.amdgpu.passes.gcn_state import Note
from fatpack.recompile.amdgpu.rules.gfx8.alignment import MAY_BE_MISALIGNED, MAY_REACH_SCRATCH
from fatpack.recompile.amdgpu.rules.gfx8.slow_paths import by_bytes_if_misaligned, by_words_in_scratch
from fatpack.recompile.amdgpu.rules.half_loads import load_and_insert
from fatpack.recompile.amdgpu.rules.rule import (
    LANE_MASK,
    SCRATCH_BUFFER,
    SGPR,
    SGPR_B,
    SGPR_PAIR,
    VGPR_A,
    VGPR_C,
    VGPR_PAIR,
    Rule,
    Setting,
    word,
)
from fatpack.recompile.amdgpu.rules.sequences import keeping_scc

ONLY_BUFFERS = "gfx803 reaches scratch only through buffers and flat addresses"
_Access = Callable[[Instruction], Sequence[str]]
_LONGEST_WAIT, _NO_WAIT_ON_GFX9 = 14, 63  # gfx8 counts to 15, which is no wait.
_FIRST_GFX9_SWIZZLE = 0xC000  # Rotations and FFTs.
_IGNORES_LDS_BOUND = re.compile(r"ds_(gws_.*|swizzle_b32|b?permute_b32|append|consume|nop)")


def _whole_registers(each: Instruction, usual: _Access) -> list[str]:
    """The access without D16, and with the slow paths that its notes ask for."""

    def access(plain: Instruction) -> list[str]:
        lines = list(usual(plain))
        if MAY_REACH_SCRATCH in each.notes:
            lines = by_words_in_scratch(plain, lines)
        return by_bytes_if_misaligned(plain, lines) if MAY_BE_MISALIGNED in each.notes else lines

    if "lds" in each.modifiers:
        raise UnsupportedError.at(each, "there is no rule for loads straight into LDS")
    if "_d16" not in each.name:
        return access(each)
    if each.writes:
        return load_and_insert(each, access)
    operands, at = list(each.operands), int(not each.name.startswith("buffer_"))
    shift, operands[at] = f"v_lshrrev_b32_e32 {VGPR_C}, 16, {operands[at]}", VGPR_C
    return [shift, *access(instruction(spell(each.name.removesuffix("_d16_hi"), operands, each.modifiers)))]


def _add(into: Sequence[str], low: str, high: str, addend: str, is_negative: bool) -> list[str]:
    return [
        f"v_add_u32_e64 {into[0]}, {LANE_MASK}, {addend}, {low}",
        f"v_addc_u32_e64 {into[1]}, {LANE_MASK}, {-is_negative}, {high}, {LANE_MASK}",
    ]


def _add_offset(into: Sequence[str], low: str, high: str, offset: int) -> list[str]:
    lines, (addend,) = without_literal([number(offset)])
    return [*lines, *_add(into, low, high, addend, offset < 0)] if offset else []


def _flat_access(each: Instruction, has_free_vgpr: bool) -> list[str]:
    operands, offset = list(each.operands), offset_of(each)
    base = "off" if each.opcode.is_flat else operands.pop()
    at = int(each.opcode.is_load or (each.opcode.is_atomic and "glc" in each.modifiers))
    address, loaded = words_of(operands[at]), words_of(operands[0]) if each.opcode.is_load else []
    pair, words = VGPR_PAIR, [word(VGPR_PAIR, 0), word(VGPR_PAIR, 1)]
    after: list[str] = []
    if (
        not has_free_vgpr
        and base == "off"
        and not registers_in(operands[at]) & (each.writes | _data(each, at))
    ):
        pair, words, after = operands[at], address, _add_offset(address, address[0], address[1], -offset)
    elif not has_free_vgpr and len(loaded) > 1 and not registers_in(operands[at]) & each.writes:
        # An earlier load may yet write them.
        pair, words = f"v[{loaded[0][1:]}:{loaded[1][1:]}]", loaded[:2]
    lines = ["s_waitcnt vmcnt(0)"] if words == loaded[:2] else []
    if base == "off":
        lines += _add_offset(words, address[0], address[1], offset)
    else:
        low, high = words_of(base)
        lines += [f"v_mov_b32_e32 {words[1]}, {high}", *_add(words, address[0], words[1], low, False)]
        lines += _add_offset(words, words[0], words[1], offset)
    if offset or base != "off":
        operands[at] = pair
    return [*lines, spell(each.name.replace("global_", "flat_"), operands, without_offset(each)), *after]


def _data(each: Instruction, address_at: int) -> int:
    return 0 if each.opcode.is_load else registers_in(each.operands[address_at + 1])


def _global_to_flat(each: Instruction, setting: Setting) -> list[str]:
    """A flat access counts on lgkmcnt too, which only makes a wait on that counter longer."""
    return _whole_registers(each, lambda plain: _flat_access(plain, setting.has_free_vgpr))


def _word_by_word(each: Instruction) -> list[str]:
    is_read = each.name.startswith("ds_read")
    data, address = each.operands if is_read else each.operands[::-1]
    lines = []
    # A result that replaces the address comes last.
    for at, register in sorted(enumerate(words_of(data)), key=lambda item: item[1] == address):
        operands = (register, address) if is_read else (address, register)
        lines.append(spell(each.name.replace("b96", "b32"), operands, [f"offset:{offset_of(each) + 4 * at}"]))
    return lines


def _bound_lds(each: Instruction, setting: Setting) -> list[str] | None:
    """M0 must not bound the address. The prologue sets it, which is enough where nothing else uses M0."""
    if each.name == "ds_swizzle_b32" and offset_of(each) >= _FIRST_GFX9_SWIZZLE:
        raise UnsupportedError.at(each, "gfx803 lacks this kind of swizzle")
    if _IGNORES_LDS_BOUND.fullmatch(each.name) or "gds" in each.modifiers:
        return None
    must_split = each.name.endswith("_b96") and MAY_BE_MISALIGNED in each.notes
    lines = _whole_registers(each, lambda plain: _word_by_word(plain) if must_split else [plain.text])
    if Note.M0_IS_IN_USE not in each.notes:
        return lines
    return [f"s_mov_b32 {SGPR_B}, m0", "s_mov_b32 m0, -1", *lines, f"s_mov_b32 m0, {SGPR_B}"]


def _scratch_access(each: Instruction) -> list[str]:
    """gfx8 checks a scratch address before it adds the offset, and until then it may be negative."""
    data, address, *rest = each.operands
    if "offen" not in each.modifiers or not offset_of(each):
        return [each.text]
    lines, (offset,) = without_literal([number(offset_of(each))])
    lines.append(f"v_add_u32_e64 {VGPR_A}, {LANE_MASK}, {offset}, {address}")
    return [*lines, spell(each.name, (data, VGPR_A, *rest), without_offset(each))]


def _fold_scratch_offset(each: Instruction, setting: Setting) -> list[str]:
    return _whole_registers(each, _scratch_access)


def _scratch_to_buffer(each: Instruction, setting: Setting) -> list[str]:
    """The form in which the way from gfx906 has spilled. A buffer's scalar offset counts a wave's bytes."""
    data, address = each.operands[:2] if each.opcode.is_load else each.operands[1::-1]
    if address != "off" or MAY_BE_MISALIGNED in each.notes or offset_of(each) < 0 or "lds" in each.modifiers:
        raise UnsupportedError.at(each, ONLY_BUFFERS)
    return [
        f"s_mul_i32 {SGPR}, {each.operands[-1]}, {setting.wave_size}",
        spell(each.name.replace("scratch_", "buffer_"), (data, "off", SCRATCH_BUFFER, SGPR), each.modifiers),
    ]


def _add_scalar_offset(each: Instruction, setting: Setting) -> list[str] | None:
    """gfx8 takes a register or an unsigned constant, and not both."""
    result, base, offset = each.operands
    register, constant = (offset, offset_of(each)) if registers_in(offset) else ("0x0", int(offset, 0))
    if register == "0x0" and constant >= 0:
        return None
    low, high = words_of(base)
    lines = [
        f"s_add_u32 {word(SGPR_PAIR, 0)}, {low}, {number(constant)}",
        f"s_addc_u32 {word(SGPR_PAIR, 1)}, {high}, {-(constant < 0)}",
    ]
    load = spell(each.name, (result, SGPR_PAIR if constant else base, register), without_offset(each))
    return [*keeping_scc(lines), load] if constant else [load]


def _shorten_count(each: Instruction, setting: Setting) -> list[str] | None:
    count = counts_waited_for(each.text).get("vmcnt", 0)
    shorter = _LONGEST_WAIT + (count == _NO_WAIT_ON_GFX9)
    return [each.text.replace(f"vmcnt({count})", f"vmcnt({shorter})")] if count > _LONGEST_WAIT else None


GLOBAL_TO_FLAT = Rule(r"(global|flat)_.*", _global_to_flat)
BOUND_LDS = Rule(r"ds_.*", _bound_lds)
FOLD_SCRATCH_OFFSET = Rule(r"buffer_(load|store)_.*", _fold_scratch_offset)
SCRATCH_TO_BUFFER = Rule(r"scratch_.*", _scratch_to_buffer)
ADD_SCALAR_OFFSET = Rule(r"s_load_.*", _add_scalar_offset)
SHORTEN_COUNT = Rule(r"s_waitcnt", _shorten_count)
