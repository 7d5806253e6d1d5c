"""Programs that each depend on some rule or pass of the route to gfx10.1."""

from fatpack.core.model import Method
from fatpack.formats.source import Source
from fatpack.recompile.audit import audit
from tests.equipment.translation import translate
from tests.translation.examples import (
    CALL,
    CLAMPED_DOTS,
    FLOAT_DOTS,
    FORGET,
    NO_REGISTER,
    RETURN,
    WAIT,
    WITHOUT_SCRATCH,
    Example,
    Refusal,
    address_of,
    function,
    program,
    repeated,
)
from tests.translation.harness import Pressure, Program

WITHOUT_DOTS, WITH_DOTS = "gfx1010:xnack-", "gfx1012:xnack-"
STORE, LOAD = "global_store_dword v30, v1, s[92:93]", "ds_read_b32 v2, v30"
SCRATCH = "v_mov_b32 v5, 12; scratch_store_dword v5, v1, off offset:-4; s_waitcnt_vscnt null, 0"
# Four of these grow from 64 KB to beyond the reach of a branch. Nearly all of it is skipped.
GROWING = f"{STORE}; s_cbranch_execnz 9f; {repeated(2000, 'flat_load_dword v1, v[28:29] offset:4')}; 9:"


class Audited(Example):
    def check(self):
        super().check()
        image = translate(self.program.build(), self.target)
        assert audit(Source.of_bytes("the translation", image), Method.TRANSLATE) == []


def example(body, has="", lacks="", target=WITHOUT_DOTS, **options):
    return Example(program(body, **options), has, lacks, target)


def refusal(body, reason, **options):
    return Refusal(program(body, **options), reason, WITHOUT_DOTS)


def too_large_for_one_cu(body, lanes=32):
    """v1 is 16 times the lane, which the translator cannot know. The result must pass `verify`'s check."""
    body = f"v_bfrev_b32 v1, v30; v_bfrev_b32 v1, v1; v_mov_b32 v127, 0; {body}"
    directives = {"workgroup": 1024, "workgroup_processor_mode": 1}
    return Audited(program(body, lanes=lanes, directives=directives), target=WITHOUT_DOTS)


EXAMPLES = {
    "flat offset": example("flat_load_dword v1, v[28:29] offset:8", lacks="flat_[^;]*offset"),
    "flat offset of an atomic": example(
        "flat_atomic_add v1, v[28:29], v2 offset:4 glc; flat_atomic_xor v[28:29], v3 offset:8",
        lacks="flat_[^;]*offset",
        lanes=64,
    ),
    "flat offset that carries": example(
        "v_add_co_u32 v4, vcc_lo, v28, -2000; v_add_co_ci_u32 v5, vcc_lo, -1, v29, vcc_lo;"
        "flat_load_dword v1, v[4:5] offset:2004"
    ),
    "odd negative scratch offset": example(
        f"{SCRATCH}; scratch_load_ubyte v2, v5, off offset:-3", has="offset:-4", lacks="offset:-3"
    ),
    "scratch without an address": example(f"{SCRATCH}; scratch_load_dword v2, off, off offset:8"),
    "SPLIT_WIDE_ACCESS": too_large_for_one_cu(
        "ds_read_b64 v[0:1], v1 offset:4; ds_read_b64 v[2:3], v30;ds_write2_b64 v30, v[4:5], v[6:7] offset0:1"
    ),
    "wide flat accesses in doubt": too_large_for_one_cu(
        "flat_store_dwordx2 v[28:29], v[2:3] offset:4; flat_load_dwordx3 v[4:6], v[28:29];"
        "flat_load_dwordx2 v[0:1], v[28:29] offset:8",
        lanes=64,
    ),
    "prefetch that can hang": example("s_inst_prefetch 1", lacks="prefetch"),
    "byte dots": example("v_dot4_i32_i8 v0, v1, s12, v3; v_dot4c_i32_i8 v4, v1, v4", lacks="v_dot"),
    "half of a pair is free": example(
        "v_dot4_i32_i8 v0, s12, v2, v0; v_mov_b32 v3, 0; v_mov_b32 v5, 0; v_mov_b32 v7, 0",
        pressure=Pressure.NO_VGPR,
    ),
    "nibble dot": example("v_dot8_i32_i4 v0, v0, v2, v3", lacks="v_dot"),
    "a GPU with dots keeps them": example("v_dot2_f32_f16 v0, v1, v2, v3", has="v_dot2", target=WITH_DOTS),
    "scalar write after a store": example(
        "s_mov_b64 s[14:15], s[92:93]; global_store_dword v30, v1, s[14:15]; s_mov_b32 s14, 0"
    ),
    "vector write after a scalar load": example(
        "s_mov_b64 s[14:15], s[92:93]; s_load_dword s12, s[14:15], 4; v_readfirstlane_b32 s14, v1"
    ),
    "compare after a read of EXEC": example("s_mov_b32 s12, exec_lo; v_cmpx_ne_u32 v0, v1"),
    "LDS, a branch and a store": example(f"{LOAD}; s_cbranch_scc1 1f; v_not_b32 v3, v3; 1: {STORE}"),
    "a hazard across a call": example(
        f"{address_of('callee')}; {CALL}; s_mov_b32 s14, 0; {FORGET}",
        has="s_waitcnt_depctr 0xffe3; (s_wait[^;]*; )*s_setpc",
        after=function("callee", f"{STORE}; {RETURN}"),
    ),
    "permlane on gfx10.1": example("v_cmpx_ne_u32 v0, v1; v_permlane16_b32 v2, v3, s12, s13"),
    "branch of 63 words": example(
        f"s_cbranch_scc1 1f; {repeated(63, 'v_not_b32 v3, v3')};"
        f"1: s_branch 2f; {repeated(63, 's_nop 1')}; 2:",
        has="s_cbranch_scc1 64",
        lacks=r"branch\w* 63;",
    ),
    "far branches between accesses": example(
        f"s_mov_b32 s12, 1; 1: {LOAD}; {WAIT}; s_cbranch_scc1 2f; {repeated(4, GROWING)}; {WAIT};"
        f"2: {STORE}; s_sub_u32 s12, s12, 1; s_cbranch_scc0 1b"
    ),
    "EXPAND_FLOAT_DOT": example(
        FLOAT_DOTS + "; v_dot2c_f32_f16 v3, v4, v5; v_dot2_f32_f16 v2, v4, v5, 0x40490fdb", lacks="v_dot"
    ),
    "warn_of_expanded_dots": Example(Program(FLOAT_DOTS), target=WITHOUT_DOTS, warns="dot-rounding"),
    "clamped dots": example(CLAMPED_DOTS, lacks="v_dot"),
    "legacy fused multiply": refusal("v_fmac_legacy_f32 v0, v1, v2", "no fused form"),
    "clamped subtraction": refusal("global_atomic_csub v0, v30, v1, s[92:93] glc", "lacks it"),
    "cycle counter": refusal("s_getreg_b32 s12, hwreg(HW_REG_SHADER_CYCLES)", "hardware register"),
    **{
        f"a spill on gfx10.1 with {name}": example(
            "flat_load_dword v1, v[28:29] offset:8",
            has="scratch_store",
            lanes=lanes,
            pressure=pressure,
            directives=directives,
        )
        for name, lanes, pressure, directives in [
            ("no VGPR", 32, Pressure.NO_VGPR, {}),
            ("no register", 64, NO_REGISTER, {}),
            ("no scratch", 32, Pressure.NO_VGPR, WITHOUT_SCRATCH),
        ]
    },
}
