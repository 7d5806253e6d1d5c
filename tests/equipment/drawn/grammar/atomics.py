"""Atomic operations whose outcome does not depend on the order of the work-items."""

from tests.equipment.drawn.grammar import memory, types
from tests.equipment.drawn.grammar.expressions import expression, index
from tests.equipment.drawn.grammar.types import U32

_TYPES = tuple(map(types.named, ("u32", "u32", "i32", "u64", "i64")))
_SUMMED_FLOATS = tuple(map(types.named, ("f32", "f32", "f64")))
_COMMUTING = "add", "add", "sub", "and", "or", "xor", "min", "max"
_ORDERS = "RELAXED", "RELAXED", "RELAXED", "ACQUIRE", "RELEASE", "ACQ_REL", "SEQ_CST"
_CELLS = 8


def _ordering(scope, orders=_ORDERS, reaches=("WORKGROUP", "AGENT", "AGENT", "SYSTEM")):
    return f"__ATOMIC_{scope.random.choice(orders)}, {scope.random.choice(reaches)}"


def _cells_in_lds(scope, type):
    draft = scope.draft
    if name := draft.shared(type, _CELLS):
        start = "0" if type.is_float else f"{draft.input(type)}[t]"
        scope.opening += [f"if (t < {_CELLS}) {name}[t] = {start};", "barrier();"]
        scope.closing += ["barrier();", f"mine->{draft.record.add(name, type)} = {name}[t % {_CELLS}];"]
    return name


def contended(scope):
    """All work-items apply one operation to a few cells, and none looks at what it found."""
    if not scope.is_kernel:
        return None
    draft, type = scope.draft, scope.random.choice(_SUMMED_FLOATS if scope.chance(0.2) else _TYPES)
    cells, ordering = _cells_in_lds(scope, type) if scope.chance(0.45) else None, _ordering(scope)
    if cells is None:
        cells = "out->common." + draft.common.add(draft.name("cells"), type, _CELLS)
        ordering = _ordering(scope, reaches=("AGENT", "AGENT", "SYSTEM"))
    if type.is_float:  # A loop of comparisons takes a turn for each lane at a cell, so they spread out.
        operand = f"({type})({expression(scope, U32, 1)} & 15)"
        return [f"ATOMIC(fetch_add, &{cells}[t % {_CELLS}], {operand}, {ordering});"]
    operation, operand = scope.random.choice(_COMMUTING), expression(scope, type, 1, scope.chance(0.3))
    return [f"ATOMIC(fetch_{operation}, &{cells}[{index(scope, _CELLS)}], {operand}, {ordering});"]


def uncontended(scope):
    """On a cell of its own, a work-item may use any operation, and its result."""
    known = [each for each in scope.arrays if each.type in _TYPES and each.space in ("lds", "global")]
    if known and scope.chance(0.7):
        array = scope.random.choice(known)
    else:
        array = memory.new_array(
            scope, scope.random.choice(["lds", "global"]), type=scope.random.choice(_TYPES)
        )
    type, cell = array.type, f"&{array.name}[{index(scope, array.length)}]"
    kind, operand = (
        scope.random.choice(["load", "store", "swap", "update", "update"]),
        expression(scope, type, 1),
    )
    if kind == "store":
        return [f"ATOMIC(store, {cell}, {operand}, {_ordering(scope, ('RELAXED', 'RELEASE', 'SEQ_CST'))});"]
    result = scope.result(type)
    if kind == "load":
        return [f"{result} = ATOMIC(load, {cell}, {_ordering(scope, ('RELAXED', 'ACQUIRE', 'SEQ_CST'))});"]
    if kind == "swap":  # Some lanes expect what is there.
        expected = f"({type})(*({cell}) ^ ({expression(scope, U32, 0)} & 1))"
        return [f"{result} = compare_and_swap({cell}, {expected}, {operand});"]
    operation = scope.random.choice(["exchange", *(f"fetch_{name}" for name in _COMMUTING)])
    return [f"{result} = ATOMIC({operation}, {cell}, {operand}, {_ordering(scope)});"]


def fence(scope):
    order = scope.random.choice([each for each in _ORDERS if each != "RELAXED"])
    return [f'FENCE(__ATOMIC_{order}, "{scope.random.choice(["workgroup", "agent", ""])}");']


STATEMENTS = {contended: 2, uncontended: 2, fence: 0.5}
