"""One piece of PTX, its operands, and the results that it must give."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.equipment.ptx_reference.expectations import Pair
from tests.equipment.ptx_reference.operands import type_of
from tests.equipment.ptx_reference.types import integer, register, width

INPUTS, OUTPUTS = ("%a", "%b", "%c", "%e"), tuple(f"%d{index}" for index in range(16))
WARP = 32
UNWRITTEN = 0xA5C3_96E1_5A3C_691E  # What an output holds before the kernel runs.


@dataclass(frozen=True, eq=False)
class Case:
    """Each thread runs `body` on one row. It may use what `kernels.PROLOGUE` sets."""

    name: str
    forms: tuple[str, ...]
    body: str  # Reads INPUTS and writes OUTPUTS. A `$` becomes a prefix that no other case has.
    inputs: tuple[str, ...]  # Kinds of operand.
    outputs: tuple[str, ...]  # Types.
    expect: Callable  # From all rows, to a tuple of expectations for each.
    rows: int = 64
    declarations: str = ""  # At module scope.
    block: tuple[int, int, int] = (64, 1, 1)
    grid: tuple[int, int, int] | None = None  # Or as many blocks as the rows need.
    needs_warps: bool = False
    ends_threads: bool = False  # Then no case can follow it in a kernel.
    tables: tuple[str, ...] = ()  # More declarations, each of which other cases may have too.


def each_row(meaning):
    def expect(rows):
        results = (meaning(*row) for row in rows)
        return [each if isinstance(each, tuple) else (each,) for each in results]

    return expect


def instruction(form, output, inputs, meaning, rows=None, operands=None):
    """`meaning` maps the bits of the inputs to an expectation, or to one for each of a tuple of outputs."""
    outputs = output if isinstance(output, tuple) else (output,)
    name = f"{form} {operands}" if operands else form
    operands = operands or ", ".join(("|".join(OUTPUTS[: len(outputs)]), *INPUTS[: len(inputs)]))
    rows = rows or (128 if len(inputs) == 1 else 192)
    return Case(name, (form,), f"{form} {operands};", tuple(inputs), outputs, each_row(meaning), rows)


def with_constant(case, position, bits):
    """The same with a literal for one input. Compilers treat those apart."""
    kind = type_of(case.inputs[position])
    literal = {"f32": f"0f{bits:08X}", "f64": f"0d{bits:016X}"}.get(kind) or str(integer(kind, bits))
    body = case.body.replace(INPUTS[position], literal)
    if kind == "pred" or "f16" in kind or "x2" in kind:  # These have no literals.
        literal, kind = str(bits), register(kind)
        body = f".reg .{kind} %k; mov.{kind} %k, {literal}; {case.body.replace(INPUTS[position], '%k')}"
    return replace(
        case,
        name=f"{case.name} with {INPUTS[position]} = {literal}",
        body=body,
        expect=lambda rows: case.expect([(*row[:position], bits, *row[position + 1 :]) for row in rows]),
    )


def on_each_half(name, meaning):
    """The meaning for a type that may be a pair, from that for its elements."""
    if not name.endswith("x2"):
        return meaning
    bits = width(name) // 2

    def on_pairs(*operands):
        highs, lows = zip(*(divmod(each, 1 << bits) for each in operands), strict=True)
        return Pair(meaning(*lows), meaning(*highs), bits)

    return on_pairs


def spellings(*parts):
    """Each form that takes one alternative from every part. They are divided by `|`, and may be empty."""
    for choice in itertools.product(*(part.split("|") for part in parts)):
        yield ".".join(filter(None, choice))
