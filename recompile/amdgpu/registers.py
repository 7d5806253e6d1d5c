"""Sets of registers, as bit masks: scalar registers by their number, then the VGPRs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

SGPR_COUNT, VGPR_COUNT = 106, 256
_FIRST_TTMP, _FIRST_VGPR = 108, 128


def sgprs(first: int, count: int = 1) -> int:
    return (1 << count) - 1 << first


def vgprs(first: int, count: int = 1) -> int:
    return (1 << max(count, 0)) - 1 << _FIRST_VGPR + first


SGPRS = sgprs(0, SGPR_COUNT)
VCC = sgprs(106, 2)
TTMPS = sgprs(_FIRST_TTMP, 16)
M0 = sgprs(124)
EXEC = sgprs(126, 2)
VGPRS = vgprs(0, VGPR_COUNT)
EVERY_REGISTER = (1 << _FIRST_VGPR + VGPR_COUNT) - 1

_NAMED = {
    "vcc": VCC,
    "vcc_lo": sgprs(106),
    "vcc_hi": sgprs(107),
    "m0": M0,
    "exec": EXEC,
    "exec_lo": sgprs(126),
    "exec_hi": sgprs(127),
}
_FIRST_OF_FILE = {"s": 0, "ttmp": _FIRST_TTMP, "v": _FIRST_VGPR}
_REGISTER = re.compile(r"\b(?:(s|v|ttmp)(?:(\d+)\b|\[(\d+):(\d+)\])|(vcc|exec)(?:_lo|_hi)?\b|(m0)\b)")


@lru_cache(maxsize=1 << 14)
def registers_in(operand: str) -> int:
    """The registers that an operand such as `-|v3|` or `s[4:5]` names."""
    mask = 0
    for match in _REGISTER.finditer(operand):
        file, single, first, last = match.group(1, 2, 3, 4)
        if file:
            low, high = int(single or first), int(single or last)
            mask |= (1 << high - low + 1) - 1 << _FIRST_OF_FILE[file] + low
        else:
            mask |= _NAMED[match[0]]
    return mask


def numbers(mask: int) -> Iterator[int]:
    """The bit numbers of a mask, lowest first. An SGPR's bit number is its own."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def name_of(mask: int) -> str:
    """The operand for consecutive SGPRs or VGPRs."""
    file = "v" if mask & VGPRS else "s"
    first, last = next(numbers(mask)) - _FIRST_OF_FILE[file], mask.bit_length() - 1 - _FIRST_OF_FILE[file]
    return f"{file}{first}" if first == last else f"{file}[{first}:{last}]"


def vgpr_count(mask: int) -> int:
    """How many VGPRs a wave needs in order to have those of `mask`."""
    return (mask >> _FIRST_VGPR).bit_length()


def sgpr_count(mask: int) -> int:
    return (mask & SGPRS).bit_length()
