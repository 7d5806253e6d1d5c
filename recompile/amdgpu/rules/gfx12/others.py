"""The shorter rules from gfx11 to gfx12."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.hardware_registers import check_shared, field_of
from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.isa.operands import is_literal, number, offset_of, refuse_lane_selection
from fatpack.recompile.amdgpu.isa.registers import registers_in, words_of
from fatpack.recompile.amdgpu.rules.rule import SGPR, SGPR_PAIR, VGPR_A, VGPR_B, Rule, Setting, word

_APERTURES = {range(16): "src_private_base", range(16, 32): "src_shared_base"}
_MESSAGES = ("MSG_INTERRUPT", "MSG_DEALLOC_VGPRS", "MSG_RTN_GET_DOORBELL", "MSG_RTN_GET_REALTIME")
_CYCLE_COUNTER_BITS = 20
_LANE_IN_HALF = 0x7C  # Of a permute's address.


def _split_barrier(each: Instruction, setting: Setting) -> list[str]:
    return ["s_barrier_signal -1", "s_barrier_wait 0xffff"]  # Both name the workgroup's barrier.


def _trim_sleep(each: Instruction, setting: Setting) -> list[str]:
    """gfx11 ignores the upper bits, one of which puts gfx12 to sleep for ever."""
    return [f"s_sleep {number(int(each.operands[0], 0) & 0x7F)}"]


def _compare_with_literal(each: Instruction, setting: Setting) -> list[str]:
    register, constant = each.operands
    value = int.from_bytes((int(constant, 0) & 0xFFFF).to_bytes(2), signed=each.name.endswith("i32"))
    return [spell(each.name.replace("cmpk", "cmp"), (register, number(value)))]


def _constant_comparison(each: Instruction, setting: Setting) -> list[str]:
    refuse_lane_selection(each)
    kind, outcome, _ = each.name.removeprefix("v_").split("_")
    name = f"v_{kind}_{'eq' if outcome == 't' else 'ne'}_u32"
    return [spell(name, (*each.operands[:-2], "0", "0"), form="e64")]


def _extend_program_counter(each: Instruction, setting: Setting) -> list[str]:
    """gfx12 fills its top 16 bits with zeros, and gfx11 with the sign."""
    _, high = words_of(each.operands[0])
    return [each.text, f"s_sext_i32_i16 {high}, {high}"]


def _map_hardware_register(each: Instruction, setting: Setting) -> list[str] | None:
    register, bits = field_of(each)
    if each.name == "s_getreg_b32" and register == "SH_MEM_BASES" and bits in _APERTURES:
        return [
            f"s_mov_b64 {SGPR_PAIR}, {_APERTURES[bits]}",
            f"s_pack_hl_b32_b16 {each.operands[0]}, {word(SGPR_PAIR, 1)}, 0",
        ]
    if each.name == "s_getreg_b32" and register == "SHADER_CYCLES" and bits.start == 0:
        width = min(len(bits), _CYCLE_COUNTER_BITS)
        return [f"s_getreg_b32 {each.operands[0]}, hwreg(HW_REG_SHADER_CYCLES_LO, 0, {width})"]
    check_shared(each, {"MODE": 8}, "gfx12")
    return [each.text.replace("HW_REG_MODE", "HW_REG_WAVE_MODE")]


def _check_message(each: Instruction, setting: Setting) -> None:
    if not any(each.operands[-1] == f"sendmsg({name})" for name in _MESSAGES):
        raise UnsupportedError.at(each, "the message may mean something else on gfx12")


def name_the_accumulator(each: Instruction, setting: Setting) -> list[str]:
    refuse_lane_selection(each)
    name = each.name.replace("dot2acc", "dot2").replace("fmac", "fma")
    if "dot2" in name and not all(registers_in(it) or is_literal(it) or it == "0" for it in each.operands):
        raise UnsupportedError.at(each, "the inline constant may mean something else on gfx12")
    return [spell(name, (*each.operands, each.operands[0]), each.modifiers)]


def _trim_half_literal(each: Instruction, setting: Setting) -> list[str]:
    """Compilers have sign-extended it, and LLVM does not read back what it prints for that."""
    operands = (hex(int(it, 0) & 0xFFFF) if it.startswith("0x") else it for it in each.operands)
    return [spell(each.name, operands)]


def _buffer_offset_in_register(each: Instruction, setting: Setting) -> list[str] | None:
    """RestrictedSOffset."""
    *others, offset = each.operands
    if registers_in(offset) or offset == "null":
        return None
    lines, register = ([], "null") if offset == "0" else ([f"s_mov_b32 {SGPR}, {offset}"], SGPR)
    return [*lines, spell(setting.rename(each.name), (*others, register), each.modifiers)]


def _spell_zero_offset(each: Instruction, setting: Setting) -> list[str] | None:
    *others, offset = each.operands
    return [spell(each.name, (*others, "0x0"), each.modifiers)] if offset == "null" else None


def _permute_within_halves(each: Instruction, setting: Setting) -> list[str] | None:
    """Each half of a wave of 64 permutes by itself on gfx11, and gfx12 lets an address name any lane."""
    if setting.wave_size == 32:
        return None
    result, address, data = each.operands
    lines = [f"v_add_nc_u32_e32 {VGPR_A}, {number(offset_of(each))}, {address}"] if offset_of(each) else []
    return [
        *lines,
        f"v_mbcnt_lo_u32_b32 {VGPR_B}, -1, 0",  # It is 32 throughout the upper half, and less in the lower.
        f"v_lshlrev_b32_e32 {VGPR_B}, 2, {VGPR_B}",
        f"v_bfi_b32 {VGPR_A}, {_LANE_IN_HALF:#x}, {VGPR_A if lines else address}, {VGPR_B}",
        spell(each.name, (result, VGPR_A, data)),
    ]


def _refuse_global_share(each: Instruction, setting: Setting) -> None:
    if "gds" in each.text:
        raise UnsupportedError.at(each, "gfx12 has no global data share")


SPLIT_BARRIER = Rule(r"s_barrier", _split_barrier)
TRIM_SLEEP = Rule(r"s_sleep", _trim_sleep)
COMPARE_WITH_LITERAL = Rule(r"s_cmpk_.*", _compare_with_literal)
CONSTANT_COMPARISON = Rule(r"v_cmpx?_[ft]_.*", _constant_comparison)
EXTEND_PROGRAM_COUNTER = Rule(r"s_getpc_b64", _extend_program_counter)
MAP_HARDWARE_REGISTER = Rule(r"s_(get|set)reg_.*", _map_hardware_register)
CHECK_MESSAGES = Rule(r"s_sendmsg.*", _check_message)
NAME_THE_ACCUMULATOR = Rule(r"v_(dot2acc_f32_f16|fmac_dx9_zero_f32).*", name_the_accumulator)
TRIM_HALF_LITERAL = Rule(r"v_fma[am][ak]_f16", _trim_half_literal)
BUFFER_OFFSET_IN_REGISTER = Rule(r"buffer_(load|store|atomic)_.*", _buffer_offset_in_register)
PERMUTE_WITHIN_HALVES = Rule(r"ds_b?permute_b32", _permute_within_halves)
REFUSE_GLOBAL_SHARE = Rule(r"ds_(?!b?permute_|gws_).*", _refuse_global_share)
SPELL_ZERO_OFFSET = Rule(r"s_load_.*", _spell_zero_offset)
