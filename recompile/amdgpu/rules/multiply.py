"""MADIntraFwdBug: on gfx11.0 the result of a 64-bit multiply-add may not overlap a source."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, spell
from fatpack.recompile.amdgpu.isa.registers import VGPRS
from fatpack.recompile.amdgpu.rules.rule import PAIR_HIGH, PAIR_LOW, VGPR_A, VGPR_PAIR, Setting, rule


def has_overlap(each: Instruction) -> bool:
    return each.name in ("v_mad_u64_u32", "v_mad_i64_i32") and bool(each.reads & each.writes & VGPRS)


@rule(r"v_mad_(u64_u32|i64_i32)")
def separate_multiply_add(each: Instruction, setting: Setting) -> list[str] | None:
    if not has_overlap(each):
        return None
    result, carry, *sources = each.operands
    overlapping = {source for source in sources if source.registers & result.registers}
    if len(overlapping) == 1 and sources[-1] not in overlapping:
        moved = [VGPR_A if source in overlapping else source for source in sources]
        copy = f"v_mov_b32_e32 {VGPR_A}, {overlapping.pop()}"
        return [copy, spell(each.name, (result, carry, *moved), each.modifiers)]
    low, high = result.words
    return [
        spell(each.name, (VGPR_PAIR, carry, *sources), each.modifiers),
        f"v_mov_b32_e32 {low}, {PAIR_LOW}",
        f"v_mov_b32_e32 {high}, {PAIR_HIGH}",
    ]
