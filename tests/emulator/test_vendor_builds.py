"""The emulator earns trust on bitsandbytes' own builds: against numpy, and against each other."""

import numpy as np
import pytest

from tests.equipment.bitsandbytes import Variant, case_for, coverage, images, kernels, run
from tests.equipment.bitsandbytes.agreement import assert_agrees
from tests.equipment.bitsandbytes.builds import SOURCE, TARGET
from tests.equipment.bitsandbytes.selection import parametrize

pytest_generate_tests = parametrize


def test_every_kernel_has_launches_whose_check_can_fail():
    assert len(kernels()) == 175
    for name in kernels():
        case = case_for(name, Variant.PLAIN)
        with pytest.raises(AssertionError):
            case.check({key: value for key, value in case.arguments.items() if isinstance(value, np.ndarray)})


def test_vendor_builds_match_numpy_and_each_other(build, name):
    old, new = (images(target, build)[kernels(build)[name]] for target in (SOURCE, TARGET))
    for image in (old, new):
        for variant in (Variant.PLAIN, Variant.OTHER):
            case_for(name, variant).check(run(image, name, variant).buffers)
        assert coverage(image, name) > 0.9
    for variant in Variant:
        assert_agrees(old, new, name, variant)
