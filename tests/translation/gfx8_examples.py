"""Programs for the route from gfx900 to gfx803. One that is named after a rule or a pass depends on it."""

from tests.translation.examples import (
    CALL,
    FORGET,
    NO_REGISTER,
    RETURN,
    WAIT,
    WITHOUT_SCRATCH,
    Example,
    address_of,
    function,
    program,
    route,
)
from tests.translation.harness import Pressure

example, refusal = route("gfx900", "gfx803")
FLUSHING = {"float_denorm_mode_32": 0}
# v1 is a multiple of 16, which the translator cannot know.
UNPROVEN = "v_bfrev_b32 v1, v30; v_bfrev_b32 v1, v1"


def misaligned(body, **options):
    """v1 is 16 times the lane, and in odd lanes one more."""
    odd = "v_bfe_u32 v0, v30, 4, 1; v_or_b32 v1, v1, v0"
    return example(f"{UNPROVEN}; {odd}; {body}", **options)


def in_aperture(aperture, low):
    return f"s_mov_b64 s[16:17], {aperture}; v_mov_b32 v4, {low}; v_mov_b32 v5, s17"


FORGET_APERTURE = f"{WAIT}; s_mov_b32 s17, 0; v_mov_b32 v5, 0"  # That of the stack differs.
FILL_SCRATCH = (
    "; ".join(f"buffer_store_dword v{n}, off, s[0:3], 0 offset:{4 * n}" for n in range(4)) + f"; {WAIT}"
)
# v[4:5] points into LDS, into scratch or into memory, by the lane.
EACH_SPACE = (
    f"{in_aperture('src_shared_base', 'v30')}; s_mov_b64 s[16:17], src_private_base; v_mov_b32 v0, s17;"
    "v_cmp_gt_u32 vcc, 0x200, v30; v_cndmask_b32 v4, 0, v4, vcc; v_cndmask_b32 v5, v0, v5, vcc;"
    "v_cmp_gt_u32 vcc, 0x100, v30; v_cndmask_b32 v4, v4, v28, vcc; v_cndmask_b32 v5, v5, v29, vcc"
)

STACK_POINTER_OF_LLVM_15 = example(
    f"{FILL_SCRATCH}; s_getreg_b32 s20, hwreg(HW_REG_SH_MEM_BASES, 0, 16); v_mov_b32 v8, 4;"
    "s_lshl_b32 s21, s20, 16; s_cselect_b32 s12, 1, 0; v_mov_b32 v9, s21; flat_load_dword v1, v[8:9]"
)

ARITHMETIC = {
    "DISCARD_CARRY": example(
        "v_add_u32 v0, 0x1234, v1; v_sub_u32_e64 v2, s12, v3 clamp; v_subrev_u32 v4, 7, v5"
    ),
    "a sum that must name VCC": example(
        "v_add_u32_sdwa v0, s12, sext(v1) src1_sel:BYTE_1; v_sub_u32_dpp v2, v3, v4 row_shr:1"
    ),
    "a carry in VCC when no SGPR is free": example(
        "s_mov_b64 s[0:1], 1; s_mov_b64 s[2:3], 2; v_add_u32 v0, v0, v1;s_or_b64 vcc, s[0:1], s[2:3]",
        has="v_add_u32_e(32|64) v0, vcc",
        pressure=Pressure.NO_SGPR,
    ),
    "TWO_STEPS": example(
        "v_add3_u32 v0, v1, s12, v0; v_lshl_add_u32 v2, v3, 4, v4; v_xad_u32 v5, v5, v6, v7"
    ),
    "SWAP_BY_XOR": example("v_swap_b32 v0, v1; v_swap_b32 v2, v2"),
    "RESTRICT_SDWA": example(
        "v_and_b32_sdwa v0, s12, v1 src0_sel:WORD_1 src1_sel:BYTE_0;"
        "v_add_f16_sdwa v2, -v3, 2.0 dst_sel:WORD_1;"
        "v_cmp_lt_i32_sdwa s[14:15], sext(v4), v5 src0_sel:BYTE_2;"
        "v_cndmask_b32_sdwa v6, 5, v7, vcc src1_sel:WORD_1;"
        "v_addc_co_u32_sdwa v4, vcc, v4, 3, vcc src0_sel:WORD_1"
    ),
    "a comparison into EXEC with a spill": example(
        "v_cmpx_lt_u32_sdwa vcc, s15, v4 src0_sel:WORD_1 src1_sel:WORD_0", pressure=Pressure.NO_VGPR
    ),
    "FLUSH_EXTREME": example("v_max_f32 v0, v1, v2; v_med3_f32 v3, v4, v5, v6", directives=FLUSHING),
    "note_modes": example("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0; v_min_f32 v0, v1, v2"),
    "denormals need no flush": example("v_max_f32 v0, v1, v2", lacks="v_mul_f32"),
    "REDUCE_ANGLE": example("v_sin_f32 v0, -v1; v_cos_f32 v2, v2; v_cos_f16 v3, v4", has="v_trunc_f32"),
    "UNPACK": example(
        "v_pk_add_f16 v0, v0, v1 op_sel:[1,0] op_sel_hi:[0,0] neg_lo:[0,1];"
        "v_pk_fma_f16 v2, v2, s12, 0.5 op_sel_hi:[1,1,0] neg_hi:[1,0,0] clamp;"
        "v_pk_sub_u16 v3, v4, v3 clamp; v_pk_ashrrev_i16 v5, 3, v6 op_sel_hi:[0,1]; v_pk_add_i16 v7, v7, -2"
    ),
    "signed saturation": example(
        "v_pk_add_i16 v0, v1, v0 clamp; v_sub_i16 v2, s12, v3 op_sel:[1,0,1] clamp;"
        "v_add_i32 v4, v4, v5 clamp; v_sub_i32 v6, s13, v6 clamp"
    ),
    "a median of halves": example("v_med3_i16 v0, v1, v0, 5; v_med3_u16 v2, v3, v4, v5 op_sel:[1,0,1,1]"),
    "an indexed move beside LDS": example(
        "s_mov_b32 s12, 2; s_set_gpr_idx_on s12, gpr_idx(SRC0); v_mov_b32 v0, v1; s_set_gpr_idx_off;"
        "ds_read_b32 v2, v30"
    ),
    "a swizzle that gfx8 lacks": refusal("ds_swizzle_b32 v0, v1 offset:0xc020", "kind of swizzle"),
    "PACK": example("v_pack_b32_f16 v0, -v1, -|v0| op_sel:[1,0,0]; v_pack_b32_f16 v2, s12, 1.0"),
    "KEEP_UPPER_HALF": example(
        "v_fma_f16 v0, v1, -v2, v0 op_sel:[1,0,1,1]; v_min3_f16 v3, v3, v4, v5 op_sel:[0,1,0,0];"
        "v_mad_u16 v6, v7, 3, v6; v_madak_f16 v7, v1, v2, 0x4248"
    ),
    "WIDEN_FACTORS": example("v_mad_i32_i16 v0, v1, s12, v0 op_sel:[1,0,0,0]; v_mad_u32_u16 v2, v3, v4, v5"),
    # The temporary is v0, whose first lane is disabled and still needed.
    "MULTIPLY_IN_ONE_LANE": example(
        "s_and_saveexec_b64 s[18:19], -2; s_mul_hi_u32 s12, s13, s14; v_mov_b32 v0, 0;"
        "s_mov_b64 exec, s[18:19]",
        pressure=Pressure.DEAD,
    ),
    "a scalar product with no lane enabled": example(
        "s_mul_hi_u32 s12, s13, 0xd2511f53; s_mov_b64 s[18:19], exec; s_mov_b64 exec, 0;"
        "s_mul_hi_i32 s14, s14, s15; s_mov_b64 exec, s[18:19]"
    ),
    "SHIFT_THEN_ADD": example(
        "s_lshl4_add_u32 s14, s14, 0x12345; s_cselect_b32 s15, 1, 0; s_lshl1_add_u32 s12, s13, s12"
    ),
    "PACK_SCALARS": example("s_pack_ll_b32_b16 s12, s13, s12; s_pack_hh_b32_b16 s14, s15, 0x12345678"),
}

MEMORY = {
    "GLOBAL_TO_FLAT": example(
        "global_load_dword v1, v30, s[92:93] offset:-200; global_load_dwordx2 v[2:3], v[28:29], off offset:8;"
        "global_atomic_add v4, v30, v5, s[92:93] glc; flat_store_short_d16_hi v[28:29], v6 offset:6;"
        "global_load_sbyte_d16_hi v7, v30, s[92:93] offset:1"
    ),
    "an address without a free VGPR": example(
        "global_store_dword v[28:29], v1, off offset:4; global_load_dwordx2 v[2:3], v30, s[92:93] offset:8",
        pressure=Pressure.NO_VGPR,
    ),
    "flat-write-vgpr-out-of-order": example(
        "global_load_dword v1, v[28:29], off; global_load_dword v1, v[28:29], off",
        has=r"flat_load_dword v1, v\[28:29\]; s_waitcnt vmcnt\(0\); flat_load",
    ),
    "SCRATCH_TO_BUFFER": example(
        f"{FILL_SCRATCH}; s_mov_b32 s12, 4; scratch_store_dword off, v5, s12 offset:4;"
        "scratch_load_dword v1, off, s12; buffer_load_dword v2, off, s[0:3], 0 offset:8"
    ),
    "a scratch address in a VGPR": refusal("scratch_load_dword v1, v2, off", "only through buffers"),
    **{
        f"a spill on the way from gfx906, {name}": Example(
            program(
                "v_dot4_i32_i8 v0, v1, v2, v0 clamp; v_fmac_f32 v3, 0x40490fdb, v4",
                source="gfx906",
                **options,
            ),
            target="gfx803",
        )
        for name, options in {
            "with no scratch": {"pressure": Pressure.NO_VGPR, "directives": WITHOUT_SCRATCH},
            "with no register": {"pressure": NO_REGISTER},
        }.items()
    },
    "BOUND_LDS": example("s_mov_b32 m0, 4; ds_read_b32 v1, v30; s_mov_b32 s12, m0"),
    "LDS where nothing else uses M0": example(
        "ds_write_b16_d16_hi v30, v1; ds_read_u16_d16 v2, v30", lacks=r"s_mov_b32 s\d+, m0"
    ),
    "FOLD_SCRATCH_OFFSET": example(
        "buffer_store_dword v1, off, s[0:3], 0 offset:8; v_mov_b32 v5, -4;"
        "buffer_load_dword v2, v5, s[0:3], 0 offen offset:12"
    ),
    "ADD_SCALAR_OFFSET": example(
        "s_load_dword s12, s[92:93], -8; s_mov_b32 s14, 4; s_load_dword s13, s[92:93], s14 offset:16"
    ),
    "SHORTEN_COUNT": example("s_waitcnt vmcnt(20)", has=r"vmcnt\(14\)"),
    "READ_APERTURE": example(f"{in_aperture('src_shared_base', 'v30')}; flat_load_dword v1, v[4:5] offset:4"),
    "LOAD_APERTURE_FIELD": example("s_getreg_b32 s12, hwreg(HW_REG_SH_MEM_BASES, 16, 16)"),
    "LOAD_PRIVATE_BASE": STACK_POINTER_OF_LLVM_15,
    "note_private_bases": STACK_POINTER_OF_LLVM_15,
    "another use of the stack's aperture": refusal(
        "s_getreg_b32 s12, hwreg(HW_REG_SH_MEM_BASES, 0, 16); s_lshl_b32 s13, s12, 16",
        "tell the stack from LDS",
    ),
    "a scalar offset in VCC": example(
        f"{FILL_SCRATCH}; v_and_b32 v5, 3, v5; s_movk_i32 vcc_lo, 0x100;"
        f"buffer_load_dword v1, v5, s[0:3], vcc_lo offen"
    ),
    "drop_flat_scratch_setup": example(
        f"buffer_store_dword v1, off, s[0:3], 0 offset:8; {WAIT}; {in_aperture('src_private_base', 8)};"
        f"flat_load_dword v2, v[4:5]; {FORGET_APERTURE}"
    ),
    "an aperture in a callee": example(
        f"{address_of('callee')}; {CALL}; {FORGET}",
        after=function(
            "callee", f"s_mov_b64 s[12:13], src_shared_base; ds_read_b32 v1, v30; {WAIT}; {RETURN}"
        ),
    ),
    "no room for the queue's address": example("s_mov_b64 s[12:13], src_shared_base", pressure=NO_REGISTER),
    **{
        f"a spill on gfx8 with {name}": example(
            "global_store_dword v30, v1, s[92:93] offset:4; v_add3_u32 v2, v3, v4, v2",
            has="buffer_store",
            pressure=pressure,
            directives=directives,
        )
        for name, pressure, directives in [
            ("no scratch", Pressure.NO_VGPR, WITHOUT_SCRATCH),
            ("no register", NO_REGISTER, {}),
            ("no register and a large stack", NO_REGISTER, {"private_segment_fixed_size": 8192}),
        ]
    },
    "PASS_QUEUE_TO_TRAP": example(
        "s_cbranch_execnz 1f; s_trap 2; 1:",
        has=r"s_waitcnt lgkmcnt\(0\); s_mov_b64 s\[0:1\], s\[22:23\]; s_trap 2",
    ),
    "another buffer on gfx8": refusal("buffer_load_dword v1, off, s[12:15], 0", "not a scratch access"),
    "note_misalignment": misaligned(
        "ds_read_b64 v[0:1], v1 offset:2; ds_read_i16 v2, v30 offset:1", warns="alignment-guard"
    ),
    "misaligned stores to LDS": misaligned(
        "ds_write_b96 v1, v[1:3]; ds_write_b16_d16_hi v1, v4 offset:12; ds_write2_b32 v1, v5, v5 offset0:2"
    ),
    "two misaligned elements": misaligned(
        "v_and_b32 v1, 0x7f, v1; ds_read2st64_b64 v[0:3], v1 offset0:1; ds_read_u16_d16_hi v4, v30 offset:3",
        pressure=NO_REGISTER,
    ),
    "misaligned scratch": misaligned(
        f"{FILL_SCRATCH}; buffer_store_dword v2, v0, s[0:3], 0 offen offset:2;"
        "buffer_load_sshort v3, v0, s[0:3], 0 offen offset:2; buffer_load_dword v4, off, s[0:3], 0 offset:3"
    ),
    "a misaligned flat address in LDS": misaligned(
        f"{in_aperture('src_shared_base', 'v1')}; flat_store_short v[4:5], v3 offset:12;"
        "flat_load_dwordx2 v[4:5], v[4:5] offset:2"
    ),
    "note_stack_pointers": example(
        f"{FILL_SCRATCH}; {EACH_SPACE}; flat_store_dwordx2 v[4:5], v[6:7] offset:4; {WAIT};"
        f"flat_load_dwordx4 v[2:5], v[4:5]; {WAIT}; v_mov_b32 v0, v5; {FORGET_APERTURE}"
    ),
    "a wide flat access with no free register": example(
        f"{FILL_SCRATCH}; {EACH_SPACE}; flat_load_dwordx3 v[0:2], v[4:5] offset:2; {FORGET_APERTURE}",
        pressure=NO_REGISTER,
    ),
    "a misaligned flat address in memory": example("flat_load_dword v2, v[28:29] offset:2"),
    "three words that are only word-aligned": example(
        f"{UNPROVEN}; ds_write_b96 v1, v[4:6] offset:4; v_add_u32 v1, 4, v1; ds_read_b96 v[0:2], v1",
        lacks="b96",
    ),
}

EXAMPLES = ARITHMETIC | MEMORY
