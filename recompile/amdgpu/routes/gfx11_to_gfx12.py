"""From RDNA3 to RDNA4, which has no IEEE mode, scopes for cache bits, and a counter for each wait."""

from __future__ import annotations

from fatpack.recompile.amdgpu.hazards import traps
from fatpack.recompile.amdgpu.isa.generations import RDNA3, RDNA3_5, RDNA4
from fatpack.recompile.amdgpu.passes import coherence, counters, delays, ieee, rounding
from fatpack.recompile.amdgpu.passes.translation import Translation
from fatpack.recompile.amdgpu.rules import (
    addressing,
    caches,
    dots,
    dual,
    extremes,
    grid_barrier,
    halves,
    lds,
    scalar,
    state,
    vector,
    wmma,
)
from fatpack.recompile.amdgpu.rules.rule import Refusal

TRANSLATION = Translation(
    sources=(RDNA3, RDNA3_5),
    destinations=(RDNA4,),
    rules=(
        dual.convert_dual,
        extremes.pass_on_signalling_nans,
        extremes.pass_on_scalar_nans,
        wmma.rearrange_matrices,
        grid_barrier.barrier_in_memory,
        caches.keep_fence,
        state.keep_wait,
        state.split_barrier,
        state.trim_sleep,
        state.map_hardware_register,
        scalar.compare_with_literal,
        scalar.extend_program_counter,
        vector.constant_comparison,
        dots.name_the_accumulator,
        halves.trim_half_literal,
        addressing.buffer_offset_in_register,
        addressing.spell_zero_offset,
        lds.permute_within_halves,
    ),
    refusals=(
        Refusal(r"image_.*|tbuffer_.*|.*_format_.*|s_buffer_.*", "resource descriptors differ on {}"),
        Refusal(r"ds_(gws_(?!barrier)|ordered_).*", "{} has no global data share"),
        Refusal(r"ds_(append|consume)", "{} does not add M0 to its address"),
        Refusal(
            r"(ds|.*_atomic)_(min|max|cmpstore|cmpswap)(_rtn)?_f\d\d", "{} treats NaNs differently in it"
        ),
        Refusal(r"s_wait_event|s_version|.*_addtid.*|v_interp_.*"),
        lds.GLOBAL_SHARE,
        ieee.OUTPUT_MODIFIERS,
        state.messages_other_than("INTERRUPT", "DEALLOC_VGPRS", "RTN_GET_DOORBELL", "RTN_GET_REALTIME"),
    ),
    hardware_bits={"MODE": 8},
    before_rules=(traps.end_after_traps, delays.drop_timing_hints, ieee.note_signalling_operands),
    after_rules=(coherence.widen_scopes_for_gfx12, rounding.warn_of_rounding),
    after_errata=(counters.split_counters,),
)
