"""`.ftz` belongs to an instruction in PTX, and to a whole kernel on an AMD GPU.

A kernel whose arithmetic is mostly `.ftz` runs with the hardware flushing, and any other flushes by itself.
"""

from __future__ import annotations

import re
from collections import Counter

from fatpack.recompile.ptx.builder import Builder, Value
from fatpack.recompile.ptx.constant_flow import Sought
from fatpack.recompile.ptx.constants import as_float
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.syntax import Float, Instruction, Scope

_SMALLEST_NORMAL = {"half": 2.0**-14, "float": 2.0**-126, "double": 2.0**-1022}
_SMALLEST_FLOAT = 2.0**-149
_SIGN, _FRACTION = 1 << 31, (1 << 23) - 1
_DONE_IN_DOUBLES = re.compile(r"(add|sub|mul)(\.rn)?(\.sat)?\.f32")
_COST_OF_DOUBLES = 4  # As many explicit flushes.
_FLUSHES_OPERANDS = re.compile(r"(atom|red|.*\.ftz)\..*f32|.*\.f32\..*ftz.*")
_WIDENS = re.compile(r"cvt\.(\w+\.)*f32\.([su]\d+|f16)")


def _is_denormal(literal: int | Float) -> bool:
    if isinstance(literal, Float) and literal.width == 64:
        return 0 < abs(as_float(literal)) < _SMALLEST_NORMAL["float"]
    bits = literal.bits if isinstance(literal, Float) else literal
    return any(0 < word & _SIGN - 1 <= _FRACTION for word in (bits, bits >> 32))


# Whatever the kernel's mode, LLVM keeps a denormal in many of the operations that it computes itself.
DENORMAL_CONSTANT = Sought(
    _is_denormal,
    may_be_made_by=lambda it: not (_FLUSHES_OPERANDS.fullmatch(it) or _WIDENS.fullmatch(it)),
    matters_to=lambda it: bool(_FLUSHES_OPERANDS.fullmatch(it)),
)


def prefers_flushing(body: Scope) -> bool:
    counts = Counter(it.mnemonic for it in body.flattened() if isinstance(it, Instruction)).items()
    flushing = sum(count for mnemonic, count in counts if ".ftz" in mnemonic and ".f32" in mnemonic)
    return flushing > _COST_OF_DOUBLES * sum(count for it, count in counts if _DONE_IN_DOUBLES.fullmatch(it))


def flush_input(frame: Frame, value: Value) -> Value:
    """For arithmetic, which flushes its own in that mode, if it is left to the hardware."""
    is_flushed_anyway = frame.setting.flushes and value.type == "float" and not frame.meets_denormal_constant
    return value if is_flushed_anyway else flush(frame, value)


def flush(frame: Frame, value: Value) -> Value:
    builder = frame.builder
    if value in frame.flushed:
        return value
    if frame.setting.flushes and value.type == "float":
        result = builder.apply(
            "canonicalize", value
        )  # It costs nothing, unless LLVM has dropped the operation.
    else:
        is_tiny = builder.compare("olt", builder.apply("fabs", value), _SMALLEST_NORMAL[value.type])
        bits = builder.as_integer(value)
        result = builder.cast(
            "bitcast",
            builder.select(is_tiny, builder.binary("and", bits, 1 << value.bits - 1), bits),
            value.type,
        )
    frame.flushed.add(result)
    return result


def in_doubles(builder: Builder, operation: str, a: Value, b: Value) -> Value:
    """With denormals, while the hardware flushes them. Rounding twice does a sum or a product no harm."""
    exact = builder.binary(operation, _widen(builder, a), _widen(builder, b))
    magnitude, nearest = builder.apply("fabs", exact), builder.cast("fptrunc", exact, "float")
    units = builder.cast(
        "fptoui", builder.apply("roundeven", builder.binary("fmul", magnitude, 1 / _SMALLEST_FLOAT)), "i32"
    )
    tiny = builder.binary("or", units, builder.binary("and", builder.split(exact, 2)[1], _SIGN))
    is_tiny = builder.compare("olt", magnitude, _SMALLEST_NORMAL["float"])
    return builder.cast("bitcast", builder.select(is_tiny, tiny, builder.as_integer(nearest)), "float")


def _widen(builder: Builder, value: Value) -> Value:
    bits, wide = builder.as_integer(value), builder.cast("fpext", value, "double")
    units = builder.cast("uitofp", builder.binary("and", bits, _FRACTION), "double")
    tiny = builder.apply("copysign", builder.binary("fmul", units, _SMALLEST_FLOAT), wide)
    return builder.select(
        builder.compare("ule", builder.binary("and", bits, _SIGN - 1), _FRACTION), tiny, wide
    )
