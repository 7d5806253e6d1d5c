"""Programs that each depend on some rule or pass of the route from gfx10.1 to gfx10.3."""

from tests.translation.examples import (
    CALL,
    FORGET,
    NO_REGISTER,
    RETURN,
    WITHOUT_SCRATCH,
    GridBarrier,
    address_of,
    function,
    route,
)
from tests.translation.harness import Pressure

example, refusal = route("gfx1010", "gfx1030")
with_dots, _ = route("gfx1012:xnack+", "gfx1036")

FLUSHING = {"float_denorm_mode_32": 0}
KEEP, FLUSH = "s_denorm_mode 15", "s_denorm_mode 12"
# Each lane's addend is a denormal, which shows unless it is flushed. So does the sum's, unless it is kept.
MAD = "v_and_b32 v3, 0x807fffff, v3; v_mad_f32 v0, v1, v2, v3; v_add_f32 v4, v3, v3"
EVERY_KIND = (
    "v_mac_f32 v0, 0x3fb8aa3b, v1; v_madmk_f32 v2, s12, 0x4f800000, v2; v_madak_f32 v3, v3, v1, 0x12345678;"
    "v_mad_f32 v4, -v5, s12, |s13| clamp; v_mac_legacy_f32 v6, v7, v1; v_mad_legacy_f32 v7, 0, v5, v7"
)
SWITCHES = "s_setreg_imm32"

EXAMPLES = {
    "every unfused multiply-add": example(EVERY_KIND, lacks="fma"),
    "every unfused multiply-add in wave64": example(EVERY_KIND, lanes=64, pressure=Pressure.DEAD),
    "a multiply-add whose literal is an inline constant": example(
        "v_madak_f32 v0, v1, v2, 0x3f800000; v_madmk_f32 v3, v4, 0x40000000, v5"
    ),
    "a clause that counts as a wait state": example(
        "global_atomic_fmax v30, v1, s[92:93]; s_clause 1; global_store_dword v30, v2, s[92:93] offset:4;"
        "global_store_dword v30, v3, s[92:93] offset:8; s_denorm_mode 15",
        has="atomic_fmax[^;]*; s_nop 0",
    ),
    "a multiply-add across lanes": example(
        "v_mac_f32 v0, -v1, |v0| row_shl:1 bound_ctrl:1; v_mac_f32 v2, v2, v3 dpp8:[7,6,5,4,3,2,1,0]"
    ),
    **{
        f"a multiply-add that skips lanes by {control}": refusal(f"v_mac_f32 v0, v1, v2 {control}", "lanes")
        for control in (
            "row_shl:1",
            "row_shl:1 row_mask:1 bound_ctrl:1",
            "row_shl:1 bank_mask:1 bound_ctrl:1",
        )
    },
    "a scaled multiply-add": refusal("v_mad_f32 v0, v1, v2, v3 mul:2", "output modifier"),
    "a multiply-add that spills": example(EVERY_KIND, has="scratch_store", pressure=NO_REGISTER),
    "a multiply-add that spills in a kernel without scratch": example(
        "v_mac_f32 v0, v1, v2", has="scratch_store", pressure=Pressure.NO_VGPR, directives=WITHOUT_SCRATCH
    ),
    "note_flushing": example(f"{MAD}; {EVERY_KIND}", lacks="MODE", directives=FLUSHING),
    "a kernel that flushes only results": example(MAD, has=SWITCHES, directives={"float_denorm_mode_32": 1}),
    "a kernel that flushes only operands": example(MAD, has=SWITCHES, directives={"float_denorm_mode_32": 2}),
    "flushing that is suspended": example(f"{KEEP}; {MAD}", directives=FLUSHING),
    "flushing that is resumed": example(f"{KEEP}; {FLUSH}; {MAD}", lacks="MODE", directives=FLUSHING),
    "flushing that is suspended on one path": example(
        f"s_cbranch_scc0 1f; {KEEP}; 1: {MAD}", has=SWITCHES, directives=FLUSHING
    ),
    "flushing that is suspended later in a loop": example(
        f"s_mov_b32 s12, 1; 1: {MAD}; {KEEP}; s_sub_u32 s12, s12, 1; s_cbranch_scc0 1b", directives=FLUSHING
    ),
    "flushing that s_setreg ends": example(
        f"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 3, 3), 6; {MAD}", directives=FLUSHING
    ),
    "flushing that a callee ends": example(
        f"{address_of('callee')}; {CALL}; {FORGET}; {MAD}",
        after=function("callee", f"{KEEP}; {RETURN}"),
        directives=FLUSHING,
    ),
    "flushing that a caller ends": example(
        f"{KEEP}; {address_of('callee')}; {CALL}; {FORGET}",
        after=function("callee", f"{MAD}; {RETURN}"),
        directives=FLUSHING,
    ),
    "a multiply-add after a float atomic": example(f"global_atomic_fmax v30, v1, s[92:93]; {MAD}"),
    "dot products stay": with_dots("v_dot4_i32_i8 v0, v1, v2, v3; v_dot2c_f32_f16 v4, v5, v6", has="v_dot2c"),
    "a wait gains no count that gfx10.1 lacks": example(".long 0xbfa3ff03", has="vm_vsrc", lacks="hold_cnt"),
    "invalidation on gfx10.3": example("buffer_gl0_inv; buffer_gl1_inv", has="gl1_inv; buffer_gl0_inv"),
    "the grid barrier stays": GridBarrier("gfx1010", "gfx1030", "ds_gws_barrier", ("-O3",)),
    "a flat offset that gfx10.1 may ignore": refusal("flat_load_dword v1, v[28:29] offset:4", "ignores"),
    "what gfx10.3 reads as scratch without an address": refusal(
        ".long 0xdc304000, 0x017f0002", "scratch_load"
    ),
    "the mask of xnack": refusal("s_getreg_b32 s12, hwreg(HW_REG_XNACK_MASK)", "hardware register"),
    "the mode's top bits": refusal("s_setreg_b32 hwreg(HW_REG_MODE, 28, 1), s12", "hardware register"),
    "an image on gfx10.1": refusal("image_load v0, v1, s[12:19] dmask:0x1 dim:SQ_RSRC_IMG_1D", "descriptors"),
    "a formatted buffer": refusal("buffer_load_format_x v0, off, s[12:15], 0", "formats"),
    "a typed buffer": refusal("tbuffer_load_format_x v0, off, s[12:15], 0 format:30", "formats"),
    **{
        f"{body.split()[0]} on gfx10.3": refusal(body, body.split()[0])
        for body in (
            "s_store_dword s12, s[92:93], 0",
            "s_atomic_add s12, s[92:93], 0",
            "s_scratch_load_dword s12, s[92:93], 0",
            "s_dcache_wb",
            "s_get_waveid_in_workgroup s12",
            "ds_add_src2_u32 v30",
            "s_atc_probe 1, s[92:93], 0",
            "s_wait_idle",
        )
    },
}
