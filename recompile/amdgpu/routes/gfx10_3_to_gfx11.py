"""From RDNA2 to RDNA3, which has new encodings and names, no SDWA, and scratch without a buffer."""

from __future__ import annotations

import re
from functools import cache

from fatpack.recompile.amdgpu.isa.generations import RDNA2, RDNA3, RDNA3_5
from fatpack.recompile.amdgpu.isa.instruction import UnsupportedError
from fatpack.recompile.amdgpu.passes import buffers, invalidation
from fatpack.recompile.amdgpu.passes.translation import Translation
from fatpack.recompile.amdgpu.rules import (
    cache_policy,
    dot_forms,
    dots,
    grid_barrier,
    halves,
    lds,
    scratch,
    sdwa,
    state,
)
from fatpack.recompile.amdgpu.rules.rule import Refusal

# Opcodes that mean the same on gfx11 under the same name, or that a rule takes care of.
_SAME_NAME = r"""
    s_(abs|absdiff|add|addk|mulk?|movk|cmovk|sub|mul_hi|min|max)_i32
  | s_(add|addc|sub|subb|mul_hi|min|max)_u32
  | s_(and|or|xor|nand|nor|xnor)(_saveexec)?_b(32|64) | s_lshl[1-4]_add_u32 | s_pack_(ll|lh|hh)_b32_b16
  | s_(mov|cmov|cselect|not|brev|bfm|lshl|lshr|wqm|quadmask|bitset[01]|bitcmp[01]|movrel[sd])_b(32|64)
  | s_ashr_i(32|64) | s_bfe_[iu](32|64) | s_bcnt[01]_i32_b(32|64) | s_sext_i32_i(8|16)
  | s_bitreplicate_b64_b32 | s_cmpk?_(eq|lg|gt|ge|lt|le)_[iu](32|64)
  | s_(getpc|setpc|swappc)_b64 | s_branch | s_cbranch_(scc[01]|vccn?z|execn?z) | s_endpgm | s_trap
  | s_waitcnt(_vscnt|_vmcnt|_expcnt|_lgkmcnt|_depctr)? | s_barrier | s_nop | s_sleep | s_wakeup | s_setprio
  | s_sethalt | s_clause | s_inst_prefetch | s_(icache|dcache|gl1)_inv | buffer_gl[01]_inv
  | s_(denorm|round)_mode | s_getreg_b32 | s_setreg(_imm32)?_b32 | s_sendmsg | s_memrealtime

  | v_nop | v_(mov|not|bfrev|and|or|xor|xnor|or3|xor3|and_or|lshl_or|bfi|bfm|perm|cndmask|swap)_b32
  | v_align(bit|byte)_b32 | v_(lshl|lshr)rev_b(16|32|64) | v_ashrrev_i(16|32|64) | v_bfe_[iu]32
  | v_(read|readfirst|write)lane_b32 | v_permlanex?16_b32 | v_movrel(s|d|sd)_b32
  | v_(add|sub|subrev)_(nc|co|co_ci)_[iu](16|32) | v_(add3|add_lshl|lshl_add|xad)_u32
  | v_(bcnt|mbcnt_lo|mbcnt_hi)_u32_b32 | v_mul_(lo|hi)_[iu](16|32) | v_mul(_hi)?_(i32_i24|u32_u24)
  | v_mad_([iu]16|i32_i(16|24)|u32_u(16|24)|i64_i32|u64_u32) | v_(min|max|min3|max3|med3)_[fiu](16|32|64)
  | v_(add|sub|subrev|mul|fma|fmac|fmaak|fmamk|ldexp|div_(scale|fmas|fixup)|trig_preop)_f(16|32|64)
  | v_(ceil|floor|trunc|rndne|fract|frexp_mant|exp|log|rcp|rcp_iflag|rsq|sqrt|sin|cos)_f(16|32|64)
  | v_frexp_exp_i(16|32)_f(16|32|64) | v_fma_mix(_f32|lo_f16|hi_f16)
  | v_pack_b32_f16 | v_cube(id|ma|sc|tc)_f32
  | v_cvt_(norm_)?[fiu](16|32|64)_([fiu](16|32|64)|ubyte[0-3]) | v_cvt_off_f32_i4
  | v_cvt_pk_(i16_i32|u16_u32|u8_f32) | v_lerp_u8 | v_(m?sad|sad_hi)_u(8|16|32) | v_m?qsad_(pk_u16|u32)_u8
  | v_cmpx?_(f|t|n?(eq|lt|le|gt|ge|lg)|ne|o|u|class)_[fiu](16|32|64)
  | v_pk_(add|sub|mul|mul_lo|fma|fmac|mad|min|max|(lshl|lshr|ashr)rev)_[fiub]16
  | v_dot2_(f32_f16|i32_i16|u32_u16) | v_dot4_u32_u8 | v_dot8_u32_u4

  | ds_(add|sub|rsub|inc|dec|min|max|and|or|xor|mskor|wrap)(_rtn)?_[fiub](32|64)
  | ds_(swizzle|permute|bpermute)_b32 | ds_gws_barrier | ds_append | ds_consume
"""
_SIZES = {
    "ubyte": "u8",
    "sbyte": "i8",
    "ushort": "u16",
    "sshort": "i16",
    "byte": "b8",
    "short": "b16",
    "dword": "b32",
    **{f"dwordx{count}": f"b{32 * count}" for count in (2, 3, 4, 8, 16)},
}
_ATOMICS = {
    **{name: f"{name}_b" for name in ("swap", "cmpswap", "and", "or", "xor")},
    **{name: f"{name}_u" for name in ("add", "sub", "inc", "dec", "csub")},
    **{f"s{name}": f"{name}_i" for name in ("min", "max")},
    **{f"u{name}": f"{name}_u" for name in ("min", "max")},
    **{f"f{name}": f"{name}_f" for name in ("min", "max", "cmpswap")},
}
_ACCESS = re.compile(
    r"((?:global|flat|scratch|s|buffer(?!.*dwordx))_(?:load|store))_([a-z0-9]+)(_d16|_d16_hi)?"
)
_ATOMIC = re.compile(r"((?:global|flat)_atomic)_(?!f.*_x2)([a-z]+)(_x2)?")
_NEW_NAMES = {
    r"s_(and|or)n1_(.*)": r"s_\1_not0_\2",
    r"s_(and|or)n2_(.*)": r"s_\1_not1_\2",
    r"s_ff1_(i32_b\d\d)": r"s_ctz_\1",
    r"s_flbit_i32_b(\d\d)": r"s_clz_i32_u\1",
    r"s_flbit_(i32|i32_i64)": r"s_cls_\1",
    r"v_ffbh_u32": "v_clz_i32_u32",
    r"v_ffbh_i32": "v_cls_i32",
    r"v_ffbl_b32": "v_ctz_i32_b32",
    r"v_cvt_flr_i32_f32": "v_cvt_floor_i32_f32",
    r"v_cvt_rpi_i32_f32": "v_cvt_nearest_i32_f32",
    r"v_cvt_pk(rtz|norm)_(.*)": r"v_cvt_pk_\1_\2",
    r"v_(mul|fma|fmac)_legacy_f32": r"v_\1_dx9_zero_f32",
    r"(v_cmpx?)_tru_(.*)": r"\1_t_\2",
    r"v_dot2c_f32_f16": "v_dot2acc_f32_f16",
    r"v_dot4c?_i32_i8": "v_dot4_i32_iu8",
    r"v_dot8_i32_i4": "v_dot8_i32_iu4",
    **{
        rf"ds_{old}{old_addressing}_((?:rtn_)?[biu]\d+.*)": rf"ds_{new}{new_addressing}_\1"
        for old, new in (("read", "load"), ("write", "store"), ("wrxchg", "storexchg"))
        for old_addressing, new_addressing in (("", ""), ("2", "_2addr"), ("2st64", "_2addr_stride64"))
    },
    r"ds_cmpst_(.*)": r"ds_cmpstore_\1",
}


@cache
def _rename(opcode: str) -> str:
    """Raises `UnsupportedError` for any opcode that is not listed."""
    if re.fullmatch(_SAME_NAME, opcode, re.VERBOSE):
        return opcode
    if (match := _ACCESS.fullmatch(opcode)) and match[2] in _SIZES:
        return f"{match[1]}{match[3] or ''}_{_SIZES[match[2]]}"
    if (match := _ATOMIC.fullmatch(opcode)) and match[2] in _ATOMICS:
        return f"{match[1]}_{_ATOMICS[match[2]]}{64 if match[3] else 32}"
    for pattern, new_name in _NEW_NAMES.items():
        if match := re.fullmatch(pattern, opcode):
            return match.expand(new_name)
    raise UnsupportedError("there is no rule for this instruction")


TRANSLATION = Translation(
    sources=(RDNA2,),
    destinations=(RDNA3, RDNA3_5),
    rules=(
        sdwa.expand_sdwa,
        cache_policy.convert_cache_policy,
        scratch.buffer_to_scratch,
        lds.swap_compare_and_data,
        grid_barrier.barrier_in_memory,
        halves.widen_16_bit_encoding,
        dot_forms.signed_dot,
        dot_forms.float_dot,
        dots.split_dot,
        state.drop_flat_scratch_register,
        state.read_real_time,
        state.drop_prefetch_hint,
    ),
    refusals=(
        Refusal(
            r"image_.*|tbuffer_.*|s_buffer_.*|buffer_(atomic_.*|.*_format_.*|.*dwordx\d)",
            "resource descriptors differ on {}",
        ),
        Refusal(r".*_atomic_f.*_x2", "{} has no 64-bit float atomics"),
        Refusal(r"s_memtime", "{} has no 64-bit counter of core clock cycles"),
        grid_barrier.WAVE_SYNC_UNIT,
        lds.GLOBAL_SHARE,
        lds.LOADS_INTO_LDS,
        dot_forms.INLINE_PAIRS,
        dot_forms.DOT_MODIFIERS,
        state.messages_other_than("INTERRUPT"),
    ),
    rename=_rename,
    hardware_bits={"MODE": 24, "TRAPSTS": 9, "SH_MEM_BASES": 32, "SHADER_CYCLES": 32},
    before_rules=(buffers.check_scratch_use,),
    after_rules=(invalidation.order_cache_invalidations,),
)
