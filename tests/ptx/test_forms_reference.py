"""The reference agrees with the host's arithmetic, and its cases tell near misses apart."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tests.equipment.ptx import compile_ptx
from tests.equipment.ptx_reference import families, judging, kernels
from tests.equipment.ptx_reference.expectations import allows
from tests.equipment.ptx_reference.families import floats
from tests.equipment.ptx_reference.formats import FORMATS
from tests.equipment.ptx_reference.operands import table

HOST = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "sqrt": np.sqrt}
# A family, one of its cases, and an edit that makes it slightly wrong.
NEAR_MISSES = [
    ("floats", "add.rz.f32", ".rz", ".rn"),
    ("floats", "add.ftz.f32", ".ftz", ""),
    ("floats", "sqrt.rp.f64", ".rp", ".rn"),
    ("floats", "fma.rm.f64", ".rm", ".rz"),
    ("floats", "min.f16x2", "min", "min.NaN"),
    ("floats", "mul.f16", "mul", "mul.ftz"),
    ("approximations", "ex2.approx.f32", ".f32", ".ftz.f32"),
    ("approximations", "rcp.approx.f32", "%a;", "%a; add.f32 %d0, %d0, 0f00000004;"),
    ("approximations", "sin.approx.f32", "%a;", "%a; mul.f32 %d0, %d0, 0f3F800010;"),
    (
        "conversions",
        "cvt.rn.f16.f64",
        "cvt.rn.f16.f64 %d0, %a",
        "cvt.rn.f32.f64 %t0, %a; cvt.rn.f16.f32 %d0, %t0",
    ),
    (
        "conversions",
        "cvt.rn.f32.s64",
        "cvt.rn.f32.s64 %d0, %a",
        "cvt.rn.f64.s64 %w0, %a; cvt.rn.f32.f64 %d0, %w0",
    ),
    ("comparisons", "setp.ne.f32 %d0, %a, %b", ".ne", ".neu"),
    ("bits", "shf.l.wrap.b32", ".wrap", ".clamp"),
    ("carries", "addc.u64 after add", "addc.u64", "addc.cc.u64"),
    ("memory", "ld.shared.s8 from shared into b32", ".s8", ".u8"),
    ("atomics", "atom.global.max.s64 in global", ".s64", ".u64"),
    ("barriers", "bar.sync 0; on dynamic shared", "bar.sync 0;", ""),
    ("warps", "vote.sync.uni.pred %d0, %p0 in halves", "%p0, %t6", "%p0, -1"),
    ("matrix_products", "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16", "%a_0, %a_1}", "%a_1, %a_0}"),
    ("matrix_products", "mma.sync.aligned.m8n8k16.row.col.satfinite.s32.s8.s8.s32", ".satfinite", ""),
    ("matrix_products", "mma.sync.aligned.m8n8k4.row.col.rm.f64.f64.f64.f64", ".rm", ".rz"),
]


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
@pytest.mark.parametrize("opcode", HOST)
def test_rounding_to_nearest_agrees_with_the_host(opcode, name):
    case, width = floats.operation(f"{opcode}.rn.{name}"), FORMATS[name].width
    rows = table(case.inputs, 1024)
    with np.errstate(all="ignore"):
        results = HOST[opcode](*np.array(rows, f"u{width // 8}").view(f"f{width // 8}").T)
    for row, (expected,), bits in zip(rows, case.expect(rows), results.view(f"u{width // 8}"), strict=True):
        assert allows(expected, int(bits), width), row


@pytest.mark.parametrize("name", FORMATS)
def test_directed_roundings_are_the_neighbours_of_the_exact_value(name):
    form = FORMATS[name]
    for row in table((name, name), 1024):
        a, b = map(form.decode, row)
        if math.isfinite(a) and math.isfinite(b) and a and b:
            exact = Fraction(a) * Fraction(b)
            down, up, inward = (form.encode(exact, each) for each in ("rm", "rp", "rz"))
            assert form.decode(down) <= exact <= form.decode(up)
            assert abs(up - down) == (form.decode(down) != exact) and inward == min(down, up)


@pytest.mark.parametrize(("family", "name", "right", "wrong"), NEAR_MISSES)
def test_a_near_miss_is_caught(family, name, right, wrong):
    (case,) = (each for each in families.cases(family) if each.name == name)
    planned = kernels.plan([replace(case, body=case.body.replace(right, wrong))])
    assert judging.mistakes(judging.Emulated(compile_ptx(kernels.module_text(planned)).image), planned)
