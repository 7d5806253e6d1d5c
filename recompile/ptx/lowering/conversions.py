"""`cvt`."""

from __future__ import annotations

from fatpack.recompile.ptx import rounding
from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.denormals import flush, flush_input
from fatpack.recompile.ptx.errors import UnsupportedError
from fatpack.recompile.ptx.lowering.elementwise import ROUNDINGS, TF32_BITS, limited, widened
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.types import BF16, F16, F32, F64, S32, Type

_TO_INTEGRAL = {"rni": "roundeven", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_INFINITY = {F16: 0x7C00, BF16: 0x7F80}
_TF32_UNIT, _TF32_NAN = -TF32_BITS % (1 << 32), TF32_BITS & 0x7FFF_FFFF
_PACKED = ("u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2")


def _pack(site: Site) -> None:
    """Two saturated integers, below as much of a third operand as fits."""
    builder, name = site.builder, site.instruction.mnemonic.partition(".sat.")[2].partition(".")[0]
    if name not in _PACKED:
        raise UnsupportedError("it has no translation for these types")
    site.need("sat")
    site.take(name)  # Those below a byte are no types elsewhere.
    to = Type(name[0], int(name[1:]))
    result, *operands = site.operands(3 + (to.bits < 16))
    a, b, *rest = site.read_all(operands, S32)
    packed = rest[0] if rest else number("i32", 0)
    for value in (a, b):
        field = builder.binary("and", _saturated(builder, value, S32, to), (1 << to.bits) - 1)
        packed = builder.binary("or", builder.binary("shl", packed, to.bits), field)
    site.write(result, packed)


def _to_tf32(site: Site) -> None:
    """A float whose low 13 bits are clear. Rounding the bits carries into the exponent as it should."""
    builder, type, (result, source) = site.builder, site.type("f", (32,)), site.operands(2)
    value, mode = site.read(source, type), site.need("rna", "rn", "rz")
    bits, half = builder.as_integer(value), _TF32_UNIT // 2
    if mode == "rn":
        is_odd = builder.compare("ne", builder.binary("and", bits, _TF32_UNIT), 0)
        bits = builder.binary("add", bits, builder.select(is_odd, number("i32", half), half - 1))
    elif mode == "rna":
        bits = builder.binary("add", bits, half)
    bits = builder.binary("and", bits, TF32_BITS)
    if site.take("satfinite"):
        is_infinite = builder.compare("eq", builder.binary("shl", bits, 1), _INFINITY[BF16] << 17)
        bits = builder.select(is_infinite, builder.binary("sub", bits, _TF32_UNIT), bits)
    if site.take("relu"):
        bits = builder.apply("smax", bits, 0)
    site.write(result, builder.select(builder.compare("uno", value, value), _TF32_NAN, bits))


def _convert(site: Site) -> None:
    if site.take("pack"):
        _pack(site)
        return
    if site.take("tf32"):
        _to_tf32(site)
        return
    to, source = site.types(2)
    result, *operands = site.operands(1 + to.lanes)
    if (
        source.lanes > 1
        or "pred" in (to.kind, source.kind)
        or (to.lanes > 1 and not (to.is_float and source == F32))
    ):
        raise UnsupportedError("it has no translation for these types")
    values = site.read_all(operands[::-1], source)
    if to.is_float:
        site.write_halves(result, _to_floats(site, values, source, to.element))
    else:
        convert = _float_to_integer if source.is_float else _between_integers
        site.write(result, convert(site, values[0], source, to), to.is_signed)


def _saturated(builder: Builder, value: Value, source: Type, to: Type) -> Value:
    if source.is_signed and (not to.is_signed or to.bits < source.bits):
        value = builder.apply("smax", value, -(1 << to.bits - 1) if to.is_signed else 0)
    if to.bits - to.is_signed < source.bits - source.is_signed:
        value = builder.apply(
            f"{'s' if source.is_signed else 'u'}min", value, (1 << to.bits - to.is_signed) - 1
        )
    return value


def _between_integers(site: Site, value: Value, source: Type, to: Type) -> Value:
    if site.take("sat"):
        value = _saturated(site.builder, value, source, to)
    return site.builder.resize(value, to.bits, source.is_signed)


def _float_to_integer(site: Site, value: Value, source: Type, to: Type) -> Value:
    """It always saturates. A NaN gives zero, or the top bit alone where either type has 64 bits."""
    builder, mode = site.builder, site.need(*_TO_INTEGRAL)
    site.take("sat")
    if site.take("ftz") and source == F32:
        value = flush_input(site.frame, value)
    elif mode in ("rmi", "rpi") and source in (F32, BF16):
        site.frame.need_denormals()
    value = widened(builder, value)
    whole = value if mode == "rzi" else builder.apply(_TO_INTEGRAL[mode], value)
    result = builder.intrinsic(f"fpto{'s' if to.is_signed else 'u'}i.sat", to.ir, whole)
    if 64 in (source.bits, to.bits):
        return builder.select(builder.compare("uno", value, value), 1 << to.bits - 1, result)
    return result


def _to_floats(site: Site, values: list[Value], source: Type, to: Type) -> list[Value]:
    builder, frame = site.builder, site.frame
    mode, flushes = site.take(*ROUNDINGS, *_TO_INTEGRAL), site.take("ftz")
    limit, stays_finite = site.take("sat", "relu"), to in _INFINITY and site.take("satfinite")
    if source.is_float and _meets_denormals(source, to, mode, bool(flushes)):
        frame.need_denormals()
    results = []
    for value in values:
        if flushes and source == F32:
            value = flush(frame, value)
        value = _to_float(builder, value, source, to, mode)
        if flushes and to == F32:
            value = flush(frame, value)
        results.append(limited(builder, _finite(builder, value, to) if stays_finite else value, limit))
    return results


def _meets_denormals(source: Type, to: Type, mode: str, flushes: bool) -> bool:
    """Whether flushing in the hardware could change the result. Between f32 and bf16 only bits move."""
    if mode in ("rz", "rm", "rp") or (BF16 in (source, to) and (F64 in (source, to) or mode in _TO_INTEGRAL)):
        return True
    return not flushes and F32 in (source, to) and (F64 in (source, to) or mode in ("rmi", "rpi"))


def _to_float(builder: Builder, value: Value, source: Type, to: Type, mode: str) -> Value:
    if not source.is_float:
        if mode not in ROUNDINGS:
            raise UnsupportedError("it needs .rn, .rz, .rm or .rp")
        return rounding.from_integer(builder, value, source.is_signed, to.ir, mode)
    if mode in _TO_INTEGRAL:
        value, mode = builder.apply(_TO_INTEGRAL[mode], widened(builder, value)), "rn"
    elif source != to:
        value = widened(builder, value)
    if value.bits <= to.bits:
        return builder.cast("fpext", value, to.ir)
    if value.bits == 64 and to.bits == 16:
        value = rounding.narrow(builder, value, "float", rounding.TO_ODD)
    elif to == F16:  # LLVM would merge it with a product into v_fma_mix, whose addend of +0 loses a -0.
        value = builder.make("float", f'call float asm "", "=v,0"({value}) nounwind memory(none)')
    return rounding.narrow(builder, value, to.ir, mode or "rn")


def _finite(builder: Builder, value: Value, type: Type) -> Value:
    bits = builder.as_integer(value)
    is_infinite = builder.compare("eq", builder.binary("and", bits, 0x7FFF), _INFINITY[type])
    return builder.cast("bitcast", builder.binary("sub", bits, builder.resize(is_infinite, 16)), value.type)


LOWERINGS = {"cvt": _convert}
