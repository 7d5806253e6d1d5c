"""For each pair of generations, what becomes of the source's instructions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fatpack.core.gpus import Processor
from fatpack.recompile.amdgpu.hazards import traps
from fatpack.recompile.amdgpu.isa.generations import (
    CDNA2,
    CDNA3,
    GCN3,
    RDNA1,
    RDNA2,
    RDNA3,
    RDNA4,
    VEGA10,
    VEGA20,
    Generation,
)
from fatpack.recompile.amdgpu.passes import (
    apertures,
    coherence,
    counters,
    gcn_state,
    guards,
    ieee,
    invalidation,
    rounding,
    scratch,
    timing,
)
from fatpack.recompile.amdgpu.passes.context import Pass
from fatpack.recompile.amdgpu.rules import gfx8, gfx12, gfx942, rdna2_to_rdna1, rdna2_to_rdna3, vega
from fatpack.recompile.amdgpu.rules.rule import Rule


@dataclass(frozen=True)
class Dialect:
    rules_for: Callable[[Processor], Sequence[Rule]]
    rename: Callable[[str], str]  # It refuses the opcodes that have no counterpart.
    # An instruction that no rule changes keeps its bytes, if the destination reads them the same way.
    shares_encodings: bool = False
    before_rules: tuple[Pass, ...] = ()  # They refuse, and leave notes for the rules.
    after_rules: tuple[Pass, ...] = ()
    after_errata: tuple[Pass, ...] = ()


DIALECTS: dict[tuple[Generation, Generation], Dialect] = {
    (RDNA2, RDNA3): Dialect(
        lambda _: rdna2_to_rdna3.RULES,
        rdna2_to_rdna3.rename,
        before_rules=(scratch.check_scratch_use,),
        after_rules=(invalidation.order_cache_invalidations,),
    ),
    (RDNA2, RDNA1): Dialect(
        rdna2_to_rdna1.rules_for,
        rdna2_to_rdna1.rename,
        shares_encodings=True,
        before_rules=(rounding.warn_of_expanded_dots,),
        after_rules=(invalidation.order_cache_invalidations,),
    ),
    (RDNA3, RDNA4): Dialect(
        lambda _: gfx12.RULES,
        gfx12.rename,
        before_rules=(
            traps.end_after_traps,
            timing.drop_timing_hints,
            ieee.refuse_output_modifiers,
            ieee.note_signalling_operands,
        ),
        after_rules=(coherence.widen_scopes_for_gfx12, rounding.warn_of_rounding),
        after_errata=(counters.split_counters,),
    ),
    (VEGA20, VEGA10): Dialect(
        lambda _: vega.TO_GFX900,
        vega.rename,
        shares_encodings=True,
        before_rules=(
            gcn_state.check_indexing,
            gcn_state.check_half_denormals,
            gcn_state.check_half_loads,
            rounding.warn_of_expanded_dots,
        ),
    ),
    (VEGA10, VEGA20): Dialect(
        lambda _: vega.TO_GFX906,
        vega.rename,
        shares_encodings=True,
        before_rules=(gcn_state.check_indexing, gcn_state.check_half_denormals),
    ),
    (VEGA10, GCN3): Dialect(
        lambda _: gfx8.RULES,
        gfx8.rename,
        before_rules=(
            gcn_state.check_indexing,
            gcn_state.check_half_denormals,
            scratch.check_scratch_use,
            scratch.drop_flat_scratch_setup,
            apertures.note_private_bases,
            guards.note_misalignment,
            guards.note_stack_pointers,
            gcn_state.note_modes,
        ),
    ),
    (CDNA2, CDNA3): Dialect(
        lambda _: gfx942.RULES,
        gfx942.rename,
        shares_encodings=True,
        before_rules=(gcn_state.check_indexing, scratch.note_scratch_use, scratch.drop_flat_scratch_setup),
        after_rules=(coherence.widen_scopes_for_gfx942, rounding.warn_of_rounding),
    ),
}
