"""Multiply-adds of mixed precision, as exact conversions around the 32-bit one of the same kind."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, spell
from fatpack.recompile.amdgpu.isa.operands import Operand, temporary
from fatpack.recompile.amdgpu.rules.rule import LANE_MASK, SGPR, VGPR_A, VGPR_B, VGPR_C, Setting, rule
from fatpack.recompile.amdgpu.rules.sequences import DENORMALS, bits_of_half, insert_half

_SIGN = temporary("v", "sign")


@rule(r"v_(fma|mad)_mix.*")
def split_mixed_precision(each: Instruction, setting: Setting) -> list[str]:
    """The unfused kind flushes denormals, of 16 bits too."""
    result, sources = each.operands[0], list[str](each.operands[1:])
    is_fused = each.name.startswith("v_fma")
    lines, temporaries = [] if is_fused else [f"s_movk_i32 {SGPR}, {DENORMALS:#x}"], [VGPR_C, VGPR_B, VGPR_A]
    for at, is_half in enumerate(each.flags("op_sel_hi")[:3]):
        if is_half:
            (before, value, after), into = each.operands[1 + at].parts, temporaries.pop()
            sources[at] = f"{before}{into}{after}"
            lines += _widen(each, into, value, each.flags("op_sel")[at], is_fused)
    name = "v_fma_f32" if is_fused else "v_mad_f32"
    is_wide = each.name.endswith("_f32")
    lines.append(spell(name, (result if is_wide else VGPR_A, *sources), each.result_modifiers))
    if is_wide:
        return lines
    lines += [f"v_cvt_f16_f32_e32 {VGPR_A}, {VGPR_A}", *([] if is_fused else _flush(VGPR_A))]
    return [*lines, insert_half(result, int("mixhi" in each.name), VGPR_A)]


def _flush(register: str) -> list[str]:
    return [
        f"v_cmp_class_f16_e64 {LANE_MASK}, {register}, {SGPR}",
        f"v_and_b32_e32 {_SIGN}, 0x8000, {register}",
        f"v_cndmask_b32_e64 {register}, {register}, {_SIGN}, {LANE_MASK}",
    ]


def _widen(each: Instruction, into: str, value: Operand, is_high: int, is_fused: bool) -> list[str]:
    if is_fused and not is_high:
        return [f"v_cvt_f32_f16_e32 {into}, {value}"]
    if is_fused and value.is_vgpr:
        return [f"v_cvt_f32_f16_sdwa {into}, {value} dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:WORD_1"]
    lines = [f"v_mov_b32_e32 {into}, {bits_of_half(each, value)}"]
    lines += [f"v_lshrrev_b32_e32 {into}, 16, {into}"] * is_high
    return [*lines, *([] if is_fused else _flush(into)), f"v_cvt_f32_f16_e32 {into}, {into}"]
