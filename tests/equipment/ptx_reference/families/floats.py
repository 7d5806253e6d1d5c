"""Floating-point arithmetic that has one right answer."""

import math
from fractions import Fraction

from tests.equipment.ptx_reference.case import instruction, on_each_half, spellings, with_constant
from tests.equipment.ptx_reference.expectations import AnyNan, OneOf
from tests.equipment.ptx_reference.formats import F32, F64, FORMATS, ROUNDINGS, is_negative
from tests.equipment.ptx_reference.types import element

ROOT_BITS = 1200  # Beyond the last bit of any format.
ROWS = {1: 128, 2: 384, 3: 384}


def is_special(value):
    """Zeros, infinities and NaNs stay floats, which know IEEE's rules. The rest may be Fractions."""
    return isinstance(value, float) and (value == 0 or not math.isfinite(value))


def _stand_in(value):
    return value if is_special(value) else -1.0 if value < 0 else 1.0


def multiply(a, b):
    return _stand_in(a) * _stand_in(b) if is_special(a) or is_special(b) else Fraction(a) * Fraction(b)


def add(a, b, rounding):
    if any(is_special(each) and each != 0 for each in (a, b)):
        return _stand_in(a) + _stand_in(b)
    signs = is_negative(a), is_negative(b)
    return Fraction(a) + Fraction(b) or (-0.0 if (any if rounding == "rm" else all)(signs) else 0.0)


def divide(a, b):
    if b == 0:
        return _stand_in(a) * math.copysign(math.inf, b)
    return _stand_in(a) / _stand_in(b) if is_special(a) or is_special(b) else Fraction(a) / Fraction(b)


def square_root(a):
    """Exact, or so close that every rounding treats it as the true root."""
    if a < 0 or is_special(a):
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**ROOT_BITS)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2 << ROOT_BITS)


def extreme(choose, modifiers, a, b):
    numbers = [each for each in (a, b) if not math.isnan(each)]
    if len(numbers) < (2 if "NaN" in modifiers else 1):
        return math.nan
    if "xorsign" in modifiers:
        return math.copysign(choose(map(abs, numbers)), -1 if is_negative(a) != is_negative(b) else 1)
    return choose(numbers, key=lambda each: (each, not is_negative(each)))


def rounding_of(modifiers):
    return next((each for each in modifiers if each in ROUNDINGS), "rn")


def finish(form, value, modifiers):
    """What an instruction with these modifiers may write, for an exact result."""
    bits = form.encode(value, rounding_of(modifiers))
    if form.is_nan(bits):
        return 0 if "sat" in modifiers else AnyNan(form)
    if "satfinite" in modifiers and form.magnitude(bits) == form.infinity:
        bits -= 1
    if bits & form.sign and "sat" in modifiers:
        return 0
    if bits & form.sign and "relu" in modifiers:
        return OneOf((0, bits)) if bits == form.sign else 0
    if "sat" in modifiers:
        bits = min(bits, form.one)
    if "ftz" not in modifiers:
        return bits
    # The manual does not say whether a result is subnormal before it is rounded, or after.
    if form.magnitude(bits) == form.least_normal and abs(value) < form.decode(form.least_normal):
        return OneOf((bits, bits & form.sign))
    return form.flush(bits)


# For each opcode, its count of operands and its exact result.
OPERATIONS = {
    "add": (2, lambda modifiers, a, b: add(a, b, rounding_of(modifiers))),
    "sub": (2, lambda modifiers, a, b: add(a, -b, rounding_of(modifiers))),
    "mul": (2, lambda _, a, b: multiply(a, b)),
    "fma": (3, lambda modifiers, a, b, c: add(multiply(a, b), c, rounding_of(modifiers))),
    "mad": (3, lambda modifiers, a, b, c: add(multiply(a, b), c, rounding_of(modifiers))),
    "div": (2, lambda _, a, b: divide(a, b)),
    "rcp": (1, lambda _, a: divide(1.0, a)),
    "sqrt": (1, lambda _, a: square_root(a)),
    "abs": (1, lambda _, a: abs(a)),
    "neg": (1, lambda _, a: -a),
    "min": (2, lambda modifiers, a, b: extreme(min, modifiers, a, b)),
    "max": (2, lambda modifiers, a, b: extreme(max, modifiers, a, b)),
    "copysign": (2, lambda _, a, b: math.copysign(b, a)),
}


def operation(form):
    opcode, *modifiers, name = form.split(".")
    (count, exact), number_format = OPERATIONS[opcode], FORMATS[element(name)]

    def meaning(*operands):
        values = (number_format.decode(each, "ftz" in modifiers) for each in operands)
        return finish(number_format, exact(modifiers, *values), modifiers)

    rows = ROWS[count] // (2 if name.endswith("x2") else 1)
    return instruction(form, name, [name] * count, on_each_half(name, meaning), rows)


def cases():
    directed, halves, brains = "rn|rz|rm|rp", "f16|f16x2", "bf16|bf16x2"
    forms = [
        *spellings("add|sub|mul", f"|{directed}", "f32|ftz.f32|f64"),
        *spellings("fma|div|rcp|sqrt", directed, "f32|ftz.f32|f64"),
        *spellings("add|sub|mul|fma.rn|add.rp|mul.rz|fma.rm", "|ftz", "sat.f32"),
        *spellings("mad", "rn|rz", "f32|ftz.sat.f32|f64"),
        *spellings("add|sub|mul|fma.rn", "|ftz|sat|ftz.sat", halves),
        *spellings("add|sub|mul|fma.rn|fma.rn.relu|abs|neg", brains),
        *spellings("add|sub|mul", "rn", "f16|bf16x2"),
        *spellings("fma.rn", "|ftz", "relu", halves),
        *spellings("abs|neg", "|ftz", f"f32|{halves}"),
        *spellings("abs|neg|min|max|copysign", "f64"),
        *spellings("min|max", "|ftz|NaN|xorsign.abs|ftz.NaN.xorsign.abs", f"f32|{halves}"),
        *spellings("min|max", "|NaN|xorsign.abs", brains),
        "copysign.f32",
    ]
    yield from map(operation, forms)
    # An optimiser may drop these operations, and with them the flush, the sign of zero or the rounding.
    for form, value in (("mul.ftz.f32", 1), ("add.ftz.f32", -0.0), ("add.rm.f32", 0), ("div.rn.f32", 3)):
        yield with_constant(operation(form), 1, F32.encode(value))
    yield with_constant(operation("mul.f32"), 1, 3)
    yield with_constant(operation("div.rn.f64"), 1, F64.encode(3))
