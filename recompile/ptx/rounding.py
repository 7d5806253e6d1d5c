"""Directed rounding, where the hardware rounds to nearest: the error's sign says whether to step."""

from __future__ import annotations

from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.frame import Frame

TO_ODD = "odd"  # What is rounded so can be rounded again, to a narrower type, without harm.
_MODE_NUMBERS = {"rz": 0, "rn": 1, "rp": 2, "rm": 3}  # For llvm.set.rounding.
# Only a call keeps other arithmetic from being moved between the two changes of mode.
_DOUBLE_FMA = """define internal double @"fma.{mode}"(double %a, double %b, double %c)
    noinline norecurse strictfp #0 {{
call void @llvm.set.rounding(i32 {number}) strictfp
%r = call double @llvm.experimental.constrained.fma(double %a, double %b, double %c,
    metadata !"round.dynamic", metadata !"fpexcept.strict") strictfp
call void @llvm.set.rounding(i32 1) strictfp
ret double %r
}}"""


def step(builder: Builder, nearest: Value, error: Value, mode: str) -> Value:
    """`error` has the sign of the exact result less `nearest`. If it is zero or NaN, that is exact."""
    bits = builder.as_integer(nearest)
    is_negative, is_above, is_below = (
        builder.compare("slt", bits, 0),
        *(builder.compare(it, error, 0) for it in ("ogt", "olt")),
    )
    is_further = builder.select(is_negative, is_below, is_above)
    if mode == "rz":
        moves = builder.select(is_negative, is_above, is_below)
    elif mode == TO_ODD:
        moves = builder.binary(
            "and", builder.binary("or", is_above, is_below), builder.invert(builder.resize(bits, 1))
        )
    else:
        moves = is_above if mode == "rp" else is_below
    neighbour = builder.binary("add", bits, builder.select(is_further, number(bits.type, 1), -1))
    return builder.cast("bitcast", builder.select(moves, neighbour, bits), nearest.type)


def _sum_error(builder: Builder, a: Value, b: Value, total: Value) -> Value:
    """Exact, and of the right sign where the sum of finite terms overflows."""
    is_larger = builder.compare("oge", builder.apply("fabs", a), builder.apply("fabs", b))
    large, small = builder.select(is_larger, a, b), builder.select(is_larger, b, a)
    return builder.binary("fsub", small, builder.binary("fsub", total, large))


def _with_signed_zero(builder: Builder, result: Value, mode: str, of_negations: Value) -> Value:
    """Terms that cancel give -0 when rounding down, and +0 otherwise."""
    if mode != "rm":
        return result
    return builder.apply("copysign", result, builder.negate(of_negations))


def add(builder: Builder, a: Value, b: Value, mode: str) -> Value:
    total = builder.binary("fadd", a, b)
    result = step(builder, total, _sum_error(builder, a, b, total), mode)
    return _with_signed_zero(builder, result, mode, builder.binary("fsub", builder.negate(a), b))


def _fraction_and_exponent(builder: Builder, value: Value) -> tuple[Value, Value]:
    """On fractions, an error cannot underflow."""
    pair = builder.intrinsic("frexp", f"{{{value.type}, i32}}", value)
    return builder.make(value.type, f"extractvalue {pair}, 0"), builder.make("i32", f"extractvalue {pair}, 1")


def multiply(builder: Builder, a: Value, b: Value, mode: str) -> Value:
    (x, m), (y, n) = (_fraction_and_exponent(builder, it) for it in (a, b))
    product = builder.binary("fmul", a, b)
    scaled = builder.intrinsic(
        "ldexp", a.type, product, builder.binary("sub", 0, builder.binary("add", m, n))
    )
    return step(builder, product, builder.apply("fma", x, y, builder.negate(scaled)), mode)


def divide(builder: Builder, a: Value, b: Value, mode: str) -> Value:
    (x, m), (y, n) = (_fraction_and_exponent(builder, it) for it in (a, b))
    quotient = builder.binary("fdiv", a, b)
    scaled = builder.intrinsic("ldexp", a.type, quotient, builder.binary("sub", n, m))
    remainder = builder.apply("fma", builder.negate(scaled), y, x)
    return step(builder, quotient, builder.binary("fmul", remainder, y), mode)


def square_root(builder: Builder, a: Value, mode: str) -> Value:
    root = builder.apply("sqrt", a)
    fraction, exponent = _fraction_and_exponent(builder, root)
    scaled = builder.intrinsic("ldexp", a.type, a, builder.binary("mul", exponent, -2))
    return step(builder, root, builder.apply("fma", builder.negate(fraction), fraction, scaled), mode)


def multiply_add(frame: Frame, a: Value, b: Value, c: Value, mode: str) -> Value:
    builder = frame.builder
    if a.type == "double":
        frame.needs.helpers[_DOUBLE_FMA.format(mode=mode, number=_MODE_NUMBERS[mode])] = None
        return builder.make("double", f'call double @"fma.{mode}"({a}, {b}, {c})')
    nearest = builder.apply("fma", a, b, c)
    x, y, addend, rounded = (builder.cast("fpext", it, "double") for it in (a, b, c, nearest))
    product = builder.binary("fmul", x, y)  # It is exact.
    total = builder.binary("fadd", product, addend)
    error = builder.binary(
        "fadd", builder.binary("fsub", total, rounded), _sum_error(builder, product, addend, total)
    )
    negations = builder.apply("fma", builder.negate(a), b, builder.negate(c))
    return _with_signed_zero(builder, step(builder, nearest, error, mode), mode, negations)


def narrow(builder: Builder, value: Value, type: str, mode: str) -> Value:
    nearest = builder.cast("fptrunc", value, type)
    if mode == "rn":
        return nearest
    return step(
        builder, nearest, builder.binary("fsub", value, builder.cast("fpext", nearest, value.type)), mode
    )


def from_integer(builder: Builder, value: Value, is_signed: bool, type: str, mode: str) -> Value:
    convert = "sitofp" if is_signed else "uitofp"
    if type in ("half", "bfloat"):
        return narrow(
            builder,
            from_integer(builder, value, is_signed, "float", "rn" if value.bits < 32 else TO_ODD),
            type,
            mode,
        )
    nearest = builder.cast(convert, value, type)
    if mode == "rn":
        return nearest
    low, high = builder.split(builder.resize(value, 64, is_signed), 2)
    upper = builder.binary("fmul", builder.cast(convert, high, "double"), 2.0**32)
    difference = builder.binary("fsub", upper, builder.cast("fpext", nearest, "double"))
    return step(
        builder, nearest, builder.binary("fadd", difference, builder.cast("uitofp", low, "double")), mode
    )
