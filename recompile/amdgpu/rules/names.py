"""Opcode names, for a destination that has most of the source's instructions."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache

from fatpack.recompile.amdgpu.isa.instruction import UnsupportedError

NO_RULE = "there is no rule for this instruction"


def renaming(new_names: Mapping[str, str], refused: Mapping[str, str]) -> Callable[[str], str]:
    """The keys are patterns. Any other opcode keeps its name, and fails later if the destination lacks it."""

    @cache
    def rename(opcode: str) -> str:
        for pattern, reason in refused.items():
            if re.fullmatch(pattern, opcode):
                raise UnsupportedError(reason)
        for pattern, new_name in new_names.items():
            if match := re.fullmatch(pattern, opcode):
                return match.expand(new_name)
        return opcode

    return rename
