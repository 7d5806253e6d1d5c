"""bitsandbytes' CUDA kernels, ported, under AMD's runtime and against numpy and the vendor's ROCm build."""

import re

import numpy as np
import pytest

from fatpack.emulator.machine import Machine
from tests.equipment import command, cuda_builds, ported
from tests.equipment.bitsandbytes import Variant, case_for, cuda, images, kernels, run
from tests.equipment.bitsandbytes.builds import KernelName
from tests.equipment.bitsandbytes.cases import CODES, GENERAL_8BIT, decode, nibbles

ORDINARY = Variant.PLAIN, Variant.OTHER
QUANTIZING = "kQuantizeBlockwise", "kQuantizeBlockwiseSmall"
# The others divide, take roots and powers approximately, or sum in another order.
SAME_ARITHMETIC = "kInt8VectorQuant", "kdequant_mm_int32_fp16", "kfunc", "kgemm_4bit_inference_naive"
SMALLEST_NORMAL = 2.0**-126
QUICK = {
    "gemm_4bit_simt-f16-1",
    "kDequantizeBlockwise-bf16-512-64-8-0",
    "kDequantizeBlockwise-f16-512-64-8-2",
    "kOptimizerStatic8bit2StateBlockwise-f16-0-256-1",
    "kQuantizeBlockwise-bf16-512-2-0-1",
    "kQuantizeBlockwise-f16-128-2-0-0",
    "kQuantizeBlockwiseSmall-f32-64-2",
    "kdequant_mm_int32_fp16-4-512",
}


def each_kernel(*families):
    names = (name for name in kernels() if not families or name.family in families)
    return pytest.mark.parametrize(
        "name",
        [pytest.param(it, id=str(it), marks=[] if str(it) in QUICK else pytest.mark.slow) for it in names],
    )


each_build = pytest.mark.parametrize(
    ("target", "release"),
    [
        ("gfx1100", cuda.RELEASE),
        *(pytest.param(it, cuda.RELEASE, marks=pytest.mark.slow) for it in ("gfx1030", "gfx1201")),
        *(pytest.param("gfx1100", it, marks=pytest.mark.slow) for it in cuda.OLDER_RELEASES),
    ],
)


def tensor_core_kernels(release):
    """Those whose PTX multiplies matrices. Their siblings are empty there, being meant for other GPUs."""
    modules = (text.decode() for _, text in cuda_builds.dump(cuda.library(release), "ptx"))
    entries = (entry for module in modules for entry in module.split(".entry ")[1:])
    return {re.match(r"\w+", entry)[0] for entry in entries if "mma.sync" in entry}


@pytest.mark.slow
@each_build
def test_every_kernel_compiles_and_verifies(target, release):
    port = cuda.port(target, release)
    assert [path.name.split(".")[-2] for path in port.bundles] == ["1", "2", "4", "5"]
    assert (len(port.kernels), port.trapped) == (202, {})
    assert ("matrix-emulated" in command.problems(port.report)) == (target == "gfx1030")
    assert [file["passed"] for file in command.report("verify", *port.bundles)["files"]] == [True] * 4


@each_build
def test_names_and_argument_layouts_are_cudas(target, release):
    assert ported.ported_layouts(cuda.port(target, release)) == ported.cuda_layouts(cuda.library(release))


@each_build
def test_the_runtime_dispatches_every_kernel(target, release):
    ported.assert_dispatches_with(cuda.port(target, release), ported.cuda_layouts(cuda.library(release)))


def assert_matches_numpy(name, target="gfx1100", release=cuda.RELEASE):
    # Only the ROCm build truncates its partial sums, so this one is allowed nothing for that.
    options = {"truncates": False} if name.family == "gemm_4bit_simt" else {}
    for variant in ORDINARY:
        result = run(*cuda.counterpart(name, target, release), variant)
        case_for(name, variant).check(result.buffers, **options)


@each_kernel()
@pytest.mark.parametrize("target", ported.targets())
def test_it_matches_numpy(name, target):
    assert_matches_numpy(name, target)


@pytest.mark.slow
@each_kernel()
def test_the_oldest_build_matches_numpy(name):
    assert_matches_numpy(name, release=min(cuda.OLDER_RELEASES))


@pytest.mark.slow
@each_build
def test_the_tensor_core_kernels_match_numpy(target, release, monkeypatch):
    # Six of them ask for more than the 64 KiB of shared memory that these GPUs grant.
    monkeypatch.setattr(Machine, "lds_limit", 160 << 10)
    symbols = tensor_core_kernels(release)
    assert len(symbols) == (20 if release >= 128 else 10)
    for symbol in sorted(symbols):
        assert_matches_numpy(KernelName(symbol), target, release)


@pytest.mark.parametrize(
    "name", ["gemm_4bit_sm80_m16n8k16-f16-64-32-128", "gemm_4bit_sm80_m16n8k16-bf16-32-64-64"]
)
def test_a_tensor_core_kernel_matches_numpy(name):
    assert_matches_numpy(cuda.counterpart(name)[1])


def ours_and_vendors(name, variant):
    return run(*cuda.counterpart(name), variant), run(images("gfx1100")[kernels()[name]], name, variant)


@each_kernel(*QUANTIZING, *SAME_ARITHMETIC)
def test_on_ordinary_numbers_it_equals_the_vendors_build(name):
    for variant in ORDINARY:
        ours, vendors = ours_and_vendors(name, variant)
        assert ours.differences(vendors) == [], variant


@each_kernel(*QUANTIZING)
def test_on_special_numbers_quantization_differs_only_where_cuda_flushes_a_denormal(name):
    ours, vendors = ours_and_vendors(name, Variant.SPECIAL)
    assert set(ours.differences(vendors)) <= {"out"}
    block, kind = name.numbers[0], name.numbers[-1]
    sizes = abs(decode(ours.buffers["A"]))
    scales = decode(ours.buffers["absmax"]).repeat(block)[: len(sizes)]
    is_flushed = (sizes > 0) & (sizes < SMALLEST_NORMAL) | np.isfinite(scales) & (
        scales > 1 / SMALLEST_NORMAL
    )
    first, second = (indices(each.buffers["out"], kind)[: len(sizes)] for each in (ours, vendors))
    np.testing.assert_array_equal(first[~is_flushed], second[~is_flushed])


def indices(packed, kind):
    return packed if kind == GENERAL_8BIT else nibbles(packed)


@each_kernel("kDequantizeBlockwise")
@pytest.mark.parametrize("variant", Variant)
def test_dequantization_equals_the_vendors_build_but_for_the_sign_of_zero(name, variant):
    ours, vendors = ours_and_vendors(name, variant)
    kind = name.numbers[-1]
    if name.element != "f16" or kind == GENERAL_8BIT:
        assert ours.differences(vendors) == []
        return
    # The vendor multiplies with v_fma_mixlo_f16 and adds +0, which turns -0 into +0. The PTX does not.
    out = ours.buffers["out"]
    np.testing.assert_array_equal(out, vendors.buffers["out"])
    block = 2 * case_for(name, variant).arguments["blocksize"]
    codes = CODES[kind][nibbles(ours.buffers["A"])[: len(out)]]
    is_negative = np.signbit(codes) ^ np.signbit(ours.buffers["absmax"]).repeat(block)[: len(out)]
    np.testing.assert_array_equal(np.signbit(out)[out == 0], is_negative[out == 0])
