"""Each thing that the emulator refuses, beside the nearest thing that it allows."""

import pytest

from fatpack.emulator import BadRegister, EmulationError, Hang, MissingWait, OutOfBounds, Trap, Unsupported
from tests.emulator.harness import GFX10, GFX11, TARGETS, assert_rule, execute, launch

LOAD = "global_load_dword v1, v31, s[90:91]"
SECOND_LOAD = "global_load_dword v2, v31, s[90:91]"
SCALAR_LOAD = "s_load_dword s4, s[90:91], 0"
FLAT_TO_LDS = "s_mov_b64 s[4:5], src_shared_base; v_mov_b32 v5, s5; flat_load_dword v1, v[4:5]"
SIZES = {"group_segment_fixed_size": 128, "next_free_vgpr": 32}

# The error, the instructions, and what fills their gap to be refused and to be allowed.
RULES = [
    (Unsupported, "{}", ".long 0xffffffff", "s_nop 0"),
    (Unsupported, "{}", "s_code_end", "s_nop 0"),
    (Unsupported, "ds_write_b32 v31, v0 {}", "gds", ""),
    (Unsupported, "v_pk_add_u16 v0, v1, v2 {}", "neg_lo:[1,0]", ""),
    (Unsupported, "s_getreg_b32 s4, hwreg({})", "HW_REG_TRAPSTS", "HW_REG_MODE"),
    (BadRegister, "v_mov_b32 v0, {}", "v32", "v31"),
    (BadRegister, "v_lshlrev_b64 {}, 1, v[0:1]", "v[31:32]", "v[29:30]"),
    (BadRegister, "global_load_dword {}, v31, s[90:91]", "v32", "v30"),
    (BadRegister, "s_mov_b32 m0, {}; v_movrels_b32 v0, v1", "31", "30"),
    (BadRegister, "s_mov_b32 {}, 0", "ttmp0", "s105"),
    (OutOfBounds, LOAD + " offset:{}", "1921", "1920"),
    (OutOfBounds, LOAD + " offset:{}", "-1", "0"),
    (OutOfBounds, "global_store_dword v31, v0, s[90:91] offset:{}", "1921", "1920"),
    (OutOfBounds, "s_load_dwordx2 s[4:5], s[90:91], {}", "2044", "2040"),
    (OutOfBounds, "global_store_dword v0, v0, {}", "s[0:1]", "s[90:91]"),
    (OutOfBounds, "ds_write_b32 v31, v0 offset:{}", "1", "0"),
    (OutOfBounds, FLAT_TO_LDS + " offset:{}", "128", "124"),
    (MissingWait, LOAD + "; {}; v_mov_b32 v0, v1", "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)"),
    (MissingWait, LOAD + "; v_mov_b32 {}, 0", "v1", "v2"),
    (MissingWait, f"{LOAD}; {SECOND_LOAD}; s_waitcnt vmcnt(1); v_mov_b32 v0, {{}}", "v2", "v1"),
    (
        MissingWait,
        LOAD + "; {}; s_waitcnt vmcnt(1); v_mov_b32 v0, v1",
        "global_store_dword v31, v0, s[90:91]",
        SECOND_LOAD,
    ),
    (MissingWait, LOAD + "; {}", "ds_read_b32 v1, v31", LOAD),
    (MissingWait, LOAD + "; ds_write_b32 v31, {}", "v1", "v2"),
    (MissingWait, LOAD + "; s_mov_b32 m0, {}; v_movrels_b32 v0, v0", "1", "2"),
    (MissingWait, "global_load_short_d16_hi v1, v31, s[90:91]; {} v0, v1", "v_mov_b32", "v_cvt_f32_f16"),
    (MissingWait, "global_atomic_add v1, v31, v0, s[90:91] glc; v_mov_b32 v0, {}", "v1", "v2"),
    (
        MissingWait,
        "ds_read_b32 v1, v31; ds_write_b32 v31, v0; s_waitcnt lgkmcnt({}); v_not_b32 v0, v1",
        "2",
        "1",
    ),
    (MissingWait, "ds_bpermute_b32 v1, v31, v0; v_mov_b32 v0, {}", "v1", "v2"),
    (MissingWait, SCALAR_LOAD + "; ds_read_b32 v1, v31; s_waitcnt lgkmcnt({}); s_mov_b32 s5, s4", "1", "0"),
    (MissingWait, SCALAR_LOAD + "; s_load_dword {}, s[90:91], 0", "s4", "s5"),
    (MissingWait, FLAT_TO_LDS + "; s_waitcnt {}(0); v_mov_b32 v0, v1", "vmcnt", "lgkmcnt"),
    (Trap, "s_trap {}", "2", "3"),
    (Hang, "s_sethalt {}", "1", "0"),
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("error", "body", "refused", "allowed"), RULES)
def test_rule(target, error, body, refused, allowed):
    assert_rule(target, error, body, refused, allowed, **SIZES)


def test_an_error_names_the_register_the_instruction_and_its_place():
    with pytest.raises(MissingWait, match=r"s4 is used .*: `s_mov_b32 s5, s4` at entry\+0x8 on gfx1100"):
        launch(GFX11, "s_load_b32 s4, s[0:1], 0; s_mov_b32 s5, s4", 0)


def test_a_wait_count_is_read_in_its_own_generations_encoding():
    body = f"{LOAD}; s_waitcnt 0x3f70; v_mov_b32 v0, v1"
    execute(GFX10, body)
    with pytest.raises(MissingWait):
        execute(GFX11, body)


def test_answers_to_messages_arrive_in_order():
    ask = "s_sendmsg_rtn_b64 s[{}], sendmsg(MSG_RTN_GET_REALTIME)".format
    body = f"{ask('4:5')}; {ask('6:7')}; s_waitcnt lgkmcnt(1); s_mov_b32 s8, {{}}"
    assert_rule(GFX11, MissingWait, body, "s6", "s4")


def test_released_vgprs_are_gone():
    with pytest.raises(BadRegister):
        launch(GFX11, "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS); v_mov_b32 v0, 0")


def test_gfx900_has_no_accumulation_registers():
    with pytest.raises(Unsupported, match="has no a48"):
        launch("gfx900", ".long 0xda000000, 0x00003000")  # ds_add_u32 v0, a48


def test_gfx11_cannot_move_its_scratch():
    body = "s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO), s0"
    launch(GFX10, body)
    with pytest.raises(Unsupported, match="read-only"):
        launch(GFX11, body)


@pytest.mark.parametrize(
    ("address", "offset", "error"), [(12, 0, None), (12, 1, OutOfBounds), (-4, 8, OutOfBounds)]
)
def test_gfx11_scratch_ends_at_the_descriptors_size(address, offset, error):
    body = f"v_mov_b32 v1, {address}; scratch_store_b32 v1, v0, off offset:{offset}"
    if error is None:
        launch(GFX11, body, enable_private_segment=1, private_segment_fixed_size=16)
    with pytest.raises(OutOfBounds):
        launch(GFX11, body, enable_private_segment=error is not None, private_segment_fixed_size=16)


def test_gfx11_scratch_addresses_may_not_carry_out_of_their_low_bits():
    body = "v_mov_b32 v1, 2; s_mov_b32 s4, {}; scratch_store_b8 v1, v0, s4"
    launch(GFX11, body.format(1), enable_private_segment=1, private_segment_fixed_size=16)
    with pytest.raises(Unsupported, match="swizzles wrongly"):
        launch(GFX11, body.format(2), enable_private_segment=1, private_segment_fixed_size=16)


def test_gfx10_scratch_needs_the_waves_offset_and_ends_at_the_descriptors_size():
    options = {"user_sgpr_private_segment_buffer": 1, "system_sgpr_private_segment_wavefront_offset": 1}
    options |= {"private_segment_fixed_size": 16}
    add_offset = "s_add_u32 s0, s0, s7; s_addc_u32 s1, s1, 0;"
    store = "s_movk_i32 s8, 4 * 32; buffer_store_dword v0, off, s[0:3], s8 offset:{}"
    launch(GFX10, add_offset + store.format(8), workgroup=64, **options)
    for body in (store.format(8), add_offset + store.format(12)):
        with pytest.raises(OutOfBounds):
            launch(GFX10, body, **options)


@pytest.mark.parametrize("target", TARGETS)
def test_code_is_fetched_only_from_executable_segments(target):
    jump = "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, there@rel32@lo+4; s_addc_u32 s5, s5, there@rel32@hi+12"
    launch(target, f"{jump}; s_setpc_b64 s[4:5]", after=".text\nthere: s_endpgm")
    with pytest.raises(OutOfBounds, match="executable"):
        launch(target, f"{jump}; s_setpc_b64 s[4:5]", after=".rodata\nthere: s_endpgm")


def test_an_endless_loop_and_a_deadlock_end():
    with pytest.raises(Hang, match="10000 instructions"):
        launch(GFX10, "s_branch -1")
    twice = "s_mov_b32 m0, 0; v_mov_b32 v1, 2; ds_gws_barrier v1 gds; ds_gws_barrier v1 gds"
    launch(GFX10, twice, grid=3, cooperative=True)
    with pytest.raises(Hang, match="barrier"):
        launch(GFX10, twice, grid=2, cooperative=True)


def test_a_launch_that_hardware_cannot_start_is_refused():
    with pytest.raises(EmulationError, match="workgroup's size"):
        launch(GFX10, "", workgroup=1025)


@pytest.mark.parametrize("source", ["v20", "s20", "vcc_lo", "m0"])
def test_uninitialised_registers_depend_on_the_seed_and_the_generation(source):
    def value(target, seed):
        return execute(target, f"v_mov_b32 v0, {source}", seed=seed)[0, 0]

    assert value(GFX10, 1) == value(GFX10, 1)
    assert len({value(GFX10, 1), value(GFX10, 2), value(GFX11, 1)}) == 3
