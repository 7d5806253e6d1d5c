"""With constants for operands LLVM simplifies an instruction or computes it, and must keep PTX's meaning."""

import re

import pytest

from fatpack.recompile.toolchain import llvm
from tests.equipment.ptx_reference import families, kernels, literals
from tests.ptx.test_forms import ARITHMETIC, assert_right

_IN_A_MODULE = 256


def assert_all_right(cases):
    for start in range(0, len(cases), _IN_A_MODULE):
        assert_right(kernels.plan(cases[start : start + _IN_A_MODULE]))


def named(family, name):
    return next(case for case in families.cases(family) if case.name == name)


@pytest.mark.parametrize(
    ("family", "name"),
    [("floats", "min.f32"), ("floats", "min.f16x2"), ("approximations", "div.approx.ftz.f32")],
)
def test_a_form_with_one_constant(family, name):
    assert_all_right(list(literals.with_one_constant(named(family, name))))


def test_a_denormal_constant_is_flushed():
    rows = [
        ("floats", "sqrt.rn.ftz.f32", (0x7FFF,)),
        ("floats", "fma.rn.ftz.f32", (1, 0x7F000000, 0)),
        ("approximations", "lg2.approx.ftz.f32", (1,)),
        ("conversions", "cvt.rpi.ftz.s32.f32", (1,)),
        ("sequences", "mul.rn.f32 then sqrt.rn.ftz.f32", (0x1F000000, 0x1F000000)),
    ]
    assert_all_right([literals.on_constants(named(family, name), row) for family, name, row in rows])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["floats", "approximations"])
def test_llvmlite_keeps_the_meaning_too(family, monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: False)
    cases = [case for case in families.cases(family) if re.match(r"min|max|.*approx\.ftz", case.name)]
    assert_all_right([each for case in cases for each in literals.with_one_constant(case)])
    assert_all_right([each for case in cases for each in literals.with_only_constants(case, 8)])


@pytest.mark.slow
@pytest.mark.parametrize("family", [*ARITHMETIC, "comparisons"])
def test_family_with_one_constant(family):
    assert_all_right([each for case in families.cases(family) for each in literals.with_one_constant(case)])


@pytest.mark.slow
@pytest.mark.parametrize("family", [*ARITHMETIC, "comparisons"])
def test_family_with_only_constants(family):
    cases = families.cases(family)
    assert_all_right([each for case in cases for each in literals.with_only_constants(case, 8)])
