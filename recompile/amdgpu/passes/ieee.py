"""gfx12 has no IEEE mode. Its minimums take a signalling NaN for a quiet one, and output modifiers apply."""

from __future__ import annotations

import re
from functools import lru_cache

from fatpack.recompile.amdgpu.analysis.facts import unproven
from fatpack.recompile.amdgpu.analysis.quiet import derive_quiet, is_quiet
from fatpack.recompile.amdgpu.isa.code import Opcodes
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import Function, note
from fatpack.recompile.amdgpu.rules.extremes import EXTREME
from fatpack.recompile.amdgpu.rules.rule import Refusal

_EXTREMES = Opcodes(EXTREME.pattern)
OUTPUT_MODIFIERS = Refusal(
    r"v_.*",
    "IEEE mode ignores its output modifier, and {} may not",
    lambda each: each.modifiers and (each.modifier("mul") or each.modifier("div")),
)


def note_signalling_operands(function: Function, context: Context) -> None:
    """The notes are the numbers of the operands that are in doubt."""
    doubts = unproven(function, derive_quiet, _EXTREMES, _operands_in_doubt)
    for at in set[int]().union(*doubts.values()):
        note([place for place in doubts if at in doubts[place]], at)


def _operands_in_doubt(each: Instruction, facts: int) -> list[int]:
    exposed = _exposed_operands(each)
    return [at for at, bits, packed in exposed if not is_quiet(facts, each.operands[at], bits, packed)]


@lru_cache(maxsize=1 << 16)
def _exposed_operands(each: Instruction) -> tuple[tuple[int, int, bool], ...]:
    """With the width of each, and whether it is packed."""
    if each.halves:
        x, y = each.halves
        later = ((at + len(x.operands), bits, is_packed) for at, bits, is_packed in _exposed_operands(y))
        return (*_exposed_operands(x), *later)
    if (match := EXTREME.fullmatch(each.name)) is None:
        return ()
    sources = each.operands[1:]
    selects_halves = match["packed"] and any(re.match("op_sel|neg", it) for it in each.modifiers)
    if len(set(sources)) == 1 and not each.crosses_lanes and not selects_halves:
        return ()  # Both generations make the NaN quiet.
    return tuple((at, int(match["bits"]), bool(match["packed"])) for at in range(1, len(each.operands)))
