"""What float instructions share: packed pairs, `.ftz`, `.sat` and `.relu`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fatpack.recompile.ptx.builder import Builder, Value
from fatpack.recompile.ptx.denormals import flush, flush_input
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.types import BF16, F32, Type

FLOATS, ROUNDINGS = ("f", "bf"), ("rn", "rz", "rm", "rp")
TF32_BITS = 0xFFFF_E000  # Those of a float that count.


def takes_ftz(site: Site, type: Type, keeps_denormals: bool = False) -> bool:
    """`keeps_denormals` says that the operation does so in either mode of the hardware."""
    flushes = type.kind == "f" and bool(site.take("ftz"))
    if not (flushes or keeps_denormals) and type.element in (F32, BF16):
        site.frame.need_denormals()
    return flushes


def elementwise(
    site: Site,
    type: Type,
    count: int,
    compute: Callable[[Sequence[Value]], Value],
    keeps_denormals: bool = False,
) -> None:
    frame, (result, *operands) = site.frame, site.operands(1 + count)
    flushes, limit = takes_ftz(site, type, keeps_denormals), site.take("sat", "relu")
    values = []
    for sources in zip(*(site.halves(it, type) for it in operands), strict=True):
        value = compute([flush_input(frame, it) for it in sources] if flushes else sources)
        values.append(limited(site.builder, flush(frame, value) if flushes else value, limit))
    site.write_halves(result, values)


def widened(builder: Builder, value: Value) -> Value:
    """LLVM takes the result of `fpext` for quiet, though from bfloat it only shifts the bits."""
    if value.type == "bfloat":
        return builder.cast("bitcast", builder.binary("shl", builder.resize(value, 32), 16), "float")
    return builder.cast("fpext", value, "float") if value.bits == 16 else value


def limited(builder: Builder, value: Value, limit: str) -> Value:
    """On the bits, which no mode flushes. `.sat` makes a NaN zero, and `.relu` keeps it."""
    if not limit:
        return value
    is_nan = builder.compare("uno", value, value)
    positive = builder.apply("smax", builder.as_integer(value), 0)
    if limit == "relu":
        return builder.cast(
            "bitcast", builder.select(is_nan, (1 << value.bits - 1) - 1, positive), value.type
        )
    one = builder.as_integer(Value(value.type, "1.0"))
    return builder.cast(
        "bitcast", builder.select(is_nan, 0, builder.apply("smin", positive, one)), value.type
    )
