"""Finish the additions that ptxas leaves of a carry chain on constants.

It folds no flag that a 64-bit operation or a multiplication sets. This rests on our own reading of a few
machine instructions, so the record of provenance does not count it.
"""

import re

from tests.equipment.ptx_reference import sass
from tests.equipment.ptx_reference.types import wrap


def computed(known, opcode, operands):
    """What the instruction writes, if that is known."""
    result, *rest = operands
    name = opcode.removeprefix("U")
    carries = [rest.pop(0) for _ in range(2) if name.startswith("IADD3") and sass.is_predicate(rest[0])]
    if name not in ("IADD3", "IADD3.X", "IMAD", "IMAD.X", "SEL") or len(carries) > 1:
        return {}
    values = [_value(known, each) for each in rest]
    if None in values:
        return {}
    if name == "SEL":
        return {result: values[0] if values[2] else values[1]}
    total = sum(values) if name.startswith("IADD3") else values[0] * values[1] + sum(values[2:])
    return {result: wrap(total, 32), **dict.fromkeys(carries, total >> 32 if total < 2 << 32 else None)}


def _value(known, operand):
    if not (match := re.fullmatch(r"([-~!])([UPR].*)", operand)):
        return 1 if operand in ("PT", "UPT") else sass.value_of(known, operand)
    if (value := _value(known, match[2])) is None:
        return None
    return 1 - value if match[1] == "!" else wrap(~value, 32) + (match[1] == "-")
