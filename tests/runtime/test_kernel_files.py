"""A program that opens its kernel file by the GPU's name, under AMD's runtime."""

import sys

import numpy as np
import pytest

import fatpack
from tests.equipment import bundles, by_name, hip_builds, mock_gpu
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
