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
_DEPENDENCY_WAITS = ("s_waitcnt_depctr", "s_wait_alu")
# gfx12's waits, by the older counter that each byte of the operand stands for, lowest first.
_SPLIT_WAITS = {
    "s_wait_loadcnt": ("vmcnt",),
    "s_wait_dscnt": ("lgkmcnt",),
    "s_wait_loadcnt_dscnt": ("lgkmcnt", "vmcnt"),
    "s_wait_storecnt_dscnt": ("lgkmcnt",),
}
MEMORY_WAITS = frozenset(("s_waitcnt", *_SPLIT_WAITS))
_NAMED_COUNT = re.compile(r"(?:depctr_)?(\w+)\((\d+)\)")


@cache
def counts_waited_for(text: str) -> Mapping[str, int]:
    """The counters that a wait names, and the count of each."""
    mnemonic, _, operands = text.partition(" ")
    if counters := _SPLIT_WAITS.get(mnemonic):
        return dict(zip(counters, int(operands, 0).to_bytes(2, "little"), strict=False))
    if mnemonic in _DEPENDENCY_WAITS and operands[:1].isdigit():
        value = int(operands, 0)
        return {name: value >> at & (1 << width) - 1 for name, (at, width) in _DEPENDENCY_FIELDS.items()}
    return {name: int(count) for name, count in _NAMED_COUNT.findall(operands)}


def drains(text: str, counter: str) -> bool:
    """Whether the instruction waits for that dependency counter to reach zero."""
    return text.startswith(_DEPENDENCY_WAITS) and counts_waited_for(text).get(counter) == 0


def waits_on(text: str, counter: str) -> bool:
    """Whether the instruction waits for that dependency counter to reach any count."""
    no_wait = (1 << _DEPENDENCY_FIELDS[counter][1]) - 1
    return text.startswith(_DEPENDENCY_WAITS) and counts_waited_for(text).get(counter, no_wait) < no_wait


def drain(*counters: str, mnemonic: str = "s_waitcnt_depctr") -> str:
    fields = sum((1 << width) - 1 << at for at, width in map(_DEPENDENCY_FIELDS.__getitem__, counters))
    return f"{mnemonic} {0xFFFF & ~fields:#x}"
