"""Every rocRAND kernel leaves the same memory as gfx1030 source and as a translation."""

import functools

import pytest

from tests.equipment import rocrand_launches
from tests.equipment.rocrand_launches import VARIANTS
from tests.equipment.translation import translate

KERNEL_COUNT = 80


@functools.cache
def translated(target):
    return translate(rocrand_launches.source(), target)


def compare(target, variants):
    """The translation's coverage of each kernel."""
    launches = rocrand_launches.record(variants)
    assert len(launches) == KERNEL_COUNT
    differences, coverage = [], []
    for kernel, series in launches.items():
        expected = rocrand_launches.replay(rocrand_launches.source(), series)
        actual = rocrand_launches.replay(translated(target), series)
        assert expected.wrote and expected.looped, f"the inputs do not exercise {kernel}"
        if difference := rocrand_launches.difference(expected, actual):
            differences.append(f"{rocrand_launches.readable(kernel)}: {difference}")
        coverage.append(actual.coverage)
    assert not differences
    return coverage


@pytest.mark.parametrize("target", ["gfx1100", pytest.param("gfx1010:xnack-", marks=pytest.mark.slow)])
def test_all_kernels_agree_on_one_launch(target):
    assert min(compare(target, VARIANTS[:1])) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gfx1100", "gfx1103", "gfx1151", "gfx1010:xnack-"])
def test_all_kernels_agree_on_every_launch(target):
    coverage = compare(target, VARIANTS)
    assert min(coverage) > 0.7
    assert sum(coverage) / KERNEL_COUNT > 0.95


def test_one_wrong_constant_is_noticed():
    kernel = "_ZN12rocrand_host6detailL15generate_kernelIj20uniform_distributionIjEEEvNS0_27philox"
    (series,) = (
        each for name, each in rocrand_launches.record(VARIANTS[:1]).items() if name.startswith(kernel)
    )
    right, wrong = (multiplier.to_bytes(4, "little") for multiplier in (0xD2511F53, 0xD2511F51))
    images = translated("gfx1100"), translated("gfx1100").replace(right, wrong)
    assert rocrand_launches.difference(*(rocrand_launches.replay(image, series) for image in images))
