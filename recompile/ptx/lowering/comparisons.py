"""Comparisons and selections."""

from __future__ import annotations

from fatpack.recompile.ptx.builder import Value, number
from fatpack.recompile.ptx.denormals import flush_input
from fatpack.recompile.ptx.errors import MalformedError
from fatpack.recompile.ptx.lowering.elementwise import takes_ftz
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.syntax import Operand
from fatpack.recompile.ptx.types import PRED, Type

_ORDERS = ("lt", "le", "gt", "ge")
_EQUALITIES = {"eq": "eq", "ne": "ne"}
_UNSIGNED = {
    **_EQUALITIES,
    **{it: f"u{it}" for it in _ORDERS},
    "lo": "ult",
    "ls": "ule",
    "hi": "ugt",
    "hs": "uge",
}
_FLOAT = {
    **{it: f"o{it}" for it in ("eq", "ne", *_ORDERS)},
    **{f"{it}u": f"u{it}" for it in ("eq", "ne", *_ORDERS)},
    "num": "ord",
    "nan": "uno",
}
_PREDICATES = {
    "b": _EQUALITIES,
    "u": _UNSIGNED,
    "s": {**_EQUALITIES, **{it: f"s{it}" for it in _ORDERS}},
    "f": _FLOAT,
    "bf": _FLOAT,
}
# For llvm.is.fpclass. PTX counts zero as normal.
_CLASSES = {
    "notanumber": 0x003,
    "number": 0x3FC,
    "infinite": 0x204,
    "finite": 0x1F8,
    "normal": 0x168,
    "subnormal": 0x090,
}


def _operands_of(site: Site, type: Type, *operands: Operand) -> list[list[Value]]:
    flushes = type.is_float and takes_ftz(site, type)
    return [
        [flush_input(site.frame, it) if flushes else it for it in site.halves(each, type)]
        for each in operands
    ]


def _outcomes(site: Site, type: Type, both_ways: bool) -> tuple[Operand, list[Value]]:
    """One for each half of a pair. Otherwise the comparison, and if asked its opposite."""
    builder, predicates, combination = (
        site.builder,
        _PREDICATES.get(type.kind, {}),
        site.take("and", "or", "xor"),
    )
    predicate, (result, a, b, *other) = (
        predicates[site.need(*predicates)],
        site.operands(3 + bool(combination)),
    )
    outcomes = [
        builder.compare(predicate, x, y) for x, y in zip(*_operands_of(site, type, a, b), strict=True)
    ]
    if both_ways and type.lanes == 1 and len(site.elements(result)) > 1:
        outcomes.append(builder.invert(outcomes[0]))
    for operand in site.read_all(other, PRED):
        outcomes = [builder.binary(combination, it, operand) for it in outcomes]
    return result, outcomes


def _set_predicate(site: Site) -> None:
    results, outcomes = _outcomes(site, site.types(1)[0], both_ways=True)
    if len(site.elements(results)) != len(outcomes):
        raise MalformedError(f"it gives {len(outcomes)} predicates")
    for result, outcome in zip(site.elements(results), outcomes, strict=True):
        site.write(result, outcome)


def _set(site: Site) -> None:
    made, compared = site.types(2)
    result, outcomes = _outcomes(site, compared, both_ways=False)
    if not compared.is_float or compared.bits == 64:
        site.take("ftz")
    true = number(made.element.ir, 1) if made.is_float else number(f"i{made.bits // len(outcomes)}", -1)
    site.write_halves(result, [site.builder.select(it, true, 0) for it in outcomes])


def _select(site: Site) -> None:
    type, (result, a, b, condition) = site.type(), site.operands(4)
    site.write(result, site.builder.select(site.read(condition, PRED), *site.read_all((a, b), type)))


def _select_by_sign(site: Site) -> None:
    (type, tested), (result, a, b, c) = site.types(2), site.operands(4)
    condition = site.builder.compare(
        "oge" if tested.is_float else "sge", _operands_of(site, tested, c)[0][0], 0
    )
    site.write(result, site.builder.select(condition, *site.read_all((a, b), type)))


def _test_class(site: Site) -> None:
    type, (result, a) = site.type("f"), site.operands(2)
    classes = number("i32", _CLASSES[site.need(*_CLASSES)])
    site.write(result, site.builder.intrinsic("is.fpclass", "i1", site.read(a, type), classes))


LOWERINGS = {
    "setp": _set_predicate,
    "set": _set,
    "selp": _select,
    "slct": _select_by_sign,
    "testp": _test_class,
}
