"""Compiled for an AMD GPU and emulated, each instruction form gives what NVIDIA's manual says."""

from dataclasses import replace

import pytest

from fatpack.emulator import Trap
from tests.equipment.ptx import compile_ptx
from tests.equipment.ptx_reference import families, judging, kernels
from tests.equipment.ptx_reference.families import control, floats, special_registers

WAVE64 = "gfx90a"
TARGETS = [
    "gfx1100",
    *(pytest.param(each, marks=pytest.mark.slow) for each in ("gfx1030", "gfx1201", WAVE64)),
]
ARITHMETIC = ("integers", "carries", "bits", "floats", "approximations", "conversions", "sequences")
MATRICES = ("matrix_moves", "matrix_products")
LARGE = ("comparisons", "floats", "conversions", "memory", "atomics", "warps", *MATRICES)


def device_for(planned, target="gfx1100"):
    return judging.Emulated(compile_ptx(kernels.module_text(planned), target).image)


def assert_right(planned, target="gfx1100"):
    mistakes = judging.mistakes(device_for(planned, target), planned)
    assert not mistakes, "\n".join(mistakes.values())


@pytest.mark.parametrize(
    ("family", "target"),
    [
        pytest.param(family, target, marks=[pytest.mark.slow] * (target != "gfx1100" or family in LARGE))
        for target in ("gfx1100", "gfx1030", "gfx1201", WAVE64)
        for family in families.NAMES
        if target != WAVE64 or family not in ("warps", *MATRICES)
    ],
)
def test_family(family, target):
    cases = [case for case in families.cases(family) if not (case.needs_warps and target == WAVE64)]
    assert_right(kernels.plan(cases), target)


@pytest.mark.slow
def test_matrix_products_without_dot_products():
    assert_right(kernels.plan(families.cases("matrix_products")), "gfx1010")


@pytest.mark.parametrize("target", ["gfx1030", "gfx1201"])
def test_a_share_of_the_matrix_products_on_other_gpus(target):
    assert_right(kernels.plan(families.cases("matrix_products")[1::7]), target)


@pytest.mark.parametrize("family", LARGE)
def test_a_share_of_a_large_family(family):
    assert_right(kernels.plan(families.cases(family)[::5]))


@pytest.mark.slow
@pytest.mark.parametrize("family", ARITHMETIC)
def test_family_on_many_more_values(family):
    assert_right(kernels.plan(families.cases(family), scale=12, seed=1))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gfx1100", "gfx1201", WAVE64])
@pytest.mark.parametrize("family", [*ARITHMETIC, "comparisons"])
def test_family_on_uniform_operands(family, target):
    assert_right(list(map(kernels.with_uniform_operands, kernels.plan(families.cases(family)))), target)


@pytest.mark.parametrize("form", ["mul.f32", "mul.ftz.f32"])
def test_single_precision_is_tried_in_both_modes_of_the_hardware(form):
    planned = kernels.plan([floats.operation(form)])
    module = device_for(planned).module
    assert [module.kernel(each.name).descriptor.mode.flushes_inputs[32] for each in planned] == [False, True]


@pytest.mark.parametrize("target", TARGETS)
def test_one_thread_can_trap(target):
    (kernel,) = kernels.plan([control.TRAP])
    kernel = replace(kernel, rows=[*kernel.rows[:-1], (control.FATAL,)])
    with pytest.raises(Trap):
        judging.results(device_for([kernel], target), kernel)


def test_the_size_of_dynamic_shared_memory_is_known_to_a_kernel_that_uses_none():
    assert_right(kernels.plan([special_registers.DYNAMIC_SIZE]))
