"""bitsandbytes' CUDA library, ported, agrees with numpy through its own C interface."""

import re
import sys

import pytest

from tests.equipment import corpus, judges
from tests.equipment.bitsandbytes import calls, cuda, interface
from tests.equipment.command import report

pytestmark = pytest.mark.slow
FAMILIES = ("^c(de)?quantize", "32bit", "8bit", "gemm_4bit", "^c(int8|dequant_|fill|arange|_mul|get)")


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    return interface.port(tmp_path_factory.mktemp("bitsandbytes"))


def test_every_function_for_the_gpu_has_a_call():
    exported = re.findall(r" T (c\w+)", judges.run("nm", "--dynamic", cuda.library()))
    called = {call.function for call in calls.calls()} | {"cget_managed_ptr", "cprefetch"}
    assert called == {name for name in exported if "_cpu_" not in name}
    assert all(re.search("|".join([*FAMILIES, calls.USES_BLAS]), str(call)) for call in calls.calls())


@pytest.mark.parametrize("gpu", interface.GPUS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_agrees_with_numpy(ported, family, gpu):
    found, kernels = interface.outcomes(ported, gpu, f"{interface.USUAL}(?=.*(?:{family}))")
    assert found and not any(found.values()), found
    assert any("m16n8k16" in kernel for kernel in kernels) == (family == "gemm_4bit")


def test_a_tile_with_too_much_shared_memory_fails_loudly_and_an_older_capability_avoids_it(ported, tmp_path):
    with pytest.raises(AssertionError, match="shared memory"):
        interface.outcomes(ported, "gfx1100", calls.IS_TOO_LARGE)
    older = interface.port(tmp_path, ["gfx1100"], "--capability=7.0", "--allow=host-dispatch")
    found, kernels = interface.outcomes(older, "gfx1100", calls.IS_TOO_LARGE)
    assert found and not any(found.values()) and all("simt" in it for it in kernels), found


def test_the_wheel_installs_and_computes(tmp_path):
    options = "--allow=vendor-licensed", "--exclude=*cuda12?.so,*cuda130.so", "-o", tmp_path
    answer = report("port", corpus.archive("bitsandbytes"), "gfx1100", *options)
    assert [it["code"] for it in answer["problems"]].count("not-ported") == 1  # It is for CUDA 11.8.
    wheel, site = answer["outputs"][0]["output"], tmp_path / "site"
    judges.run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    found, _ = interface.outcomes(site / "bitsandbytes" / cuda.library().name, "gfx1100", "fp16_nf4")
    assert found and not any(found.values()), found
