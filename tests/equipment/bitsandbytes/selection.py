"""Which kernels the tests run."""

import itertools
import random

import pytest

from tests.equipment.bitsandbytes.builds import BUILD, NEWEST_BUILD, kernels


def _quick(names):
    """A seeded choice of one kernel for each template and element type."""
    generator, groups = random.Random(0), itertools.groupby(names, lambda name: (name.family, name.element))
    return {generator.choice(list(group)) for _, group in groups}


def parametrize(metafunc):
    """Gives a test each `build` and kernel `name`. All but a quick part are marked slow."""
    if "name" not in metafunc.fixturenames:
        return
    quick = _quick(kernels(BUILD))
    parameters = [
        pytest.param(
            build,
            name,
            id=f"{build}-{name}",
            marks=[] if build == BUILD and name in quick else pytest.mark.slow,
        )
        for build in (BUILD, NEWEST_BUILD)
        for name in kernels(build)
    ]
    metafunc.parametrize(("build", "name"), parameters)
