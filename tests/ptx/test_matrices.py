"""Tensor-core instructions: what they become, what is refused, and judges of the reference's layouts."""

import re

import numpy as np
import pytest

from fatpack import emulator
from fatpack.core.errors import InputError, RefusedError
from tests.equipment import corpus, cuda_programs
from tests.equipment.cuda_programs import samples
from tests.equipment.llama import cuda, ggml
from tests.equipment.llama.witness import Witness
from tests.equipment.ptx import compile_ptx
from tests.equipment.ptx_reference import fragments
from tests.equipment.ptx_reference.families.matrix_moves import tile_places
from tests.ptx.samples import HEADER, kernel

FOUR = "{%r1, %r2, %r3, %r4}"
SPREAD = "".join(f"add.u32 %r{it}, %r0, {it};" for it in range(1, 8))


def product(rest, a="{%r5, %r6}", b="{%r7}"):
    return f"{SPREAD} mma.sync.aligned.{rest} {FOUR}, {a}, {b}, {FOUR};"


HALVES, BYTES = product("m16n8k8.row.col.f32.f16.f16.f32"), product("m16n8k16.row.col.s32.s8.s8.s32")
TF32 = product("m16n8k4.row.col.f32.tf32.tf32.f32")


@pytest.mark.parametrize(
    ("target", "body", "mnemonic", "warnings"),
    [
        ("gfx1100", HALVES, "v_wmma_f32_16x16x16_f16", ["matrix-rounding"]),
        ("gfx1201", BYTES, "v_wmma_i32_16x16x16_iu8", []),
        ("gfx1100", TF32, "v_fma", ["matrix-rounding", "matrix-emulated"]),
        ("gfx1030", HALVES, "v_dot2c_f32_f16", ["matrix-rounding", "matrix-emulated"]),
        ("gfx1030", BYTES, "v_dot4c_i32_i8", ["matrix-emulated"]),
        ("gfx1010", HALVES, "v_fma_mix_f32", ["matrix-rounding", "matrix-emulated"]),
    ],
    ids=lambda value: value if str(value).startswith(("gfx", "v_")) else "",
)
def test_a_product_takes_the_best_that_the_gpu_has_and_warns_for_its_kernel(target, body, mnemonic, warnings):
    made = compile_ptx(HEADER + kernel(body) + kernel("mov.u32 %r1, 1;", "plain"), target)
    module = emulator.load(made.image)
    executed = emulator.launch(module.kernel("k"), 1, 32, [module.memory.allocate(bytes(128))]).executed
    assert any(mnemonic in it for it in executed)
    assert made.affected == dict.fromkeys(warnings, ("k",))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (product("m8n8k4.row.col.f32.f16.f16.f32"), "the shape .m8n8k4 has no translation for .f16"),
        (product("m16n8k32.row.col.f32.e4m3.e4m3.f32"), ".e4m3 has no translation"),
        (product("m16n8k8.col.row.f32.f16.f16.f32"), "only .row.col"),
        (product("m16n8k8.row.col.f32.f16.bf16.f32"), "these types"),
        (product("m16n8k8.row.col.f16.bf16.bf16.f16"), "these types"),
        (product("m16n8k8.row.col.satfinite.f32.f16.f16.f32"), ".satfinite"),
        (HALVES.replace("mma", "mma.sp"), "sparse"),
        ("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%r1, %r2}, [%r0];", ".m8n8"),
        ("wmma.load.c.sync.aligned.row.m0n0k0.f32 {%r1}, [%rd1];", "the shape .m0n0k0"),
        ("wmma.load.a.sync.aligned.col.m8n8k32.s4 {%r1}, [%rd1];", "only .row"),
        ("cp.async.mbarrier.arrive.shared.b64 [%r0];", ".mbarrier"),
    ],
)
def test_other_forms_are_refused_by_name(body, reason):
    with pytest.raises(RefusedError, match=re.escape(reason)):
        compile_ptx(HEADER + kernel(body))


def test_waves_of_64_take_none():
    with pytest.raises(RefusedError, match="warp of 32"):
        compile_ptx(HEADER + kernel(HALVES), "gfx90a")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (product("m16n8k16.row.col.f32.f16.f16.f32"), "expected 4 elements, and found 2"),
        ("ldmatrix.sync.aligned.m8n8.x2.b16 {%r1}, [%r0];", "expected 2 elements"),
        ("ldmatrix.sync.aligned.m8n8.x1.b16 {%r1}, %r0;", "expected an address"),
        ("wmma.store.d.sync.aligned.row.m8n8k32.s32 [out], {%r1, %r2};", "cannot be written"),
        ("cp.async.ca.shared.global [out], [%rd1], 4;", "cannot be written"),
        ("cp.async.ca.shared.global [%r0], [%rd1], 12;", "4, 8 or 16"),
    ],
)
def test_wrong_operands_are_malformed(body, reason):
    with pytest.raises(InputError, match=reason):
        compile_ptx(HEADER + kernel(body))


def cute(*names):
    return "".join(corpus.file("nvidia-cutlass", f"{name}.hpp").read_text() for name in names)


def cute_layout(text, name, scope):
    """Its index for each lane and value. A layout has sizes and then strides, the fastest first."""
    spelled = re.search(rf"using {name}\s*=\s*(.*?);", scope, re.DOTALL)[1]
    if not spelled.startswith("Layout"):
        return cute_layout(text, spelled, text)
    sizes, strides = np.array(re.findall(r"_(\d+)", spelled), int).reshape(2, -1)
    return (np.indices(sizes).T @ strides).reshape(-1, 32).T


@pytest.mark.slow
def test_the_layouts_of_mma_are_cutes():
    text, compared = cute("mma_traits_sm75", "mma_traits_sm80", "mma_traits_sm90"), set()
    traits = r"MMA_Traits<SM\d+_(\d+)x(\d+)x(\d+)_[FS]\d+(\w*?\d+)\w*>\s*\{([^}]*ALayout[^}]*)\}"
    for *sides, element, scope in re.findall(traits, text):
        (m, n, k), element = map(int, sides), element.lower()
        places = {it: fragments.mma(it, (m, n, k), element) for it in "abc"}
        ours = {"A": places["a"] @ (1, m), "B": places["b"] @ (n, 1), "C": places["c"] @ (1, m)}
        for matrix, indices in ours.items():
            theirs = cute_layout(text, f"{matrix}Layout", scope)
            # CuTe's B of m16n8k32 has a slip for 4 bits: it puts two lanes' values in one place.
            if len(np.unique(theirs)) == theirs.size:
                np.testing.assert_array_equal(indices, theirs, f"{matrix} of {sides} {element}")
                compared.add((matrix, *sides, element))
    assert len(compared) == 3 * 17 - 1


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_the_layouts_of_ldmatrix_are_cutes(count, is_transposed):
    name = f"U16x{2 * count}_LDSM_T" if is_transposed else f"U32x{count}_LDSM_N"
    scope = cute("copy_traits_sm75").partition(f"Copy_Traits<SM75_{name}>")[2]
    source, destination = (cute_layout("", it, scope) for it in ("SrcLayout", "DstLayout"))
    lanes, columns = tile_places(count, is_transposed)
    np.testing.assert_array_equal(source[lanes, 16 * columns], destination[:, ::16])


@pytest.mark.slow
@pytest.mark.parametrize("gpu", cuda_programs.GPUS)
def test_a_program_with_each_kind_prints_what_the_cpu_computes(gpu, tmp_path):
    program = cuda_programs.build(cuda_programs.HERE / "tensor_cores.cu", architecture=90)
    result = cuda_programs.run(cuda_programs.port(program, [gpu], tmp_path), gpu)
    assert samples.faults(result, samples.parts(program)) == []


@pytest.mark.slow
@pytest.mark.parametrize("gpu", cuda_programs.GPUS)
def test_ggmls_tensor_core_kernels_equal_numpy(gpu, tmp_path):
    witness = Witness()
    assert ggml.failures(ggml.errors(cuda.ported(gpu, tmp_path), gpu, cuda.CASES, witness)) == {}
    for family in ("mul_mat_qI", "mul_mat_fI", "flash_attn_ext_f16I", "kernel_wmmaI"):
        assert any(family in name for name in witness.kernels)
