"""Every opcode of each source is refused or keeps its meaning."""

import re

import pytest

from fatpack.core.errors import RefusedError
from tests.translation.harness import Program, assert_same
from tests.translation.opcodes import FORMATS, instructions

# Examples have them, the assembler does not take their sample, or the emulator has no model of them.
TESTED_APART = r"s_nop|s_swappc_b64|v_fma(ak|mk)_f16|v_interp_mov"
GCN_APART = TESTED_APART + (
    r"|s_set_gpr_idx|v_mad(ak|mk)_f16|v_div_fmas|v_writelane|v_mfma|v_accvgpr|v_(exp|log)_legacy|ds_.*(src2|condxchg)"
)
_UNMODELLED = r"s_setvskip|v_screen|v_interp"
_JUMPS = r"s_(getpc_b64|setpc_b64|rfe_.*|cbranch_.*)"
_GCN_REFUSED = rf"{_JUMPS}|v_cmpx_.*_e64"  # AMD's LLVM does not decode such a comparison.
ROUTES = {
    ("gfx1030", "gfx1100"): (
        TESTED_APART,
        rf"{_JUMPS}|s_(ff0_.*|version)|._movrelsd_2_.*|.*_addtid|.*_atomic_f.*_x2"
        r"|v_(pipeflush|clrexcp|sat_pk_.*|swaprel_b32|mullit_f32|interp_.*)|ds_condxchg32_rtn_b64",
    ),
    ("gfx1100", "gfx1200"): (
        rf"{TESTED_APART}|ds_condxchg",
        rf"{_JUMPS}|s_(sendmsg_rtn_.*|version)|.*_addtid_b32|ds_(bvh|wrap)_.*|(ds|.*_atomic)_(min|max|cmp).*_f\d\d",
    ),
    ("gfx906:sramecc-", "gfx900"): (rf"{GCN_APART}|{_UNMODELLED}", rf"{_GCN_REFUSED}|v_dot2_f32_f16"),
    ("gfx900", "gfx906"): (rf"{GCN_APART}|{_UNMODELLED}", _GCN_REFUSED),
    ("gfx90a", "gfx942"): (
        rf"{GCN_APART}|{_UNMODELLED}|.*_d16",  # With ECC, a D16 load leaves the other half undefined.
        rf"{_GCN_REFUSED}|global_atomic_(add_f32|pk_add_f16)",
    ),
    ("gfx900", "gfx803"): (
        GCN_APART,
        rf"{_GCN_REFUSED}|s_(.*n1_saveexec|.*_wrexec|bitreplicate_b64)_b\d\d|s_setvskip"
        r"|v_(screen|cvt_norm|sat_pk|interp)_.*|v_(med3|cvt_pknorm_.16)_.16",
    ),
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("route", "step"),
    [
        (("gfx1030", "gfx1100"), 5),
        *(pytest.param(route, 1, marks=pytest.mark.slow) for route in ROUTES),
    ],
    ids=str,
)
def test_each_opcode(route, step, format):
    (source, target), (apart, refused) = route, ROUTES[route]
    found = instructions(source.partition(":")[0], format, apart)
    assert found
    for mnemonic, text in list(found.items())[::step]:
        program = Program(f"s_mov_b32 m0, 1; {text}", source=source)
        if re.fullmatch(refused, mnemonic):
            with pytest.raises(RefusedError):
                assert_same(program, target)
        else:
            assert_same(program, target, seeds=range(2), judge_hazards=False)
