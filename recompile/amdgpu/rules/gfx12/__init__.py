"""From gfx11 to gfx12. Other passes see to cache policy and wait counters."""

from __future__ import annotations

from fatpack.recompile.amdgpu.rules import grid_barrier
from fatpack.recompile.amdgpu.rules.gfx12 import dual, extremes, matrices, others
from fatpack.recompile.amdgpu.rules.names import NO_RULE, renaming

RULES = (
    dual.CONVERT_DUAL,
    extremes.PASS_ON_SIGNALLING_NANS,
    extremes.PASS_ON_SCALAR_NANS,
    matrices.REARRANGE_MATRICES,
    grid_barrier.BARRIER_IN_MEMORY,
    others.SPLIT_BARRIER,
    others.TRIM_SLEEP,
    others.COMPARE_WITH_LITERAL,
    others.CONSTANT_COMPARISON,
    others.EXTEND_PROGRAM_COUNTER,
    others.MAP_HARDWARE_REGISTER,
    others.CHECK_MESSAGES,
    others.NAME_THE_ACCUMULATOR,
    others.TRIM_HALF_LITERAL,
    others.BUFFER_OFFSET_IN_REGISTER,
    others.SPELL_ZERO_OFFSET,
    others.PERMUTE_WITHIN_HALVES,
    others.REFUSE_GLOBAL_SHARE,
)

rename = renaming(
    {
        r"s_(add|sub|addk)_([iu]32)": r"s_\1_co_\2",
        r"s_(add|sub)[cb]_u32": r"s_\1_co_ci_u32",
        r"v_mad_([iu]64_[iu]32)": r"v_mad_co_\1",
        r"([sv]_(?:dual_|pk_)?(?:min3?|max3?|med3|minmax|maxmin))_(f\d\d)": r"\1_num_\2",
        r"(.*_atomic)_csub_u32": r"\1_sub_clamp_u32",
    },
    {
        r"image_.*|tbuffer_.*|.*_format_.*|s_buffer_.*": "resource descriptors differ on gfx12",
        r"ds_(gws_(?!barrier)|ordered_).*": "gfx12 has no global data share",
        r"ds_(append|consume)": "gfx12 does not add M0 to its address",
        r"(ds|.*_atomic)_(min|max|cmpstore|cmpswap)(_rtn)?_f\d\d": ("gfx12 treats NaNs differently in it"),
        r"s_waitcnt_(vm|lgkm|exp)cnt|s_wait_event|s_gl1_inv|s_version|.*_addtid.*": NO_RULE,
        r"exp|lds_.*|v_interp_.*|.*_bvh_.*": NO_RULE,
    },
)
