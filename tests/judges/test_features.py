"""What is known of each GPU comes from LLVM and from the device libraries themselves."""

import pytest

from tests.equipment.device_branches import branches_of
from tests.equipment.features import features_of, helpers_of


@pytest.mark.parametrize(
    ("feature", "has_it", "lacks_it"),
    [
        ("flat-global-insts", "gfx900", "gfx803"),  # Implied by the generation.
        ("unpacked-d16-vmem", "gfx803", "gfx900"),
        ("fma-mix-insts", "gfx906", "gfx90c"),
        ("architected-flat-scratch", "gfx942", "gfx90a"),
        ("valu-trans-use-hazard", "gfx11-generic", "gfx1200"),
    ],
)
def test_a_feature_tells_two_processors_apart(feature, has_it, lacks_it):
    assert feature in features_of(has_it) - features_of(lacks_it)


def test_an_unknown_processor_is_not_taken_for_the_default():
    with pytest.raises(KeyError):
        features_of("gfx999")


def test_a_helper_is_called_for_each_processor():
    assert [helpers_of(name)["getNumFlatOffsetBits"] for name in ("gfx1030", "gfx1100", "gfx1200")] == [
        "12",
        "13",
        "24",
    ]


@pytest.mark.parametrize(
    ("function", "alike", "unlike"),
    [
        ("__ockl_grid_sync", ("gfx942", "gfx950"), "gfx90a"),  # By a switch.
        ("__ockl_dm_dealloc", ("gfx90a", "gfx1030"), "gfx942"),  # By a range, as a sum that wraps.
        ("__ocml_pow_f32", ("gfx900", "gfx1200"), "gfx803"),
    ],
)
def test_a_device_function_decides_by_the_gpu(function, alike, unlike):
    first, second, other = (branches_of(name)[function] for name in (*alike, unlike))
    assert first == second != other
