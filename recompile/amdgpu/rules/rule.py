"""The shape of a rewrite rule."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fatpack.recompile.amdgpu.isa.instruction import Instruction


def vgpr_temporary(name: str, width: int = 1) -> str:
    """A placeholder, which the rewriting pass replaces with free registers."""
    return f"{{v_{name}_{width}}}"


def sgpr_temporary(name: str, width: int = 1) -> str:
    return f"{{s_{name}_{width}}}"


def word(temporary: str, index: int) -> str:
    return f"{temporary[:-1]}_{index}}}"


PLACEHOLDER = re.compile(r"\{(?P<whole>(?P<file>[sv])_[a-z]+_(?P<width>\d))(?:_(?P<word>\d))?\}")
VGPR_A, VGPR_B, VGPR_C = map(vgpr_temporary, "abc")
VGPR_PAIR = vgpr_temporary("pair", 2)
PAIR_LOW, PAIR_HIGH = word(VGPR_PAIR, 0), word(VGPR_PAIR, 1)
SGPR, SGPR_B = map(sgpr_temporary, "ab")
SGPR_PAIR = sgpr_temporary("pair", 2)
LANE_MASK = sgpr_temporary("mask", 0)  # As wide as the wave.
QUEUE_POINTER = sgpr_temporary("queue", 2)  # No temporary: the prologue leaves it there. It may be null.
SCRATCH_BUFFER = sgpr_temporary("scratch", 4)  # No temporary either, and only on gfx8.
APERTURES = sgpr_temporary("apertures", 2)  # The queue, or a copy that has only its apertures.


@dataclass(frozen=True)
class Setting:
    """All that a rule knows beyond its instruction, so that its result can be remembered."""

    wave_size: int
    rename: Callable[[str], str]  # From an opcode of the source to the destination's name for it.
    has_free_sgpr: bool = True
    has_free_vgpr: bool = True


@dataclass(frozen=True)
class Rule:
    """`expand` gives the destination's instructions, or None if a change of name is enough.

    An expansion leaves SCC, VCC and M0 alone, and issues no fewer memory operations than its source, so
    that the code around it needs no change. It may have the labels 1 to 7.
    It raises `UnsupportedError` for a form that it cannot do.
    """

    mnemonics: str  # A pattern. No two rules of a route may match the same mnemonic.
    expand: Callable[[Instruction, Setting], Sequence[str] | None]
