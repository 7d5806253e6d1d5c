"""Opcode names, for a destination that has most of the source's instructions."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache


def renaming(new_names: Mapping[str, str]) -> Callable[[str], str]:
    """The keys are patterns. Any other opcode keeps its name, and fails later if the destination lacks it."""

    @cache
    def rename(opcode: str) -> str:
        for pattern, new_name in new_names.items():
            if match := re.fullmatch(pattern, opcode):
                return match.expand(new_name)
        return opcode

    return rename
