"""The shape of a rewrite rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fatpack.recompile.amdgpu.instruction import Instruction

# Placeholders for temporaries, which the rewriting pass replaces with free registers.
VGPR_A, VGPR_B = "{vgpr_a}", "{vgpr_b}"
VGPR_PAIR, PAIR_LOW, PAIR_HIGH = "{pair}", "{pair_low}", "{pair_high}"
SGPR = "{sgpr}"
LANE_MASK = "{lane_mask}"


@dataclass(frozen=True)
class Setting:
    """All that a rule knows beyond its instruction, so that its result can be remembered."""

    wave_size: int
    rename: Callable[[str], str]  # From an opcode of the source to the destination's name for it.
    has_free_sgpr: bool = True


@dataclass(frozen=True)
class Rule:
    """`expand` gives the destination's instructions, or None if a change of name is enough.

    An expansion leaves SCC, VCC and M0 alone, and issues as many memory operations as its source, so
    that the code around it needs no change. It raises `UnsupportedError` for a form that it cannot do.
    """

    mnemonics: str  # A pattern. No two rules of a route may match the same mnemonic.
    expand: Callable[[Instruction, Setting], Sequence[str] | None]
