"""What the wait instructions wait for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache

# The counters of s_waitcnt_depctr, as (lowest bit, width).
_DEPENDENCY_FIELDS = {
    "va_vdst": (12, 4),
    "va_sdst": (9, 3),
    "vm_vsrc": (2, 3),
    "va_vcc": (1, 1),
    "sa_sdst": (0, 1),
}
_NAMED_COUNT = re.compile(r"(?:depctr_)?(\w+)\((\d+)\)")


@cache
def counts_waited_for(text: str) -> Mapping[str, int]:
    """The counters that an `s_waitcnt` or an `s_waitcnt_depctr` names, and the count of each."""
    mnemonic, _, operands = text.partition(" ")
    if mnemonic == "s_waitcnt_depctr" and operands[:1].isdigit():
        value = int(operands, 0)
        return {name: value >> at & (1 << width) - 1 for name, (at, width) in _DEPENDENCY_FIELDS.items()}
    return {name: int(count) for name, count in _NAMED_COUNT.findall(operands)}


def drains(text: str, counter: str) -> bool:
    """Whether the instruction is an `s_waitcnt_depctr` that waits for `counter` to reach zero."""
    return text.startswith("s_waitcnt_depctr") and counts_waited_for(text).get(counter) == 0


def drain(counter: str) -> str:
    at, width = _DEPENDENCY_FIELDS[counter]
    return f"s_waitcnt_depctr {0xFFFF & ~((1 << width) - 1 << at):#x}"
