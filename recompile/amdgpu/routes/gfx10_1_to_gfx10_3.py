"""From RDNA1 to RDNA2, which has the same encodings, none of the errata, and only fused multiply-adds."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.generations import RDNA1, RDNA2
from fatpack.recompile.amdgpu.passes import flushing, invalidation
from fatpack.recompile.amdgpu.passes.translation import Translation
from fatpack.recompile.amdgpu.rules import addressing, denormals, state
from fatpack.recompile.amdgpu.rules.rule import Refusal

TRANSLATION = Translation(
    sources=(RDNA1,),
    destinations=(RDNA2,),
    rules=(denormals.multiply_then_add, state.check_hardware_register),
    refusals=(
        Refusal(r"image_.*", "image descriptors differ on {}"),
        Refusal(r"t?buffer_.*_format_.*", "{} may lack some of the buffer formats"),
        Refusal(r"s_atc_probe.*|s_wait_idle", "LLVM assembles it for {}, but does not list it there"),
        Refusal(r"flat_.*", "gfx10.1 sometimes ignores its offset, and {} never", addressing.has_flat_offset),
        denormals.SCALED_MULTIPLY_ADDS,
    ),
    hardware_bits={
        "MODE": 24,
        "TRAPSTS": 9,
        **dict.fromkeys(("HW_ID1", "HW_ID2", "SH_MEM_BASES", "FLAT_SCR_LO", "FLAT_SCR_HI"), 32),
    },
    shares_encodings=True,
    before_rules=(flushing.note_flushing,),
    after_rules=(invalidation.order_cache_invalidations,),
)
