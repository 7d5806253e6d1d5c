"""From RDNA2 to RDNA1, which has the same encodings, fewer instructions, and many errata."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.generations import RDNA1, RDNA2
from fatpack.recompile.amdgpu.passes import invalidation, rounding
from fatpack.recompile.amdgpu.passes.translation import Translation
from fatpack.recompile.amdgpu.rules import dots, scratch, state
from fatpack.recompile.amdgpu.rules.rule import Refusal

TRANSLATION = Translation(
    sources=(RDNA2,),
    destinations=(RDNA1,),
    rules=(scratch.address_scratch, state.check_hardware_register),
    rules_if_lacking={"dot": (dots.expand_dot, dots.expand_float_dot)},
    refusals=(
        Refusal(r"image_.*", "image descriptors differ on {}"),
        Refusal(r"v_fmac?_legacy_f32", "{} has no fused form of it"),
        Refusal(r".*_atomic_csub|global_.*_addtid", "{} lacks it"),
    ),
    hardware_bits=dict.fromkeys(
        ("MODE", "STATUS", "TRAPSTS", "HW_ID1", "HW_ID2", "SH_MEM_BASES", "FLAT_SCR_LO", "FLAT_SCR_HI"), 32
    ),
    shares_encodings=True,
    before_rules=(rounding.warn_of_expanded_dots,),
    after_rules=(invalidation.order_cache_invalidations,),
)
