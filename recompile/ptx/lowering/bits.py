"""Logic, shifts and bit fields. A shift by the whole width or more is defined in PTX, and not in LLVM."""

from __future__ import annotations

from functools import reduce

from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.errors import MalformedError
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.types import PRED, U32

_BITS, _INTEGERS, _WORDS = ("b", "pred"), ("u", "s"), (32, 64)
_LOW_BITS_OF_BYTES = 0x01010101
# For each mode of prmt, the generic selector that each value of its last two bits stands for.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _shifted(builder: Builder, operation: str, value: Value, count: Value) -> Value:
    if operation == "ashr":
        return builder.binary(
            operation, value, builder.resize(builder.apply("umin", count, value.bits - 1), value.bits)
        )
    moved = builder.binary(operation, value, builder.resize(count, value.bits))
    return builder.select(builder.compare("ult", count, value.bits), moved, 0)


def _low_mask(builder: Builder, type: str, count: Value) -> Value:
    return builder.invert(_shifted(builder, "shl", number(type, -1), count))


def _merge(builder: Builder, mask: Value, inside: Value, outside: Value) -> Value:
    return builder.binary(
        "or", builder.binary("and", inside, mask), builder.binary("and", outside, builder.invert(mask))
    )


def _logic(site: Site) -> None:
    type, (result, *operands) = site.type(_BITS), site.operands(3)
    site.write(result, site.builder.binary(site.opcode, *site.read_all(operands, type)))


def _not(site: Site) -> None:
    builder, type, (result, a) = site.builder, site.type(_BITS), site.operands(2)
    value = site.read(a, type)
    site.write(
        result,
        builder.invert(value)
        if site.opcode == "not"
        else builder.resize(builder.compare("eq", value, 0), type.bits),
    )


def _table_lookup(site: Site) -> None:
    builder, type, combination = site.builder, site.type("b", (32,)), site.take("and", "or")
    results, a, b, c, table, *predicate = site.operands(5 + bool(combination))
    if not isinstance(table, int):
        raise MalformedError("lop3's table is a constant")
    inputs, total = site.read_all((c, b, a), type), number("i32", 0)
    for row in (row for row in range(8) if table >> row & 1):
        terms = (it if row >> at & 1 else builder.invert(it) for at, it in enumerate(inputs))
        total = builder.binary("or", reduce(lambda x, y: builder.binary("and", x, y), terms), total)
    result, *flags = site.elements(results)
    for flag, other in zip(flags, site.read_all(predicate, PRED), strict=False):
        site.write(flag, builder.binary(combination, builder.compare("ne", total, 0), other))
    site.write(result, total)


def _shift(site: Site) -> None:
    type, (result, a, count) = site.type("bus", (16, *_WORDS)), site.operands(3)
    operation = "shl" if site.opcode == "shl" else "ashr" if type.is_signed else "lshr"
    site.write(result, _shifted(site.builder, operation, site.read(a, type), site.read(count, U32)))


def _limited(site: Site, count: Value, mode: str) -> Value:
    return site.builder.apply("umin", count, 32) if mode == "clamp" else site.builder.binary("and", count, 31)


def _funnel_shift(site: Site) -> None:
    builder, type, (result, *operands) = site.builder, site.type("b", (32,)), site.operands(4)
    (low, high, count), side = site.read_all(operands, type), site.need("l", "r")
    value = builder.apply(f"fsh{side}", high, low, count)
    if site.need("clamp", "wrap") == "clamp":
        value = builder.select(builder.compare("ult", count, 32), value, low if side == "l" else high)
    site.write(result, value)


def _count(site: Site) -> None:
    builder, type, (result, a) = site.builder, site.type("b", _WORDS), site.operands(2)
    value = site.read(a, type)
    if site.opcode == "brev":
        site.write(result, builder.apply("bitreverse", value))
    else:
        site.write(
            result,
            builder.resize(builder.apply("ctpop", value), 32)
            if site.opcode == "popc"
            else _leading_zeros(builder, value),
        )


def _leading_zeros(builder: Builder, value: Value) -> Value:
    return builder.resize(builder.apply("ctlz", value, number("i1", 0)), 32)


def _find_top_bit(site: Site) -> None:
    builder, type, (result, a) = site.builder, site.type(_INTEGERS, _WORDS), site.operands(2)
    value = site.read(a, type)
    if type.is_signed:
        value = builder.binary("xor", value, builder.binary("ashr", value, type.bits - 1))
    zeros = _leading_zeros(builder, value)
    found = zeros if site.take("shiftamt") else builder.binary("sub", type.bits - 1, zeros)
    site.write(result, builder.select(builder.compare("eq", value, 0), -1, found))


def _find_nth_bit(site: Site) -> None:
    """A search by halves. One that goes downward is made upward in the reversed bits."""
    builder, type, (result, *operands) = site.builder, site.type("b", (32,)), site.operands(4)
    mask, base, offset = site.read_all(operands, type)
    is_downward, is_here = builder.compare("slt", offset, 0), builder.compare("eq", offset, 0)
    mirror = builder.select(is_downward, number("i32", 31), 0)
    mask = builder.select(is_downward, builder.apply("bitreverse", mask), mask)
    reach = builder.select(is_here, number("i32", 1), -1)
    mask = builder.binary("and", mask, _shifted(builder, "shl", reach, builder.binary("xor", base, mirror)))
    count = builder.apply("umax", builder.select(is_downward, builder.binary("sub", 0, offset), offset), 1)
    position = number("i32", 0)
    for stride in (16, 8, 4, 2, 1):
        further = builder.binary("add", position, stride)
        below = builder.apply("ctpop", builder.binary("and", mask, _low_mask(builder, "i32", further)))
        position = builder.select(builder.compare("ult", below, count), further, position)
    is_absent = builder.compare("ult", builder.apply("ctpop", mask), count)
    site.write(result, builder.select(is_absent, -1, builder.binary("xor", position, mirror)))


def _extract_field(site: Site) -> None:
    builder, type, (result, a, *field) = site.builder, site.type(_INTEGERS, _WORDS), site.operands(4)
    value, (start, length) = (
        site.read(a, type),
        (builder.binary("and", it, 0xFF) for it in site.read_all(field, U32)),
    )
    moved, mask = (
        _shifted(builder, "ashr" if type.is_signed else "lshr", value, start),
        _low_mask(builder, type.ir, length),
    )
    fill = number(type.ir, 0)
    if type.is_signed:
        top = builder.resize(_shifted(builder, "ashr", moved, builder.binary("sub", length, 1)), 1)
        fill = builder.resize(builder.binary("and", top, builder.compare("ne", length, 0)), type.bits, True)
    site.write(result, _merge(builder, mask, moved, fill))


def _insert_field(site: Site) -> None:
    builder, type, (result, a, b, *field) = site.builder, site.type("b", _WORDS), site.operands(5)
    start, length = (builder.binary("and", it, 0xFF) for it in site.read_all(field, U32))
    mask, moved = (
        _shifted(builder, "shl", it, start)
        for it in (_low_mask(builder, type.ir, length), site.read(a, type))
    )
    site.write(result, _merge(builder, mask, moved, site.read(b, type)))


def _make_mask(site: Site) -> None:
    type, mode, (result, *field) = site.type("b", (32,)), site.need("clamp", "wrap"), site.operands(3)
    start, length = (_limited(site, it, mode) for it in site.read_all(field, U32))
    site.write(result, _shifted(site.builder, "shl", _low_mask(site.builder, type.ir, length), start))


def _extend(site: Site) -> None:
    builder, type, (result, a, count) = site.builder, site.type(_INTEGERS, (32,)), site.operands(3)
    spare = builder.binary("sub", 32, _limited(site, site.read(count, U32), site.need("clamp", "wrap")))
    raised = _shifted(builder, "shl", site.read(a, type), spare)
    site.write(result, _shifted(builder, "ashr" if type.is_signed else "lshr", raised, spare))


def _permute(site: Site) -> None:
    """Each four bits of the selector choose a byte, and the highest of them asks for only its sign."""
    builder, type, (result, *operands) = site.builder, site.type("b", (32,)), site.operands(4)
    a, b, selector = site.read_all(operands, type)
    if mode := site.take(*_PERMUTATIONS):
        table = number("i64", sum(it << 16 * at for at, it in enumerate(_PERMUTATIONS[mode])))
        row = builder.resize(builder.binary("shl", builder.binary("and", selector, 3), 4), 64)
        selector = builder.resize(builder.binary("lshr", table, row), 32)
    spread = builder.join([builder.resize(it, 8) for it in builder.split(builder.resize(selector, 16), 4)])
    chosen = builder.apply("amdgcn.perm", b, a, builder.binary("and", spread, 7 * _LOW_BITS_OF_BYTES))
    wants_sign, signs = (
        builder.binary(
            "mul", builder.binary("and", builder.binary("lshr", value, bit), _LOW_BITS_OF_BYTES), 0xFF
        )
        for value, bit in ((spread, 3), (chosen, 7))
    )
    site.write(result, _merge(builder, wants_sign, signs, chosen))


LOWERINGS = {
    **dict.fromkeys(("and", "or", "xor"), _logic),
    **dict.fromkeys(("not", "cnot"), _not),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("popc", "clz", "brev"), _count),
    "lop3": _table_lookup,
    "shf": _funnel_shift,
    "bfind": _find_top_bit,
    "fns": _find_nth_bit,
    "bfe": _extract_field,
    "bfi": _insert_field,
    "bmsk": _make_mask,
    "szext": _extend,
    "prmt": _permute,
}
