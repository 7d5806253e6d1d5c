"""Cases with constants for operands, which a compiler simplifies or computes by itself."""

import random
from dataclasses import replace

from tests.equipment.ptx_reference.case import INPUTS, with_constant
from tests.equipment.ptx_reference.operands import canonical, edges, table, type_of
from tests.equipment.ptx_reference.types import element, register

_EDGES = 14  # The zeros, ones, infinities, NaNs, denormals and extremes come first.


def with_one_constant(case):
    """For each operand in turn, each of its edge values."""
    for position, kind in enumerate(case.inputs):
        if len(case.inputs) > 1 and INPUTS[position] in case.body:
            for bits in edges(element(kind))[:_EDGES]:
                both_halves = 0x10001 if kind.endswith("x2") else 1
                yield replace(with_constant(case, position, bits * both_halves), rows=64)


def with_only_constants(case, count):
    """A case without inputs for each of `count` rows, most of them edge values."""
    rows = table(tuple(map(canonical, case.inputs)), case.rows)[: case.rows * 3 // 4]
    for row in random.Random(case.name).sample(rows, count):
        yield on_constants(case, row)


def on_constants(case, row):
    (expected,) = case.expect([row])
    return replace(
        case,
        name=f"{case.name} of {', '.join(map(hex, row))}",
        body=f"{definitions(case, row)} {case.body}",
        inputs=(),
        expect=lambda rows: [expected] * len(rows),
        rows=64,
    )


def definitions(case, row):
    """PTX that declares the inputs and gives them the row's values."""
    kinds = (register(type_of(kind)) for kind in case.inputs)
    return " ".join(
        f".reg .{kind} {name}; mov.{kind.replace('f', 'b')} {name}, {bits};"
        for name, kind, bits in zip(INPUTS, kinds, row, strict=False)
    )
