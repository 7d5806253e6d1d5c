"""Multiply-adds of mixed precision, as exact conversions around the 32-bit one of the same kind."""

from __future__ import annotations

from fatpack.recompile.amdgpu.instruction import Instruction, spell
from fatpack.recompile.amdgpu.registers import registers_in
from fatpack.recompile.amdgpu.rules.operands import (
    bits_of_half_constant,
    flags,
    is_vgpr,
    result_modifiers,
    undecorate,
)
from fatpack.recompile.amdgpu.rules.rule import VGPR_A, VGPR_B, VGPR_C, Rule, Setting


def _expand(each: Instruction, setting: Setting) -> list[str]:
    result, *sources = each.operands
    lines, temporaries = [], [VGPR_C, VGPR_B, VGPR_A]
    for at, (is_half, is_high) in enumerate(
        zip(flags(each, "op_sel_hi")[:3], flags(each, "op_sel"), strict=False)
    ):
        if is_half:
            before, value, after = undecorate(sources[at])
            sources[at] = f"{before}{temporaries[-1]}{after}"
            lines += _widen(each, temporaries.pop(), value, is_high)
    name = "v_fma_f32" if each.name.startswith("v_fma") else "v_mad_f32"
    if each.name.endswith("_f32"):
        return [*lines, spell(name, (result, *sources), result_modifiers(each))]
    selection = f"dst_sel:WORD_{int('mixhi' in each.name)} dst_unused:UNUSED_PRESERVE src0_sel:DWORD"
    product = spell(name, (VGPR_A, *sources), result_modifiers(each))
    return [*lines, product, f"v_cvt_f16_f32_sdwa {result}, {VGPR_A} {selection}"]


def _widen(each: Instruction, into: str, value: str, is_high: int) -> list[str]:
    if not is_high:
        return [f"v_cvt_f32_f16_e32 {into}, {value}"]
    bits = value if registers_in(value) else bits_of_half_constant(each, value)
    copy, source = ([], value) if is_vgpr(value) else ([f"v_mov_b32_e32 {into}, {bits}"], into)
    return [*copy, f"v_cvt_f32_f16_sdwa {into}, {source} dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:WORD_1"]


SPLIT_MIXED_PRECISION = Rule(r"v_(fma|mad)_mix.*", _expand)
