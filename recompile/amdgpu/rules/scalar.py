"""Scalar arithmetic that the destination lacks."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, spell
from fatpack.recompile.amdgpu.isa.operands import number, temporary
from fatpack.recompile.amdgpu.rules.rule import LANE_MASK, SGPR, SGPR_B, VGPR_A, Setting, rule
from fatpack.recompile.amdgpu.rules.sequences import keeping_scc, without_literal

_SAVED = temporary("s", "saved")


@rule(r"s_mul_hi_[iu]32")
def multiply_in_one_lane(each: Instruction, setting: Setting) -> list[str]:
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


@rule(r"s_lshl\d_add_u32")
def shift_then_add(each: Instruction, setting: Setting) -> list[str]:
    """SCC says whether either step overflowed."""
    (result, value, addend), count = each.operands, int(each.name.removeprefix("s_lshl")[0])
    return [
        f"s_lshr_b32 {SGPR_B}, {value}, {32 - count}",
        f"s_lshl_b32 {SGPR}, {value}, {count}",
        f"s_add_u32 {result}, {SGPR}, {addend}",
        f"s_addc_u32 {SGPR_B}, {SGPR_B}, 0",
        f"s_cmp_lg_u32 {SGPR_B}, 0",
    ]


@rule(r"s_pack_.*")
def pack_scalars(each: Instruction, setting: Setting) -> list[str]:
    (result, low, high), halves = each.operands, each.name.split("_")[2]
    lower = f"s_and_b32 {SGPR}, {SGPR}, 0xffff" if halves[0] == "l" else f"s_lshr_b32 {SGPR}, {SGPR}, 16"
    upper, by = ("s_lshl_b32", "16") if halves[1] == "l" else ("s_and_b32", "0xffff0000")
    lines = [f"s_mov_b32 {SGPR}, {low}", lower]
    lines += [f"s_mov_b32 {SGPR_B}, {high}", f"{upper} {SGPR_B}, {SGPR_B}, {by}"]
    return keeping_scc([*lines, f"s_or_b32 {result}, {SGPR}, {SGPR_B}"])


@rule(r"s_cmpk_.*")
def compare_with_literal(each: Instruction, setting: Setting) -> list[str]:
    register, constant = each.operands
    value = int.from_bytes((int(constant, 0) & 0xFFFF).to_bytes(2), signed=each.name.endswith("i32"))
    return [spell(each.name.replace("cmpk", "cmp"), (register, number(value)))]


@rule(r"s_getpc_b64")
def extend_program_counter(each: Instruction, setting: Setting) -> list[str]:
    """gfx12 fills its top 16 bits with zeros, and gfx11 with the sign."""
    _, high = each.operands[0].words
    return [each.text, f"s_sext_i32_i16 {high}, {high}"]
