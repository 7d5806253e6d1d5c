"""Integer arithmetic, with the carry flag."""

from __future__ import annotations

from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.types import S32, Type

_INTEGERS, _WIDTHS = ("u", "s"), (16, 32, 64)
# It takes some 200 instructions, and PTX divides in 32 bits where it can. So it is called, and not repeated.
_LONG_DIVISION = """define internal i64 @"{operation}.64"(i64 %a, i64 %b)
    noinline norecurse memory(none) willreturn #0 {{
%r = {operation} i64 %a, %b
ret i64 %r
}}"""


def _signed(type: Type, name: str) -> str:
    return f"{type.kind}{name}"


def _with_carry(site: Site, operation: str, a: Value, b: Value) -> Value:
    """ptxas subtracts by adding the complement, so after a subtraction the flag says "no borrow"."""
    builder, terms = site.builder, [b]

    def as_meant(flag: Value) -> Value:
        return builder.invert(flag) if operation == "sub" else flag

    if site.opcode.endswith("c"):
        terms.append(builder.resize(as_meant(builder.get(site.frame.carry)), a.bits))
    sets_carry, carry = site.take("cc"), number("i1", 0)
    for term in terms:
        if sets_carry:
            pair = builder.intrinsic(f"u{operation}.with.overflow", f"{{{a.type}, i1}}", a, term)
            a = builder.make(a.type, f"extractvalue {pair}, 0")
            carry = builder.binary("or", builder.make("i1", f"extractvalue {pair}, 1"), carry)
        else:
            a = builder.binary(operation, a, term)
    if sets_carry:
        builder.put(site.frame.carry, as_meant(carry))
    return a


def _add(site: Site) -> None:
    type, (result, a, b) = site.type(_INTEGERS, _WIDTHS, may_be_packed=True), site.operands(3)
    operation, saturates = site.opcode[:3], type == S32 and site.take("sat")
    pairs = zip(site.halves(a, type), site.halves(b, type), strict=True)
    sums = [
        site.builder.apply(f"s{operation}.sat", *it) if saturates else _with_carry(site, operation, *it)
        for it in pairs
    ]
    site.write_halves(result, sums)


def _product(site: Site, type: Type, a: Value, b: Value) -> Value:
    builder, part = site.builder, site.need("lo", "hi", "wide")
    is_short = site.opcode.endswith("24")
    if part == "lo" and not is_short:
        return builder.binary("mul", a, b)
    factors = (builder.resize(it, 24) if is_short else it for it in (a, b))
    whole = builder.binary("mul", *(builder.resize(it, 2 * type.bits, type.is_signed) for it in factors))
    if part == "wide":
        return whole
    return builder.resize(
        builder.binary("lshr", whole, (16 if is_short else type.bits) * (part == "hi")), type.bits
    )


def _multiply(site: Site) -> None:
    type, (result, *factors) = (
        site.type(_INTEGERS, (32,) if "24" in site.opcode else _WIDTHS),
        site.operands(3),
    )
    site.write(result, _product(site, type, *site.read_all(factors, type)))


def _multiply_add(site: Site) -> None:
    type, (result, *factors, c) = (
        site.type(_INTEGERS, (32,) if "24" in site.opcode else _WIDTHS),
        site.operands(4),
    )
    product = _product(site, type, *site.read_all(factors, type))
    addend, saturates = site.read(c, Type(type.kind, product.bits)), type == S32 and site.take("sat")
    site.write(
        result,
        site.builder.apply("sadd.sat", product, addend)
        if saturates
        else _with_carry(site, "add", product, addend),
    )


def _divide(site: Site) -> None:
    """PTX leaves a zero divisor's result open. In LLVM it would make the whole kernel undefined."""
    builder, type, (result, *operands) = site.builder, site.type(_INTEGERS, _WIDTHS), site.operands(3)
    values = site.read_all(operands, type)
    a, b = (builder.make(it.type, f"freeze {it}") for it in values)
    is_undefined = builder.compare("eq", b, 0)
    if type.is_signed:
        overflows = builder.binary(
            "and", builder.compare("eq", a, 1 << type.bits - 1), builder.compare("eq", b, -1)
        )
        is_undefined = builder.binary("or", is_undefined, overflows)
    operation, divisor = _signed(type, site.opcode), builder.select(is_undefined, 1, b)
    if type.bits < 64 or values[1].text.isdigit():
        site.write(result, builder.binary(operation, a, divisor))
        return
    site.frame.needs.helpers[_LONG_DIVISION.format(operation=operation)] = None
    site.write(result, builder.make("i64", f'call i64 @"{operation}.64"({a}, {divisor})'))


def _unary(site: Site) -> None:
    builder, type, (result, a) = site.builder, site.type("s", _WIDTHS), site.operands(2)
    value = site.read(a, type)
    negated = builder.binary("sub", 0, value)
    site.write(result, negated if site.opcode == "neg" else builder.apply("smax", value, negated))


def _extreme(site: Site) -> None:
    builder, type, (result, a, b) = (
        site.builder,
        site.type(_INTEGERS, _WIDTHS, may_be_packed=True),
        site.operands(3),
    )
    pairs = zip(site.halves(a, type), site.halves(b, type), strict=True)
    values = [builder.apply(_signed(type, site.opcode), *pair) for pair in pairs]
    clamps = type.is_signed and site.take("relu")
    site.write_halves(result, [builder.apply("smax", it, 0) for it in values] if clamps else values)


def _sum_of_difference(site: Site) -> None:
    builder, type, (result, *operands) = site.builder, site.type(_INTEGERS, _WIDTHS), site.operands(4)
    a, b, c = site.read_all(operands, type)
    larger, smaller = (builder.apply(_signed(type, it), a, b) for it in ("max", "min"))
    site.write(result, builder.binary("add", c, builder.binary("sub", larger, smaller)))


def _elements(builder: Builder, value: Value, count: int, type: Type) -> list[Value]:
    return [builder.resize(it, 32, type.is_signed) for it in builder.split(value, count)]


def _dot_product(site: Site) -> None:
    builder, (left, right), (result, *operands) = site.builder, site.types(2), site.operands(4)
    a, b, total = site.read_all(operands, S32)
    count = int(site.opcode[2])
    first = 2 * (count == 2 and site.need("lo", "hi") == "hi")
    for x, y in zip(
        _elements(builder, a, count, left), _elements(builder, b, 4, right)[first:], strict=False
    ):
        total = builder.binary("add", total, builder.binary("mul", x, y))
    site.write(result, total)


LOWERINGS = {
    **dict.fromkeys(("add", "addc", "sub", "subc"), _add),
    **dict.fromkeys(("mul", "mul24"), _multiply),
    **dict.fromkeys(("mad", "madc", "mad24"), _multiply_add),
    **dict.fromkeys(("div", "rem"), _divide),
    **dict.fromkeys(("abs", "neg"), _unary),
    **dict.fromkeys(("min", "max"), _extreme),
    **dict.fromkeys(("dp2a", "dp4a"), _dot_product),
    "sad": _sum_of_difference,
}
