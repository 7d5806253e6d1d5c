"""`.ftz` belongs to an instruction in PTX, and to a whole kernel on an AMD GPU.

A kernel whose arithmetic is mostly `.ftz` runs with the hardware flushing, and any other flushes by itself.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from fatpack.recompile.ptx.builder import Builder, Value
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.syntax import Instruction, Scope

_SMALLEST_NORMAL = {"half": 2.0**-14, "float": 2.0**-126, "double": 2.0**-1022}
_SMALLEST_FLOAT = 2.0**-149
_SIGN, _FRACTION = 1 << 31, (1 << 23) - 1
_DONE_IN_DOUBLES = re.compile(r"(add|sub|mul)(\.rn)?(\.sat)?\.f32")
_COST_OF_DOUBLES = 4  # As many explicit flushes.


def _mnemonics(scope: Scope) -> Iterator[str]:
    for statement in scope.statements:
        if isinstance(statement, Instruction):
            yield statement.mnemonic
        elif isinstance(statement, Scope):
            yield from _mnemonics(statement)


def prefers_flushing(body: Scope) -> bool:
    counts = Counter(_mnemonics(body)).items()
    flushing = sum(count for mnemonic, count in counts if ".ftz" in mnemonic and ".f32" in mnemonic)
    return flushing > _COST_OF_DOUBLES * sum(count for it, count in counts if _DONE_IN_DOUBLES.fullmatch(it))


def flush_input(frame: Frame, value: Value) -> Value:
    """For arithmetic, which flushes its own in that mode."""
    return value if frame.setting.flushes and value.type == "float" else flush(frame, value)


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
