"""Scalar instructions that gfx8 lacks, and the things that it finds through the queue."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.hardware_registers import check_shared, field_of
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.operands import without_literal
from fatpack.recompile.amdgpu.isa.registers import words_of
from fatpack.recompile.amdgpu.rules.rule import (
    APERTURES,
    LANE_MASK,
    QUEUE_POINTER,
    SGPR,
    SGPR_B,
    VGPR_A,
    Rule,
    Setting,
    sgpr_temporary,
)
from fatpack.recompile.amdgpu.rules.sequences import keeping_scc

MAKES_PRIVATE_BASE = "makes the private base"  # A note.
_SAVED = sgpr_temporary("saved")
# Where amd_queue_t has the upper word of each aperture's base.
APERTURE_OFFSETS = {"src_shared_base": 0x40, "src_private_base": 0x44}
_APERTURE_FIELDS = {range(16, 32): "src_shared_base", range(16): "src_private_base"}


def _multiply_in_one_lane(each: Instruction, setting: Setting) -> list[str]:
    """That lane may be disabled and hold a value, and EXEC may be empty."""
    result, *factors = each.operands
    lines, (left, right) = without_literal(factors)
    return [
        *lines,
        f"v_readlane_b32 {_SAVED}, {VGPR_A}, 0",
        f"v_writelane_b32 {VGPR_A}, {right}, 0",
        f"s_mov_b64 {LANE_MASK}, exec",
        "s_mov_b64 exec, 1",
        f"{each.name.replace('s_', 'v_', 1)} {VGPR_A}, {left}, {VGPR_A}",
        f"s_mov_b64 exec, {LANE_MASK}",
        f"v_readlane_b32 {result}, {VGPR_A}, 0",
        f"v_writelane_b32 {VGPR_A}, {_SAVED}, 0",
    ]


def _shift_then_add(each: Instruction, setting: Setting) -> list[str]:
    """SCC says whether either step overflowed."""
    (result, value, addend), count = each.operands, int(each.name.removeprefix("s_lshl")[0])
    return [
        f"s_lshr_b32 {SGPR_B}, {value}, {32 - count}",
        f"s_lshl_b32 {SGPR}, {value}, {count}",
        f"s_add_u32 {result}, {SGPR}, {addend}",
        f"s_addc_u32 {SGPR_B}, {SGPR_B}, 0",
        f"s_cmp_lg_u32 {SGPR_B}, 0",
    ]


def _pack(each: Instruction, setting: Setting) -> list[str]:
    (result, low, high), halves = each.operands, each.name.split("_")[2]
    return keeping_scc(
        [
            f"s_mov_b32 {SGPR}, {low}",
            f"s_and_b32 {SGPR}, {SGPR}, 0xffff" if halves[0] == "l" else f"s_lshr_b32 {SGPR}, {SGPR}, 16",
            f"s_mov_b32 {SGPR_B}, {high}",
            f"s_lshl_b32 {SGPR_B}, {SGPR_B}, 16"
            if halves[1] == "l"
            else f"s_and_b32 {SGPR_B}, {SGPR_B}, 0xffff0000",
            f"s_or_b32 {result}, {SGPR}, {SGPR_B}",
        ]
    )


def load_aperture(into: str, aperture: str) -> list[str]:
    return [f"s_load_dword {into}, {APERTURES}, {APERTURE_OFFSETS[aperture]:#x}", "s_waitcnt lgkmcnt(0)"]


def _read_aperture(each: Instruction, setting: Setting) -> list[str] | None:
    result, source = each.operands
    if source not in APERTURE_OFFSETS:
        return None
    low, high = words_of(result)
    return [f"s_mov_b32 {low}, 0", *load_aperture(high, source)]


def aperture_read_by(each: Instruction) -> str | None:
    if each.name != "s_getreg_b32":
        return None
    register, bits = field_of(each)
    return _APERTURE_FIELDS.get(bits) if register == "SH_MEM_BASES" else None


def _load_private_base(each: Instruction, setting: Setting) -> list[str] | None:
    """The shift stays for the sake of SCC."""
    if MAKES_PRIVATE_BASE not in each.notes:
        return None
    return [each.text, *load_aperture(each.operands[0], "src_private_base")]


def _convert_hardware_register(each: Instruction, setting: Setting) -> list[str] | None:
    if aperture := aperture_read_by(each):
        return [*load_aperture(SGPR, aperture), *keeping_scc([f"s_lshr_b32 {each.operands[0]}, {SGPR}, 16"])]
    check_shared(each, {"MODE": 23, "TRAPSTS": 9}, "gfx803")
    return None


def _pass_queue_to_trap(each: Instruction, setting: Setting) -> list[str] | None:
    """Without it the handler faults on a null pointer, which stops the process too."""
    if each.operands != ("2",):
        return None
    return [
        "s_waitcnt lgkmcnt(0)",
        f"s_mov_b64 s[0:1], {QUEUE_POINTER}",
        each.text,
    ]


MULTIPLY_IN_ONE_LANE = Rule(r"s_mul_hi_[iu]32", _multiply_in_one_lane)
SHIFT_THEN_ADD = Rule(r"s_lshl\d_add_u32", _shift_then_add)
PACK_SCALARS = Rule(r"s_pack_.*", _pack)
READ_APERTURE = Rule(r"s_mov_b64", _read_aperture)
LOAD_PRIVATE_BASE = Rule(r"s_lshl_b32", _load_private_base)
CONVERT_GFX8_REGISTER = Rule(r"s_(get|set)reg_.*", _convert_hardware_register)
PASS_QUEUE_TO_TRAP = Rule(r"s_trap", _pass_queue_to_trap)
