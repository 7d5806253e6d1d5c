"""The features are LLVM's own, down to those that only another feature implies."""

import pytest

from tests.equipment.features import features_of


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
