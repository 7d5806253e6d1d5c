"""From Vega 10 to Vega 20, which has the same encodings, ECC, and no unfused mixed precision."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.generations import VEGA10, VEGA20
from fatpack.recompile.amdgpu.passes import gcn_state
from fatpack.recompile.amdgpu.passes.translation import Translation
from fatpack.recompile.amdgpu.rules import halves, mixed

TRANSLATION = Translation(
    sources=(VEGA10,),
    destinations=(VEGA20,),
    rules=(mixed.split_mixed_precision, halves.keep_other_half),
    refusals=(halves.HALF_FORMATS,),
    shares_encodings=True,
    before_rules=(gcn_state.check_indexing, gcn_state.check_half_denormals),
)
