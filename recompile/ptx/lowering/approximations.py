"""Instructions that need only keep within an error bound. The GPU's own approximations are within one ulp."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from math import e, log2

from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.denormals import flush
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.lowering.elementwise import FLOATS, elementwise
from fatpack.recompile.ptx.site import Site

_ONE_ULP = ", !fpmath !{float 1.0}"  # LLVM then scales denormals around the instruction, if they are kept.
_LINEAR_TANH = 2.0**-6  # Below it, tanh x is x within the bound of 2**-11.
_HUGE_DIVISOR = 2.0**126
_UPPER_WORD, _UPPER_NAN = 0xFFFFFFFF << 32, 0x7FFFFFFF << 32


def _reciprocal(builder: Builder, a: Value) -> Value:
    return builder.make(a.type, f"fdiv {number(a.type, 1)}, {a.text}{_ONE_ULP if a.type == 'float' else ''}")


def _reciprocal_root(builder: Builder, a: Value) -> Value:
    if a.type == "double":
        return _reciprocal(builder, builder.apply("sqrt", a))
    is_small = builder.compare("olt", a, 2.0**-100)
    scaled = builder.binary("fmul", a, builder.select(is_small, number(a.type, 2.0**24), 1))
    return builder.binary(
        "fmul", builder.apply("amdgcn.rsq", scaled), builder.select(is_small, number(a.type, 2.0**12), 1)
    )


def _tanh(builder: Builder, a: Value) -> Value:
    (factor,) = struct.unpack("f", struct.pack("f", 2 * log2(e)))
    power = builder.apply("amdgcn.exp2", builder.binary("fmul", a, factor))
    value = builder.apply("fma", builder.apply("amdgcn.rcp", builder.binary("fadd", power, 1)), -2, 1)
    return builder.select(builder.compare("olt", builder.apply("fabs", a), _LINEAR_TANH), a, value)


def _quotient_of_normals(frame: Frame, a: Value, b: Value) -> Value:
    """The product with the reciprocal, as on NVIDIA's GPUs, and one correction to be sure of two ulps."""
    builder = frame.builder
    reciprocal = flush(frame, builder.apply("amdgcn.rcp", b))  # The GPU would, but not LLVM for a constant.
    rough = builder.binary("fmul", a, reciprocal)
    better = builder.apply("fma", builder.apply("fma", builder.negate(rough), b, a), reciprocal, rough)
    return builder.select(builder.compare("one", better, 0), better, rough)


def _quotient(builder: Builder, a: Value, b: Value) -> Value:
    """A divisor whose reciprocal is denormal counts as infinite."""
    is_huge = builder.compare("ogt", builder.apply("fabs", b), _HUGE_DIVISOR)
    return builder.binary("fdiv", a, builder.select(is_huge, builder.binary("fmul", b, float("inf")), b))


def _upper_word(builder: Builder, value: Value) -> Value:
    return builder.cast("bitcast", builder.binary("and", builder.as_integer(value), _UPPER_WORD), "double")


def _with_canonical_nan(builder: Builder, value: Value) -> Value:
    bits = builder.select(builder.compare("uno", value, value), _UPPER_NAN, builder.as_integer(value))
    return builder.cast("bitcast", bits, "double")


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "rcp": _reciprocal,
    "rsqrt": _reciprocal_root,
    "sqrt": lambda builder, a: builder.make(a.type, f"call {a.type} @llvm.sqrt({a}){_ONE_ULP}"),
    "ex2": lambda builder, a: builder.apply("exp2", a),
    "lg2": lambda builder, a: builder.apply("log2", a),
    "sin": lambda builder, a: builder.apply("sin", a),
    "cos": lambda builder, a: builder.apply("cos", a),
    "tanh": _tanh,
    "div": _quotient,
}


def approximate(site: Site) -> None:
    builder, opcode = site.builder, site.opcode
    widths = (32, 64) if opcode in ("rcp", "rsqrt") else (16, 32) if opcode in ("ex2", "tanh") else (32,)
    type, function = site.type(FLOATS, widths, may_be_packed=True), _FUNCTIONS[opcode]
    is_full, flushes = site.need("approx", *["full"] * (opcode == "div")) == "full", "ftz" in site.modifiers
    flushes_bfloat = type.kind == "bf" and site.take("ftz")

    def compute(operands: Sequence[Value]) -> Value:
        if is_full:
            return builder.binary("fdiv", *operands)
        if type.bits == 64 and flushes:  # These see only the upper word, and give only that.
            value = function(builder, _upper_word(builder, operands[0]))
            return _upper_word(builder, _with_canonical_nan(builder, value))
        if opcode == "div" and flushes:
            return _quotient_of_normals(site.frame, *operands)
        if type.bits > 16:
            return function(builder, *operands)
        wide = builder.cast("fpext", operands[0], "float")
        value = builder.apply("amdgcn.exp2", wide) if flushes_bfloat else function(builder, wide)
        return builder.cast("fptrunc", value, type.element.ir)

    elementwise(site, type, 2 if opcode == "div" else 1, compute)


LOWERINGS = dict.fromkeys(("rsqrt", "ex2", "lg2", "sin", "cos", "tanh"), approximate)
