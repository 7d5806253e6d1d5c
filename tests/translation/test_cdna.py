"""Code for gfx908 and gfx90a in a smaller file of registers, and how its kernels start."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fatpack import emulator
from fatpack.core.errors import RefusedError
from tests.equipment import hazards, snippet
from tests.equipment.counting import mnemonics
from tests.equipment.translation import translate, translation_product
from tests.translation.cdna_examples import crowd
from tests.translation.examples import CALL, RETURN, WAIT, address_of, function
from tests.translation.harness import Pressure, Program, assert_same
from tests.translation.test_entry import check_entry, kernel_of

AGPRS = 24
_PAIR, _ONE = st.sampled_from(range(0, AGPRS - 3, 2)), st.integers(0, AGPRS - 1)
_STEPS = st.one_of(
    st.builds("v_accvgpr_mov_b32 a{}, a{}".format, _ONE, _ONE),
    st.builds(
        "v_accvgpr_read_b32 v1, a{}; v_xad_u32 v2, v2, v30, v1; v_accvgpr_write_b32 a{}, v2".format,
        _ONE,
        _ONE,
    ),
    st.builds("v_accvgpr_read_b32 v3, a{}; v_cmpx_lt_u32 vcc, v3, v2".format, _ONE),
    st.just("s_not_b64 exec, exec"),
    _PAIR.map(lambda at: f"ds_write_b128 v30, a[{at}:{at + 3}]"),
    _PAIR.map(lambda at: f"ds_read_b64 a[{at}:{at + 1}], v30; s_waitcnt lgkmcnt(0)"),
    st.builds(
        lambda at, by: f"global_load_dwordx4 a[{at}:{at + 3}], v30, s[92:93]; {by}; s_waitcnt vmcnt(0)",
        _PAIR,
        st.sampled_from(["s_nop 0", "s_not_b64 exec, exec", "s_cbranch_scc0 2f; v_not_b32 v4, v4; 2:"]),
    ),
    st.builds(
        lambda at, a, b: f"v_mfma_i32_16x16x16i8 a[{at}:{at + 3}], a{a}, a{b}, a[{at}:{at + 3}]",
        _PAIR,
        _ONE,
        _ONE,
    ),
    st.builds("s_cbranch_execz 1f; v_accvgpr_write_b32 a{}, v0; 1:".format, _ONE),
)


@settings(max_examples=20)
@given(st.lists(_STEPS, min_size=4, max_size=24), st.sampled_from(["gfx906", "gfx803"]))
def test_registers_in_scratch_keep_their_values_in_every_lane(steps, target):
    # The VGPRs are used more, so that it is the AGPRs that go.
    busy = "; ".join(f"v_xor_b32 v{n}, v{n}, v{n + 1}" for n in range(32, 255))
    loop = f"s_mov_b32 s12, 0; 3: {busy}; s_cmp_eq_u32 s12, 1; s_cbranch_scc1 3b"
    body = crowd(AGPRS, "; ".join([loop, *steps, "s_mov_b64 exec, -1"]))
    program = Program(f"s_mov_b64 exec, -1; {body}", pressure=Pressure.NO_VGPR, source="gfx90a")
    assert hazards.missing_memory_waits(assert_same(program, target, seeds=[1])) == []


def crowded(body="", **options):
    """It has 100 VGPRs, and stores their sum."""
    fill, fold = (
        "\n".join(line.format(n) for n in range(2, 100))
        for line in ("v_mul_u32_u24 v{0}, {0}, v0", "v_add_u32 v1, v1, v{}")
    )
    start = "s_load_dwordx2 s[2:3], s[0:1], 0\nv_lshlrev_b32 v0, 2, v0\nv_mov_b32 v1, 0"
    text = "\n".join([start, fill, body, fold, WAIT, "global_store_dword v0, v1, s[2:3]"])
    return snippet.build("gfx90a", text, next_free_vgpr=100, **{"workgroup": 1024} | options)


def stored(image, items, *arguments):
    module = emulator.load(image)
    address = module.memory.allocate(np.zeros(items, np.uint32))
    emulator.launch(module.kernel(snippet.KERNEL), 1, items, [address, *arguments])
    return module.memory.array(address, np.uint32).tolist()


def test_no_store_to_scratch_is_running_at_a_barrier():
    writes = [f"v_accvgpr_write_b32 a{n}, v0" for n in range(60)]
    reads = [f"v_accvgpr_read_b32 v{n}, a{n}" for n in range(60)]
    body = "\n".join([*writes, "s_mov_b64 exec, -1", "s_barrier", *reads])
    donor = snippet.build("gfx908", body, next_free_vgpr=64, workgroup=1024)
    image = translate(donor, "gfx906")
    assert mnemonics(image)["scratch_store_dword"] and hazards.missing_memory_waits(image) == []


@pytest.mark.parametrize("target", ["gfx906", "gfx90c", "gfx803"])
def test_the_largest_workgroup_still_starts(target):
    product = translation_product(crowded(), target)
    kernel = kernel_of(product.image)
    assert (kernel.max_workgroup_size, product.workgroup_limits) == (1024, {})
    assert kernel.descriptor.vgpr_count <= 64
    assert stored(product.image, 1024) == stored(crowded(), 1024)


def test_an_argument_that_is_written_beside_a_register_in_scratch_reaches_the_callee():
    """The callee's registers end at v2, and v3 is used least."""
    busy = [f"v_add_u32 v{n}, v{n}, v{n}" for n in range(4, 100)] * 2
    call = [*busy, "v_lshlrev_b64 v[2:3], 3, v[8:9]", address_of("add"), CALL, "v_mov_b32 v2, 0"]
    callee = function("add", f"v_add_u32 v1, v1, v2; {RETURN}")
    image = crowded("\n".join(call).replace(";", "\n"), after=callee.replace(";", "\n"))
    assert stored(translate(image, "gfx906"), 64) == stored(image, 64)


@pytest.mark.parametrize(
    ("kind", "expected"), [("max", [2.0, 0.0, 0.0, 3.0]), ("min", [2.0, -0.0, -0.0, 3.0])]
)
def test_an_atomic_extreme_skips_nans_and_orders_zeros(kind, expected):
    """As the MI200 manual's rules for float atomics say."""
    load = "global_load_dwordx2 v[2:3], v0, s[2:3] offset:32"
    lines = "s_load_dwordx2 s[2:3], s[0:1], 0", "v_lshlrev_b32 v0, 3, v0", WAIT, load, WAIT
    image = snippet.build("gfx90a", "\n".join([*lines, f"global_atomic_{kind}_f64 v0, v[2:3], s[2:3]"]))
    for module in map(emulator.load, (image, translate(image, "gfx906"))):
        address = module.memory.allocate(np.float64([np.nan, -0.0, 0.0, 3.0, 2.0, 0.0, -0.0, np.nan]))
        emulator.launch(module.kernel(snippet.KERNEL), 1, 4, [address])
        assert module.memory.array(address, np.float64)[:4].tobytes() == np.float64(expected).tobytes()


INDEXED = "s_mov_b32 s4, 70\ns_set_gpr_idx_on s4, gpr_idx(SRC0)\nv_mov_b32 v1, v2\ns_set_gpr_idx_off"


@pytest.mark.parametrize("target", ["gfx906", "gfx803"])
def test_indexed_registers_stay_and_lower_the_limit(target):
    product = translation_product(crowded(INDEXED), target)
    assert (kernel_of(product.image).max_workgroup_size, product.workgroup_limits) == (
        512,
        {snippet.KERNEL: 512},
    )
    assert [it.code for it in product.warnings] == ["smaller-workgroups"]
    assert stored(product.image, 512) == stored(crowded(INDEXED), 512)
    with pytest.raises(RefusedError, match="has room for 64"):
        translate(crowded(INDEXED, workgroup=(32, 32, 1)), target)


@pytest.mark.parametrize("target", ["gfx906", "gfx803", "gfx942"])
def test_preloaded_arguments_are_loaded(target):
    """LLVM 19 traps where the firmware does not preload them."""
    skipped = "s_trap 2\n.fill 63, 4, 0xbf800000"
    store = "v_lshlrev_b32 v0, 2, v0\nglobal_store_dword v0, v1, s[2:3]"
    body = f"{skipped}\nv_mov_b32 v1, s4\nv_add_u32 v1, s5, v1\n{store}"
    image = snippet.build("gfx90a", body, pointers=2, user_sgpr_kernarg_preload_length=3)
    assert stored(translate(image, target), 64, 77) == stored(image, 64, 77) == [77] * 64


@pytest.mark.parametrize("target", ["gfx906", "gfx803"])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_work_item_ids_are_packed(target, axes):
    check_entry("gfx90a", target, {"dispatch_ptr"}, "xz", axes, 64)
