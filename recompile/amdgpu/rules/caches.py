"""The bits that say which caches an access may use. For gfx12 and gfx942, a later step sets scopes."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, spell
from fatpack.recompile.amdgpu.rules.rule import Setting, rule

CACHE_BITS = ("glc", "slc", "dlc")


def without_dlc(each: Instruction) -> list[str]:
    """On gfx10 dlc makes a load miss L1. On gfx11 glc does that too, and dlc only bypasses the MALL."""
    misses = "glc" in each.modifiers or ("dlc" in each.modifiers and each.opcode.is_load)
    return ["glc" * misses, "slc" * ("slc" in each.modifiers)]


@rule(r"(global|flat|scratch)_.*|s_load_.*")
def convert_cache_policy(each: Instruction, setting: Setting) -> list[str] | None:
    if "dlc" not in each.modifiers:
        return None
    others = [modifier for modifier in each.modifiers if modifier not in CACHE_BITS]
    return [spell(setting.rename(each), each.operands, [*others, *without_dlc(each)])]


@rule(r"buffer_(gl[01]_inv|wbinvl1(_vol)?|(wb|inv)l2)")
def keep_fence(each: Instruction, setting: Setting) -> list[str]:
    """The step that sets scopes replaces it."""
    return [each.text]
