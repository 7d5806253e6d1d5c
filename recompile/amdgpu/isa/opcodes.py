"""What an opcode does to registers and to control flow, told from its name."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

from fatpack.recompile.amdgpu.isa.registers import EXEC, M0, SGPRS, VCC, VGPRS

_SMEM = r"s_(buffer_|scratch_)?(load|store|atomic)_.*|s_dcache_.*|s_gl1_inv|s_mem(real)?time"
_TRANSCENDENTAL = r"v_(exp|log|rcp|rcp_iflag|rsq|sqrt|sin|cos)_f\d\d"
_LOAD = r"(s_|s_buffer_|global_|flat_|scratch_|t?buffer_)load_.*"
_CACHE_CONTROL = r"(buffer|global)_(gl[01]_)?(inv|wb).*"
_WRITES_NOTHING = (
    r"s_(cmpk?|bitcmp[01]|setreg|setpc|set_gpr_idx|waitcnt|cbranch)_.*|v_cmpx_.*|ds_gws_.*|.*_store(_|$).*"
    r"|s_(setvskip|sleep_var|rfe_.*|dcache_.*|atc_probe.*)"
    r"|ds_(?!read|load|.*_rtn_|swizzle|b?permute|append|consume|ordered).*"
)
_WRITES_TWO = (
    r"v_(add|sub|subrev)_co_.*|v_(addc|subb|subbrev)_.*|v_mad(_co)?_[iu]64_.*|v_div_scale_.*|v_swap.*"
)
# gfx8's additions name a carry, and before gfx10 so does v_cmpx a result, where others of that name do not.
_OPERANDS_WITH_EXTRA_RESULT = {r"v_(add|sub|subrev)_u32": 4, r"v_cmpx_.*": 3}
_READS_RESULT = (
    r"[sv]_(dual_|pk_)?f?mac_.*|v_(dual_)?dot\d(c|acc)_.*|v_(fma|mad)_mix(lo|hi)_f16|v_writelane_b32"
    r"|v_cvt_pkaccum_.*|v_smfmac_.*|v_interp_p2_f32|s_(buffer_)?atomic_.*|image_atomic_.*"
    r"|v_permlane.*|buffer_atomic_.*|v_swap.*|s_(addk|mulk|cmovk?|bitset[01])_.*|.*_(load|read)_.*d16.*"
)
_MAY_KEEP_PART_OF_RESULT = r"v_(?!cmp|pk_|cvt_f32_f16).*_(b?f|[iub])16.*|[sv]_movrel.*"
_CROSSES_LANES = r"v_(read|readfirst|write)lane_b32|v_permlane.*|ds_(swizzle|b?permute|gws)_.*|v_(wm|mf)ma_.*"
_READS_LANE_MASK = r"v_cndmask_b\d\d|v_(add|sub|subrev)_co_ci_u32"
_IMPLICIT_READS = {
    r"v_div_fmas_.*|s_cbranch_vccn?z|v_dual_cndmask_b32": VCC,
    r"s_sendmsg.*|s_ttracedata|ds_gws_.*|ds_(append|consume|ordered_count)|.*_addtid.*|v_interp_.*": M0,
    r"s_.*_(save|wr)exec_b\d\d": EXEC,
    # Indexed moves may touch any register.
    r"v_(movrel|swaprel).*": VGPRS | M0,
    r"s_movrel.*": SGPRS | M0,
    r"s_set_gpr_idx_.*": VGPRS | M0,
}
_IMPLICIT_WRITES = {
    r"v_cmpx_.*|s_.*_(save|wr)exec_b\d\d": EXEC,
    r"v_(movreld|movrelsd|swaprel).*": VGPRS,
    r"s_movrel(d|sd).*": SGPRS,
    r"s_set_gpr_idx_.*": VGPRS | M0,
}


@dataclass(frozen=True, slots=True)
class Opcode:
    name: str
    is_valu: bool
    is_transcendental: bool
    is_salu: bool  # Branches and waits too.
    is_smem: bool
    is_lds: bool
    is_vmem: bool  # Global, scratch, buffer, image and flat accesses.
    controls_caches: bool
    is_flat: bool  # It may reach LDS too, and counts on both counters.
    is_load: bool  # LDS reads are not loads here.
    is_atomic: bool
    is_branch: bool
    is_call: bool
    never_falls_through: bool
    needs_decoding: bool  # It ends a block or takes the program counter.
    results: int  # How many leading operands it writes. An atomic writes its first only if it returns.
    operands_with_extra_result: int
    reads_result: bool
    may_keep_part_of_result: bool
    crosses_lanes: bool
    reads_lane_mask: bool  # In its last operand.
    implicit_reads: int
    implicit_writes: int


@cache
def opcode_named(name: str) -> Opcode:
    def matches(pattern: str) -> bool:
        return re.fullmatch(pattern, name) is not None

    def implied(table: dict[str, int]) -> int:
        return next((mask for pattern, mask in table.items() if matches(pattern)), 0)

    is_branch = matches(r"s_branch|s_cbranch_(?!.*(fork|join)).*")
    never_falls_through = matches(r"s_branch|s_setpc_b64|s_endpgm.*|s_code_end|v_illegal|\.long")
    return Opcode(
        name=name,
        is_valu=name.startswith("v_"),
        is_transcendental=matches(_TRANSCENDENTAL),
        is_salu=name.startswith("s_") and not matches(_SMEM),
        is_smem=matches(_SMEM),
        is_lds=name.startswith("ds_"),
        is_vmem=matches(r"(global|flat|scratch|t?buffer|image)_.*") and not matches(_CACHE_CONTROL),
        controls_caches=matches(_CACHE_CONTROL),
        is_flat=name.startswith("flat_"),
        is_load=matches(_LOAD),
        is_atomic="_atomic_" in name,
        is_branch=is_branch,
        is_call=name == "s_swappc_b64",
        never_falls_through=never_falls_through,
        needs_decoding=is_branch
        or never_falls_through
        or matches(r"s_(getpc|call)_b64|s_(subvector|cbranch|rfe)_.*"),
        results=0 if matches(_WRITES_NOTHING) else 2 if matches(_WRITES_TWO) else 1,
        operands_with_extra_result=implied(_OPERANDS_WITH_EXTRA_RESULT),
        reads_result=matches(_READS_RESULT),
        may_keep_part_of_result=matches(_MAY_KEEP_PART_OF_RESULT),
        crosses_lanes=matches(_CROSSES_LANES),
        reads_lane_mask=matches(_READS_LANE_MASK),
        implicit_reads=implied(_IMPLICIT_READS),
        implicit_writes=implied(_IMPLICIT_WRITES),
    )
