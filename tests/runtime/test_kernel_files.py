"""A program that opens its kernel file by the GPU's name, under AMD's runtime."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fatpack
from tests.equipment import bundles, by_name, corpus, hip_builds, mock_gpu
from tests.equipment.mock_gpu.emulation import emulate

FORMS = {
    "lib/kernel_{}.fatbin.zst": lambda image: bundles.zstd.compress(bundles.bundle({"gfx1030": image})),
    "hsa/{}/mirror/kernel.hsaco": lambda image: image,
    "k-{}.hipfb": lambda image: bundles.compress(bundles.bundle({"gfx1030": image}), 2, "zstd"),
}


@pytest.mark.quick_share(3)
@pytest.mark.parametrize("gpu", ["gfx1031", "gfx1100"])
@pytest.mark.parametrize("pattern", FORMS)
def test_it_fails_before_and_computes_after(tmp_path, pattern, gpu):
    donor = tmp_path / pattern.format("gfx1030")
    donor.parent.mkdir(parents=True, exist_ok=True)
    donor.write_bytes(FORMS[pattern](hip_builds.code_object(hip_builds.LIBRARY, "gfx1030")))

    def run():
        return mock_gpu.run([sys.executable, by_name.__file__, tmp_path / pattern], gpu, execute=emulate)

    assert "was not found" in run().stderr
    fatpack.add_target(tmp_path, gpu)
    after, values = run(), np.arange(by_name.COUNT)
    expected = 3 * np.sin(values).reshape(2, 64)[:, ::-1].ravel() + np.sqrt(values)
    assert list(map(float, after.stdout.split())) == pytest.approx(expected, abs=1e-4), after.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="that Blender is built for Python 3.11")
def test_blender_renders_on_a_gpu_that_it_has_no_kernels_for(tmp_path):
    root = shutil.copytree(corpus.tree("bpy"), tmp_path / "blender", copy_function=os.symlink)
    client = [sys.executable, Path(by_name.__file__).with_name("blender_client.py"), root]
    # Without a PATH, Cycles finds no compiler to make kernels with.
    variables = {"HOME": str(tmp_path), "PATH": "", "CYCLES_CONCURRENT_STATES_FACTOR": "0.001"}
    on_cpu = subprocess.run([*client, "CPU"], env=variables, capture_output=True, text=True)
    if "cannot open shared object file" in on_cpu.stderr:
        pytest.skip("Blender needs the libraries of a desktop")

    def on_gpu():
        return mock_gpu.run([*client, "HIP"], "gfx1033", execute=emulate, environment=variables)

    def pixels(result):
        return list(map(float, result.stdout.partition("pixels:")[2].partition("\n")[0].split()))

    assert "hipcc compiler not found" in on_gpu().stderr
    (donor,) = root.rglob("kernel_gfx1030.fatbin.zst")
    fatpack.add_target(donor, "gfx1033")
    after = on_gpu()
    assert len(after.dispatches) > 10 and len(set(pixels(on_cpu))) > 3
    assert pixels(after) == pytest.approx(pixels(on_cpu), abs=1e-6)
