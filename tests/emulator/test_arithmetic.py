"""Known answers for single instructions, their modifiers, and the float modes."""

from fractions import Fraction

import numpy as np
import pytest

from fatpack.emulator.pseudocode import floats
from fatpack.emulator.pseudocode.floats import Mode, Rounding
from tests.emulator.harness import GFX10, GFX11, TARGETS, bits, execute

OLD = 0xAAAA_BBBB
NAN, SIGNALLING_NAN = 0x7FC0_0001, 0x7F80_0002


def f(value):
    return int(bits(value))


def h(low, high=0):
    return int(bits(high, np.float16)) << 16 | int(bits(low, np.float16))


def sdwa(destination, unused, *sources):
    selections = " ".join(f"src{index}_sel:{selection}" for index, selection in enumerate(sources))
    return f"dst_sel:{destination} dst_unused:UNUSED_{unused} {selections}"


# The instructions, then v1, v2, ..., then v0 afterwards. v0 starts as OLD.
SHARED = [
    ("v_add_nc_u32 v0, v1, v2", 0xFFFF_FFFF, 2, 1),
    ("v_add_nc_u32_e64 v0, v1, v2 clamp", 0xFFFF_FFFF, 2, 0xFFFF_FFFF),
    ("v_sub_nc_u32_e64 v0, v1, v2 clamp", 1, 2, 0),
    ("v_sub_nc_i32 v0, v1, v2 clamp", 0x8000_0000, 1, 0x8000_0000),
    ("v_mul_u32_u24_e64 v0, v1, v2 clamp", 0xFFFF_FFFF, 0x1000, 0xFFFF_FFFF),
    ("v_pk_add_u16 v0, v1, v2 clamp", 0xFFFF_0001, 0x0001_0001, 0xFFFF_0002),
    ("v_pk_sub_i16 v0, v1, v2 op_sel:[1,0] op_sel_hi:[0,1]", 0x0005_0009, 0x0002_0001, 0x0007_0004),
    ("v_pk_add_f16 v0, v1, 1.0", h(1, 2), h(2, 2)),
    ("v_pk_mul_f16 v0, v1, v2 neg_hi:[1,0]", h(1, 2), h(3, 4), h(3, -8)),
    ("v_pk_fma_f16 v0, v1, v1, v1 clamp", h(0.5, 2), h(0.75, 1)),
    ("v_mul_hi_i32 v0, v1, v2", -3, 0x7FFF_FFFF, 0xFFFF_FFFE),
    ("v_mul_i32_i24 v0, v1, v2", 0x00FF_FFFF, 5, 0xFFFF_FFFB),
    ("v_mad_u32_u24 v0, v1, v2, 1", 0xFF00_0002, 0x0100_0003, 7),
    ("v_bfe_i32 v0, v1, 4, 4", 0x90, 0xFFFF_FFF9),
    ("v_bfe_i32 v0, v1, 4, 0", 0xFF, 0),
    ("v_alignbit_b32 v0, v1, v2, 8", 0x11, 0x2233_4455, 0x1122_3344),
    ("v_perm_b32 v0, v1, v2, 0x0d0b0c05", 0x8000_7700, 0, 0xFFFF_0077),
    ("v_bfrev_b32 v0, v1", 0x13, 0xC800_0000),
    ("v_ffbh_u32 v0, v1", 0x100, 23),
    ("v_ffbl_b32 v0, v1", 0, 0xFFFF_FFFF),
    ("v_bcnt_u32_b32 v0, v1, 3", 0xF0F, 11),
    ("v_sad_u8 v0, v1, v2, 1", 0x0A01, 0x0105, 14),
    ("v_lerp_u8 v0, v1, v2, 1", 0xFF00_0001, 0xFF00_0002, 0xFF00_0002),
    ("v_med3_i32 v0, v1, v2, 5", -7, 9, 5),
    ("v_swap_b32 v1, v0; v_sub_nc_u32 v0, v1, v0", 1, OLD - 1),
    ("v_mad_u64_u32 v[4:5], s4, v1, v1, v[2:3]; v_cndmask_b32 v0, 0, v4, s4", 2, -1, -1, 3),
    ("v_mad_i64_i32 v[4:5], null, v1, v2, 0; v_mov_b32 v0, v5", -2, 3, 0xFFFF_FFFF),
    ("v_add_co_u32 v0, vcc_lo, v1, v1; v_add_co_ci_u32 v0, vcc_lo, 4, v0, vcc_lo", 0x8000_0001, 7),
    ("v_dot4_u32_u8 v0, v1, v2, 1", 0xFF02, 0x0203, 517),
    ("v_dot2_f32_f16 v0, v1, v2, 1.0 clamp", h(2, 3), h(4, 5), f(24)),
    # A 16-bit result leaves the other half alone.
    ("v_add_f16 v0, v1, v2", h(1, 7), h(2, 7), 0xAAAA_0000 | h(3)),
    ("v_lshlrev_b16 v0, 4, v1", 0x1234_5678, 0xAAAA_6780),
    ("v_cvt_f16_f32 v0, v1", f(1), 0xAAAA_3C00),
    ("v_mad_u16 v0, v1, v2, 1 op_sel:[1,0,0,1]", 0x0003_0009, 0x0009_0002, 0x0007_BBBB),
    ("v_fma_mix_f32 v0, -v1, |v2|, v2 op_sel:[1,0,0] op_sel_hi:[1,0,0]", h(9, 2), f(-3), f(-9)),
    ("v_fma_mixlo_f16 v0, v1, v1, 0", f(3), 0xAAAA_0000 | h(9)),
    ("v_fma_mixhi_f16 v0, v1, v1, 0", f(3), h(0, 9) | 0xBBBB),
    ("v_fma_f32 v0, v1, v1, v2", f(1 + 2**-12), f(-1), f(2**-11 + 2**-24)),
    ("v_fmamk_f32 v0, v1, 0x41200000, v2", f(2), f(3), f(23)),
    ("v_add_f32_e64 v0, -|v1|, v2 clamp", f(-2), f(1), 0),
    ("v_add_f32 v0, v1, v2", SIGNALLING_NAN, NAN, 0x7FC0_0002),
    ("v_max_f32 v0, v1, v2", NAN, f(-1), f(-1)),
    ("v_min_f32 v0, v1, v2", 0, f(-0.0), f(-0.0)),
    ("s_mov_b32 vcc_lo, -1; v_cndmask_b32_e64 v0, v1, -v2, vcc_lo", 0, f(2), f(-2)),
    ("v_cmp_class_f32 vcc_lo, v1, v2; v_cndmask_b32 v0, 0, v2, vcc_lo", SIGNALLING_NAN, 1, 1),
    ("v_cmp_lg_f32 vcc_lo, v1, v2; v_mov_b32 v0, vcc_lo", NAN, 0, 0),
    ("v_rndne_f32 v0, v1", f(0.49999997), 0),
    ("v_rndne_f32 v0, v1", f(-0.5), f(-0.0)),
    ("v_fract_f32 v0, v1", f(-1e-20), 0x3F7F_FFFF),
    ("v_ldexp_f32 v0, v1, v2", 1, 200, f(2.0**51)),
    ("v_frexp_exp_i32_f32 v0, v1", 1, -148),
    ("v_frexp_exp_i32_f32 v0, v1", 0, 0),
    ("v_sin_f32 v0, v1", f(100.25), f(1)),
    ("v_cos_f32 v0, v1", f(0.5), f(-1)),
    ("v_rcp_f32 v0, v1", 0x007F_FFFF, f(np.inf)),
    ("v_cvt_i32_f32 v0, v1", f(3e9), 0x7FFF_FFFF),
    ("v_cvt_u32_f32 v0, v1", NAN, 0),
    ("v_cvt_pkrtz_f16_f32 v0, v1, v2", f(1.9999), f(-1e9), 0xFBFF_3FFF),
    ("v_cvt_pk_i16_i32 v0, v1, v2", 70000, -70000, 0x8000_7FFF),
    ("v_cvt_off_f32_i4 v0, v1", 9, f(-0.4375)),
    ("v_add_f64 v[4:5], 0x40590000, 1.0; v_cvt_f32_f64 v0, v[4:5]", f(101)),
    (
        "v_trig_preop_f64 v[4:5], 1.0, 0; v_mov_b32 v0, v4",
        0x6DC9_C882,
    ),  # 2/pi is 0x3FE45F306DC9C883, rounded.
    ("s_round_mode 1; v_add_f32 v0, 1.0, v1", f(1e-20), f(1) + 1),
    ("s_round_mode 2; v_sub_f32 v0, v1, v1", f(1), f(-0.0)),
    ("s_round_mode 3; v_mul_f32 v0, v1, v1", f(1e30), 0x7F7F_FFFF),
    ("s_round_mode 3; v_cvt_f32_u32 v0, v1", 0xFFFF_FFFF, f(2**32) - 1),
    ("v_mul_f32 v0, 2.0, v1", 0x0040_0000, 0x0080_0000),
    ("s_denorm_mode 2; v_mul_f32 v0, 2.0, v1", 0x0040_0000, 0),
    ("s_denorm_mode 1; v_mul_f32 v0, -0.5, v1", 0x0080_0000, f(-0.0)),
    ("s_denorm_mode 3; v_pk_add_f16 v0, v1, v1", 0x0001_3C00, 0x4000),
    ("v_mul_f32_e64 v0, v1, v1 mul:2", f(3), f(9)),
    ("s_setreg_imm32_b32 hwreg(HW_REG_MODE), 0; v_mul_f32_e64 v0, v1, v1 div:2", f(3), f(4.5)),
    ("s_round_mode 6; s_getreg_b32 s4, hwreg(HW_REG_MODE, 1, 9); v_mov_b32 v0, s4", 0x1FB),
    ("s_getreg_b32 s4, hwreg(HW_REG_SH_MEM_BASES, 16, 16); s_lshl_b32 s4, s4, 16; v_mov_b32 v0, s4", 1 << 16),
    ("s_mov_b64 s[4:5], src_shared_base; v_mov_b32 v0, s5", 1 << 16),
    ("s_add_u32 s4, -1, 2; s_addc_u32 s4, s4, 5; v_mov_b32 v0, s4", 7),
    ("s_bfe_i64 s[4:5], -16, 0x200000; v_mov_b32 v0, s5", 0xFFFF_FFFF),
    ("s_mov_b64 s[4:5], 0x80000000; v_mov_b32 v0, s5", 0),
    ("s_movk_i32 s4, 0x8000; s_cmpk_lt_i32 s4, 0; s_cselect_b32 s5, s4, 0; v_mov_b32 v0, s5", 0xFFFF_8000),
    ("s_mov_b32 s4, 5; s_cmp_eq_u32 0, 1; s_cmov_b32 s4, 6; s_bitset1_b32 s4, 4; v_mov_b32 v0, s4", 21),
    ("s_flbit_i32 s4, -256; v_mov_b32 v0, s4", 24),
    ("s_mov_b32 m0, 1; v_movrels_b32 v0, v1", 5, 6, 6),
    ("s_mov_b32 m0, 2; v_movreld_b32 v1, 9; v_mov_b32 v0, v3", 9),
    ("s_mov_b32 m0, 2; s_mov_b64 s[6:7], -3; s_movrels_b64 s[8:9], s[4:5]; v_mov_b32 v0, s8", -3),
]
ONLY_GFX10 = [
    (f"v_mov_b32_sdwa v0, v1 {sdwa('BYTE_1', 'PAD', 'BYTE_2')}", 0x1185_3344, 0x0000_8500),
    (f"v_mov_b32_sdwa v0, v1 {sdwa('BYTE_1', 'SEXT', 'BYTE_2')}", 0x1185_3344, 0xFFFF_8500),
    (f"v_mov_b32_sdwa v0, v1 {sdwa('BYTE_2', 'PRESERVE', 'BYTE_3')}", 0x1185_3344, 0xAA11_BBBB),
    (
        f"v_add_nc_u32_sdwa v0, sext(v1), v2 {sdwa('DWORD', 'PAD', 'WORD_1', 'BYTE_0')}",
        0xFFFE_0000,
        0x1F0,
        0xEE,
    ),
    (f"v_sub_nc_u32_sdwa v0, v1, v2 clamp {sdwa('WORD_1', 'PAD', 'BYTE_1')}", 0x100, 2, 0),
    (f"v_add_f16_sdwa v0, -v1, |v2| {sdwa('WORD_1', 'PAD', 'WORD_1')}", h(9, 1), h(-4), h(0, 3)),
    (f"v_add_f16_sdwa v0, v1, 1.0 {sdwa('WORD_0', 'PAD')}", h(1), h(2)),
    ("v_cmp_lt_i32_sdwa s4, sext(v1), v2 src0_sel:BYTE_1 src1_sel:WORD_1; v_mov_b32 v0, s4", 0x8000, 0, -1),
    ("v_cmpx_eq_u32_sdwa v1, v2 src0_sel:BYTE_1 src1_sel:DWORD; v_mov_b32 v0, 1", 0x8005, 5, OLD),
    ("v_dot2_i32_i16 v0, v1, v2, 1", 0xFFFF_0002, 0x0003_0004, 6),
    ("v_dot2_u32_u16 v0, v1, v1, v1 clamp", 0xFFFF_FFFF, 0xFFFF_FFFF),
    ("v_dot4_i32_i8 v0, v1, v2, 1", 0xFF02, 0x0203, 5),
    ("v_dot4c_i32_i8 v0, v1, v2", 0xFF02, 0x0203, OLD + 4),
    ("v_dot8_i32_i4 v0, v1, v2, 0", 0xF000_0002, 0x3000_0007, 11),
    ("v_sat_pk_u8_i16 v0, v1", 0x0100_FFFF, 0xFF00),
]
ONLY_GFX11 = [
    ("v_sat_pk_u8_i16 v0, v1", 0x0100_FFFF, 0xAAAA_FF00),
    ("v_add_f16 v0.h, v1.l, v2.h", h(1, 7), h(7, 2), h(0, 3) | 0xBBBB),
    ("v_add_f16_e64 v0.l, -v1.h, v2.l", h(7, 1), h(3, 7), 0xAAAA_0000 | h(2)),
    ("v_swap_b16 v0.l, v0.h", 0xBBBB_AAAA),
    ("v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0; v_sub_nc_u32 v0, v1, v0", 1, OLD - 1),
    ("s_mov_b32 vcc_lo, -1; v_dual_cndmask_b32 v0, v1, v2 :: v_dual_fmaak_f32 v3, v2, v1, 1.0", 4, 5, 5),
    ("v_dot4_i32_iu8 v0, v1, v2, 1 neg_lo:[1,0,0]", 0xFF02, 0xFF03, -248),
    ("v_dot8_i32_iu4 v0, v1, v2, 0 neg_lo:[1,1,0]", 0xF000_0002, 0x3000_0007, 11),
    ("v_dot2_f32_bf16 v0, v1, v1, 1.0", f(2) | f(3) >> 16, f(14)),
]
CASES = [(target, case) for target in TARGETS for case in SHARED]
CASES += [(GFX10, case) for case in ONLY_GFX10] + [(GFX11, case) for case in ONLY_GFX11]


@pytest.mark.quick_share(63)
@pytest.mark.parametrize(
    ("target", "case"), CASES, ids=lambda each: each if isinstance(each, str) else each[0]
)
def test_known_answer(target, case):
    body, *inputs, expected = case
    assert set(execute(target, body, OLD, *inputs)[0].tolist()) == {expected % (1 << 32)}


def test_sdwa_leaves_the_half_above_a_16_bit_result_undefined():
    (result, *_) = execute(GFX10, f"v_add_f16_sdwa v0, v1, v1 {sdwa('DWORD', 'PAD')}", OLD, h(1))
    assert set(result & 0xFFFF) == {h(2)}
    assert len(set(result >> 16)) > 16


@pytest.mark.parametrize("width", [16, 32, 64])
def test_fma_rounds_once(width):
    dtype, random = floats.FLOAT[width], np.random.default_rng(width)
    digits = np.finfo(dtype).nmant + 1
    # Products that lie exactly between two floats, and addends that only just break the tie.
    a, b = (
        dtype(random.integers(1 << half - 1, 1 << half, 500) | 1)
        for half in (digits // 2 + 1, (digits + 1) // 2)
    )
    c = dtype(
        random.choice([-1, 1], 500) * 2.0 ** -random.integers(min(digits * 2, 24 * (width // 16)), size=500)
    )
    exact = [
        Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z)) for x, y, z in zip(a, b, c, strict=True)
    ]
    expected = np.array([floats.round_exact(value, a.dtype, Rounding.NEAREST) for value in exact])
    assert (floats.fma(Mode.of(0), a, b, c) == expected).all()
    assert (a * b + c != expected).any()


@pytest.mark.parametrize("lanes", [32, 64])
def test_matrix_product(lanes):
    random = np.random.default_rng(0)
    a, b = random.integers(-8, 8, (2, 16, 16))

    def words(rows):
        return ((rows & 15).reshape(16, 2, 8) << 4 * np.arange(8)).sum(axis=2).T

    count = 256 // lanes
    product = f"v_wmma_i32_16x16x16_iu4 v[8:{7 + count}], v[0:1], v[2:3], 1 neg_lo:[1,1,0]"
    copies = ";".join(f"v_mov_b32 v{n}, v{8 + n}" for n in range(count))
    result = execute(GFX11, f"{product};{copies}", *words(a), *words(b.T), lanes=lanes)
    assert (result[:count].view(np.int32).reshape(16, 16) == a @ b + 1).all()
