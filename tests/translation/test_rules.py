"""Each rewrite rule, on drawn operands, under each shortage of registers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.translation.harness import Pressure, Program, assert_same

FEW = st.sampled_from(["v0", "v1", "v2"])  # So that operands often coincide.
SOURCE = FEW | st.sampled_from(["s12", "5", "-3"])
PART = st.sampled_from(["DWORD", "WORD_0", "WORD_1", "BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3"])
FILL = st.sampled_from(["UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"])
BIT = st.sampled_from("01")
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0); s_waitcnt_vscnt null, 0"


def choice(words):
    return st.sampled_from(words.split())


def optional(text):
    return st.sampled_from(["", text])


def mask(lanes):
    return st.sampled_from(["vcc_lo", "s14"] if lanes == 32 else ["vcc", "s[14:15]"])


def decorated(opcode, source):
    """The modifiers that the opcode's source type takes."""
    is_float = opcode.rpartition("_")[2].startswith("f")
    forms = st.sampled_from(["{}", "neg({})", "|{}|", "-|{}|"] if is_float else ["{}", "sext({})"])
    return st.builds(str.format, forms, FEW if is_float else source)


@st.composite
def sdwa_arithmetic(draw, lanes):
    unary = "v_mov_b32 v_not_b32 v_cvt_f32_f16 v_cvt_f16_f32 v_cvt_f32_u32 v_cvt_f16_u16 v_rcp_f32 v_rcp_f16"
    binary = "v_or_b32 v_sub_nc_u32 v_lshlrev_b32 v_mul_i32_i24 v_max_i32 v_mul_f32 v_add_f16 v_cndmask_b32"
    opcode = draw(choice(f"{unary} {binary} v_add_co_ci_u32"))
    vcc = "vcc_lo" if lanes == 32 else "vcc"
    count = 1 if opcode in unary.split() else 2
    sources = [
        draw(FEW if "cndmask" in opcode else decorated(opcode, SOURCE if n else FEW)) for n in range(count)
    ]
    operands = [
        draw(FEW),
        *[vcc] * ("_co_" in opcode),
        *sources,
        *[vcc] * ("_ci_" in opcode or "cnd" in opcode),
    ]
    is_half = opcode.split("_")[2 if "cvt" in opcode else -1] == "f16"
    part = draw(PART.filter(lambda part: part != "DWORD") if is_half else PART)  # Nothing defines the rest.
    selections = " ".join(f"src{number}_sel:{draw(PART)}" for number in range(count))
    clamp = draw(optional("clamp")) if opcode in ("v_mul_f32", "v_add_f16", "v_sub_nc_u32") else ""
    return f"{opcode}_sdwa {', '.join(operands)} {clamp} dst_sel:{part} dst_unused:{draw(FILL)} {selections}"


@st.composite
def sdwa_compare(draw, lanes):
    test = draw(choice("lt_u32 ge_i32 gt_u16 le_i16 lt_f32 nlt_f16"))
    sources = f"{draw(decorated(test, FEW))}, {draw(decorated(test, SOURCE))}"
    head = draw(st.sampled_from([f"v_cmpx_{test}_sdwa", f"v_cmp_{test}_sdwa {draw(mask(lanes))},"]))
    return f"{head} {sources} src0_sel:{draw(PART)} src1_sel:{draw(PART)}"


@st.composite
def multiply_add(draw, lanes):
    pair = choice("v[0:1] v[1:2] v[2:3]")
    operands = draw(pair), draw(mask(lanes)), draw(FEW), draw(SOURCE), draw(pair | st.just("0"))
    return f"{draw(choice('v_mad_u64_u32 v_mad_i64_i32'))} {', '.join(operands)}"


@st.composite
def scratch_access(draw, lanes):
    """Stores through one form of address and loads through another. FLAT_SCRATCH sees the same bytes."""

    def address():
        has_vector, has_scalar = draw(st.booleans()), draw(st.booleans())
        offset = f"offset:{draw(st.sampled_from([8, 12] if has_vector else [0, 4, 12]))}"
        cache = draw(st.sampled_from(["", "glc", "glc dlc", "slc"]))
        registers = f"{'v5' if has_vector else 'off'}, s[0:3], {'s13' if has_scalar else 0}"
        return f"{registers} {'offen' * has_vector} {offset} {cache}"

    stores = (
        f"buffer_store_{draw(choice('dword short byte short_d16_hi byte_d16_hi'))} v{number}, {address()}"
        for number in range(2)
    )
    kind = draw(choice("dword ushort sshort ubyte sbyte short_d16 short_d16_hi ubyte_d16 sbyte_d16_hi"))
    set_up = f"v_and_b32 v5, 4, v5; v_add_nc_u32 v5, -8, v5; s_movk_i32 s13, {8 * lanes}"
    load = (
        f"buffer_load_{kind} v2, {address()}; {WAIT}; s_mov_b32 s13, 8; scratch_load_dwordx2 v[6:7], off, s13"
    )
    return "; ".join([set_up, *stores, WAIT, load])


@st.composite
def cache_policy(draw, lanes):
    access = draw(
        st.sampled_from(
            [
                "global_load_dword v1, v30, s[92:93]",
                "flat_load_dwordx2 v[0:1], v[28:29]",
                "global_store_short v[28:29], v1, off",
                "global_atomic_add v30, v1, s[92:93]",
                "s_load_dword s12, s[92:93], 4",
            ]
        )
    )
    return f"{access} {'' if 'atomic' in access else draw(optional('glc'))} dlc"


@st.composite
def compare_and_swap(draw, lanes):
    size = draw(choice("b32 f32 b64 f64"))
    result, old, new = ("v6", "v0", "v2") if "32" in size else ("v[6:7]", "v[0:1]", "v[2:3]")
    half_match = "ds_read_b64 v[0:1], v30; s_waitcnt lgkmcnt(0); v_and_b32 v4, 1, v4; v_xor_b32 v0, v0, v4"
    head = draw(st.sampled_from([f"ds_cmpst_{size}", f"ds_cmpst_rtn_{size} {result},"]))
    return f"{half_match}; {head} v30, {old}, {new}"


@st.composite
def upper_registers(draw, lanes):
    a, b, c = (draw(choice("v1 v129 v130")) for _ in range(3))
    vcc = "vcc_lo" if lanes == 32 else "vcc"
    forms = [
        f"v_add_f16_e32 {a}, {b}, {c}",
        f"v_fmac_f16_e32 {a}, {b}, {c}",
        f"v_mul_f16_e32 {a}, 0x3555, {c}",
        f"v_cvt_f32_f16_e32 {a}, {b}",
        f"v_cvt_f16_f32_e32 {a}, {b}",
        f"v_cmp_lt_i16_e32 {vcc}, {b}, {c}",
        f"v_cmpx_gt_f16_e32 {b}, {c}",
        f"v_fmaak_f16 {a}, {b}, {c}, {draw(choice('0x3555 0x3c00 0x2 0xc400'))}",
        f"v_fmamk_f16 {a}, {b}, {draw(choice('0x3555 0x3c00 0x2 0xc400'))}, {c}",
        f"v_max_f16_dpp {a}, {b}, {c} row_shr:1 row_mask:0xf bank_mask:0xf",
    ]
    fill = "v_mov_b32 v129, v2; v_mov_b32 v130, v3"
    return f"{fill}; {draw(st.sampled_from(forms))}; v_mov_b32 v2, v129; v_mov_b32 v3, v130"


@st.composite
def dot_product(draw, lanes):
    opcode = draw(
        choice("v_dot4_i32_i8 v_dot8_i32_i4 v_dot4_u32_u8 v_dot2_f32_f16 v_dot2_i32_i16 v_dot2_u32_u16")
    )
    operands = ", ".join(draw(FEW) for _ in range(4))
    if "dot2" in opcode:
        return f"{opcode} {operands} op_sel:[{draw(BIT)},{draw(BIT)},0] op_sel_hi:[{draw(BIT)},{draw(BIT)},1]"
    accumulating = (
        f"{draw(choice('v_dot4c_i32_i8 v_dot2c_f32_f16 v_pk_fmac_f16'))} v0, {draw(FEW)}, {draw(FEW)}"
    )
    return f"{opcode} {operands} {draw(optional('clamp'))}; {accumulating}"


@st.composite
def hardware_register(draw, lanes):
    first = draw(st.sampled_from([4, 6]))
    write = draw(st.sampled_from([f"s_setreg_b32 hwreg(HW_REG_MODE, {first}, 2), s12", "s_denorm_mode 12"]))
    return f"{write}; s_inst_prefetch 1; v_mul_f32 v0, v1, v2; s_getreg_b32 s13, hwreg(HW_REG_MODE, 0, 10)"


@st.composite
def cross_lane(draw, lanes):
    """The disabled lanes of a register are read, so no expansion may have borrowed them."""
    control = draw(choice("row_shr:3 row_ror:5 quad_perm:[3,1,0,2] row_mirror row_xmask:6 row_share:2"))
    masks = f"row_mask:{draw(choice('0xf 0x5'))} bank_mask:{draw(choice('0xf 0x6'))}"
    flags = f"{draw(optional('bound_ctrl:1'))} {draw(optional('fi:1'))}"
    forms = [
        f"v_add_nc_u32_dpp v3, v4, v1 {control} {masks} {flags}",
        "v_mov_b32_dpp v3, v4 dpp8:[7,1,1,0,3,2,6,5] fi:1",
        f"v_permlane{draw(optional('x'))}16_b32 v3, v4, s12, s13 op_sel:[{draw(BIT)},{draw(BIT)}]",
        "v_readlane_b32 s12, v4, 17",
        "ds_bpermute_b32 v3, v1, v4",
        "ds_swizzle_b32 v3, v4 offset:0x401f",
    ]
    return f"{draw(sdwa_compare(lanes))}; {draw(st.sampled_from(forms))}"


BODIES = [
    sdwa_arithmetic,
    sdwa_compare,
    multiply_add,
    scratch_access,
    cache_policy,
    compare_and_swap,
    upper_registers,
    dot_product,
    hardware_register,
    cross_lane,
]


@pytest.mark.parametrize("examples", [6, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("bodies", BODIES, ids=lambda bodies: bodies.__name__)
def test_the_translation_leaves_the_same_state(bodies, examples):
    @settings(max_examples=examples)
    @given(st.data(), st.sampled_from([32, 64]), st.sampled_from(Pressure), st.integers(0, 1 << 16))
    def check(data, lanes, pressure, seed):
        program = Program(data.draw(bodies(lanes)), lanes, pressure)
        assert_same(program, data.draw(choice("gfx1100 gfx1103 gfx1151")), seeds=[0, seed])

    check()
