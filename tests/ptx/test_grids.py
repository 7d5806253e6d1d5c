"""`grid.sync()` of CUDA's cooperative groups."""

import functools

import numpy as np
import pytest

from fatpack import emulator
from tests.equipment import cooperative, judges, ported
from tests.equipment.ptx import compile_ptx


@functools.cache
def rounds():
    return judges.run(judges.nvidia_tool("nvcc"), "-ptx", "-o", "/dev/stdout", cooperative.HERE / "rounds.cu")


@pytest.mark.slow
@pytest.mark.parametrize("target", ported.targets())
def test_blocks_wait_for_each_other_under_hip(target):
    assert cooperative.under_hip(compile_ptx(rounds(), target).image, target) == cooperative.expected()


def test_launches_share_the_barrier_and_an_ordinary_one_aborts_as_under_cuda():
    module = emulator.load(compile_ptx(rounds()).image)

    def launch(**options):
        words = module.memory.allocate(np.array(cooperative.WORDS, np.uint32))
        emulator.launch(module.kernel("rounds"), cooperative.GRID, cooperative.WORKGROUP, [words], **options)
        return module.memory.array(words, np.uint32).tolist()

    assert [launch(cooperative=True) for _ in range(2)] == [cooperative.expected()] * 2
    with pytest.raises(emulator.Trap):
        launch()
