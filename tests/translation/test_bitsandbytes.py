"""bitsandbytes' gfx1030 kernels, translated to gfx1100, against their source and the vendor's own build."""

import pytest

from tests.equipment.bitsandbytes import Variant, coverage, run
from tests.equipment.bitsandbytes.agreement import assert_agrees
from tests.equipment.bitsandbytes.costs import versions
from tests.equipment.bitsandbytes.selection import parametrize

pytest_generate_tests = parametrize


@pytest.mark.quick_share(4)
def test_translation_matches_the_source_bit_for_bit_and_agrees_with_the_vendor(build, name):
    source, translated, vendor = versions(name, build).values()
    for variant in Variant:
        assert run(translated, name, variant).differences(run(source, name, variant)) == [], variant
        assert_agrees(translated, vendor, name, variant)
    assert coverage(translated, name) > 0.9
