"""Approximate instructions, with the manual's special cases and error bounds."""

import math

from tests.equipment.ptx_reference.case import instruction, on_each_half, spellings
from tests.equipment.ptx_reference.expectations import AnyNan, Near, Pair, Unspecified
from tests.equipment.ptx_reference.families.floats import divide, finish, is_special
from tests.equipment.ptx_reference.formats import BF16, F16, F32, FORMATS, Format
from tests.equipment.ptx_reference.types import element

UPPER_WORD = Format(11, 20)
# The manual gives no bounds for doubles. These are the ones for singles, and two units in the upper word.
ROOT_ERROR, UPPER_WORD_ULPS = 2**-22.9, 2


def _ulps(form, value, count):
    return value, float(count * form.ulp(value))


def _relative(form, value, bound):
    # A subnormal result has too few bits for a relative bound.
    return value, max(abs(value) * bound, float(form.ulp(0)))


# Each function below gives the one right value, or a value and the error allowed, or None for no promise.


def reciprocal(form, a):
    return (
        divide(1.0, a) if is_special(a) else _ulps(form, 1 / a, UPPER_WORD_ULPS if form is UPPER_WORD else 1)
    )


def full_quotient(form, a, b):
    return divide(a, b) if is_special(a) or is_special(b) else _ulps(form, a / b, 2)


def fast_quotient(form, a, b):
    if 2.0**126 < abs(b) < math.inf:
        return a * math.copysign(0, b)
    return None if 0 < abs(b) < 2.0**-126 else full_quotient(form, a, b)


def _outside_the_domain(form, a):
    """The tables name negative normal numbers only."""
    return None if form.is_subnormal(form.encode(a)) else math.nan


def root(form, a):
    if a < 0:
        return _outside_the_domain(form, a)
    return a if is_special(a) else _relative(form, math.sqrt(a), 2**-23)


def reciprocal_root(form, a):
    if a < 0:
        return _outside_the_domain(form, a)
    if is_special(a):
        return divide(1.0, a)
    value = 1 / math.sqrt(a)
    return _ulps(form, value, UPPER_WORD_ULPS) if form is UPPER_WORD else _relative(form, value, ROOT_ERROR)


def _periodic(function, a):
    if is_special(a):
        return function(a) if a == 0 else math.nan
    if abs(a) > 100 * math.pi:
        return None
    return function(a), 2**-20.5 if abs(a) <= 2 * math.pi else 2**-14.7


def logarithm(form, a):
    if a < 0:
        return _outside_the_domain(form, a)
    if is_special(a):
        return -math.inf if a == 0 else a
    return (math.log2(a), 2**-22) if 0.5 < a < 2 else _relative(form, math.log2(a), 2**-22)


def power(form, a):
    if is_special(a):
        return 2.0**a
    value = 2.0 ** min(max(a, -200), 200)
    if form is not F32:
        return _relative(form, value, {F16: 2**-9.9, BF16: 2**-7}[form])
    return _ulps(form, value if a >= 128 else form.decode(form.encode(value)), 2)


def hyperbolic_tangent(form, a):
    if is_special(a) or (form is F32 and abs(a) < 2.0**-126):
        return math.tanh(a)
    if form is F32:
        return _relative(form, math.tanh(a), 2**-11)
    return math.tanh(a), {F16: 2**-10.987, BF16: 2**-8}[form]


FUNCTIONS = {
    "rcp.approx": reciprocal,
    "div.approx": fast_quotient,
    "div.full": full_quotient,
    "sqrt.approx": root,
    "rsqrt.approx": reciprocal_root,
    "sin.approx": lambda _, a: _periodic(math.sin, a),
    "cos.approx": lambda _, a: _periodic(math.cos, a),
    "lg2.approx": logarithm,
    "ex2.approx": power,
    "tanh.approx": hyperbolic_tangent,
}


def _expect(form, number_format, *operands):
    flush, function = ".ftz" in form, FUNCTIONS[".".join(form.split(".")[:2])]
    result = function(number_format, *(number_format.decode(each, flush) for each in operands))
    if result is None:
        return Unspecified()
    return (
        Near(number_format, *result, flush)
        if isinstance(result, tuple)
        else finish(number_format, result, ())
    )


def _approximation(form):
    name = form.rpartition(".")[2]
    meaning = on_each_half(name, lambda *operands: _expect(form, FORMATS[element(name)], *operands))
    return instruction(form, name, [name] * (2 if form.startswith("div") else 1), meaning, 384)


def _on_the_upper_word(form):
    def meaning(a):
        upper = _expect(form, UPPER_WORD, a >> 32)
        if isinstance(upper, AnyNan) and UPPER_WORD.is_nan(a >> 32):
            upper = 0x7FFFFFFF
        return Pair(0, upper, 32)

    return instruction(form, "f64", ["f64"], meaning, 384)


def cases():
    singles = "|".join(name for name in FUNCTIONS if name != "tanh.approx")
    forms = [
        *spellings(singles, "|ftz", "f32"),
        *spellings("tanh.approx", "f32|f16|f16x2|bf16|bf16x2"),
        *spellings("ex2.approx", "f16|f16x2|ftz.bf16|ftz.bf16x2"),
        "rsqrt.approx.f64",
    ]
    yield from map(_approximation, forms)
    yield from map(_on_the_upper_word, spellings("rcp|rsqrt", "approx.ftz.f64"))
