"""Float arithmetic whose result is exactly specified. A multiplication is never fused with an addition."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fatpack.recompile.ptx import denormals, rounding
from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.lowering import approximations
from fatpack.recompile.ptx.lowering.elementwise import FLOATS, ROUNDINGS, elementwise, widened
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.types import F32, Type

_OPERAND_COUNTS = {"fma": 3, "mad": 3, "sqrt": 1, "rcp": 1}
_NEAREST: dict[str, Callable[..., Value]] = {
    **{
        name: lambda builder, a, b, name=name: builder.binary(f"f{name}", a, b)
        for name in ("add", "sub", "mul", "div")
    },
    **dict.fromkeys(("fma", "mad"), lambda builder, *operands: builder.apply("fma", *operands)),
    "sqrt": lambda builder, a: builder.apply("sqrt", a),
    "rcp": lambda builder, a: builder.binary("fdiv", 1, a),
}
_DIRECTED: dict[str, Callable[..., Value]] = {
    "add": rounding.add,
    "sub": lambda builder, a, b, mode: rounding.add(builder, a, builder.negate(b), mode),
    "mul": rounding.multiply,
    "div": rounding.divide,
    "sqrt": rounding.square_root,
    "rcp": lambda builder, a, mode: rounding.divide(builder, number(a.type, 1), a, mode),
}


def _arithmetic(site: Site) -> None:
    if site.opcode in ("div", "rcp", "sqrt") and {"approx", "full"}.intersection(site.modifiers):
        approximations.approximate(site)
        return
    builder, frame, opcode = site.builder, site.frame, site.opcode
    type, count = site.type(FLOATS, may_be_packed=True), _OPERAND_COUNTS.get(opcode, 2)
    mode = (site.take("rn") if type.bits == 16 else site.take(*ROUNDINGS)) or "rn"
    if type == Type("f", 16, 2) and not site.modifiers and opcode in ("add", "sub", "mul", "fma"):
        _on_both_halves(site, type, count)
        return
    uses_doubles = (
        frame.setting.flushes
        and type == F32
        and "ftz" not in site.modifiers
        and opcode in ("add", "sub", "mul")
    )

    def compute(operands: Sequence[Value]) -> Value:
        if type.kind == "bf":
            return _in_floats(site, [builder.cast("fpext", it, "float") for it in operands])
        if mode == "rn":
            return (
                denormals.in_doubles(builder, f"f{opcode}", *operands)
                if uses_doubles
                else _NEAREST[opcode](builder, *operands)
            )
        if count == 3:
            return rounding.multiply_add(frame, operands[0], operands[1], operands[2], mode)
        return _DIRECTED[opcode](builder, *operands, mode)

    if mode != "rn" and type == F32:  # The error of a normal result may be denormal.
        frame.need_denormals()
    elementwise(site, type, count, compute, keeps_denormals=uses_doubles)


def _on_both_halves(site: Site, type: Type, count: int) -> None:
    result, *operands = site.operands(1 + count)
    pairs = (site.builder.cast("bitcast", it, "<2 x half>") for it in site.read_all(operands, type))
    site.write(result, site.builder.cast("bitcast", _NEAREST[site.opcode](site.builder, *pairs), type.ir))


def _in_floats(site: Site, operands: list[Value]) -> Value:
    """Rounding twice does only a fused operation harm."""
    if len(operands) == 3:
        value = rounding.multiply_add(site.frame, operands[0], operands[1], operands[2], rounding.TO_ODD)
    else:
        value = _NEAREST[site.opcode](site.builder, *operands)
    return site.builder.cast("fptrunc", value, "bfloat")


def _sign(site: Site) -> None:
    builder, type = site.builder, site.type(FLOATS, may_be_packed=True)

    def compute(operands: Sequence[Value]) -> Value:
        if site.opcode == "copysign":
            return builder.apply("copysign", operands[1], operands[0])
        return builder.negate(operands[0]) if site.opcode == "neg" else builder.apply("fabs", operands[0])

    elementwise(site, type, 2 if site.opcode == "copysign" else 1, compute, keeps_denormals=True)


def _extreme(site: Site) -> None:
    """Unless `.NaN` is given a NaN loses to a number, and -0 is less than +0."""
    builder, type, count = (
        site.builder,
        site.type(FLOATS, may_be_packed=True),
        len(site.operands(3, optional=1)) - 1,
    )
    keeps_nan = site.take("NaN")
    of_magnitudes, joins_signs = site.take("abs"), site.take("xorsign")

    def compute(operands: Sequence[Value]) -> Value:
        best, *others = (widened(builder, it) if type.kind == "bf" else it for it in operands)
        best, *others = (builder.apply("fabs", it) if of_magnitudes else it for it in (best, *others))
        for other in others:
            if keeps_nan:
                best = builder.apply(f"{site.opcode}imum", best, other)
            else:  # Not minimumnum, which says the same: LLVM 22 takes its result for +inf if an operand is.
                quiet = (builder.apply("canonicalize", it) for it in (best, other))
                best = builder.apply(f"{site.opcode}num", *quiet)
        best = builder.cast("fptrunc", best, type.element.ir)
        return _with_joined_signs(builder, best, operands) if joins_signs else best

    elementwise(site, type, count, compute)


def _with_joined_signs(builder: Builder, value: Value, operands: Sequence[Value]) -> Value:
    signs = builder.binary("xor", builder.as_integer(operands[0]), builder.as_integer(operands[1]))
    return builder.apply("copysign", value, builder.cast("bitcast", signs, value.type))


LOWERINGS = {
    **dict.fromkeys(_NEAREST, _arithmetic),
    **dict.fromkeys(("abs", "neg", "copysign"), _sign),
    **dict.fromkeys(("min", "max"), _extreme),
}
