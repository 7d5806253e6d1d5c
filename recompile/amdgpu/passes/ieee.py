"""gfx12 has no IEEE mode. Its minimums take a signalling NaN for a quiet one, and output modifiers apply."""

from __future__ import annotations

import re
from functools import lru_cache

from fatpack.recompile.amdgpu.analysis.facts import facts_before
from fatpack.recompile.amdgpu.analysis.quiet import derive_quiet, is_quiet
from fatpack.recompile.amdgpu.isa.instruction import (
    DUAL_SEPARATOR,
    Instruction,
    UnsupportedError,
    instruction,
    noted,
)
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.rules.gfx12.extremes import EXTREME


def refuse_output_modifiers(function: Function, context: Context) -> None:
    for each in sorted((it for it in set(function) if it.modifiers), key=lambda it: it.text):
        if each.modifier("mul") or each.modifier("div"):
            raise UnsupportedError.at(each, "IEEE mode ignores its output modifier, and gfx12 may not")


def note_signalling_operands(function: Function, context: Context) -> None:
    """The notes are the numbers of the operands that are in doubt."""
    wanted = set(filter(_exposed_operands, set(function)))
    for block, index, facts in facts_before(function, derive_quiet, wanted) if wanted else ():
        each = block.instructions[index]
        exposed = _exposed_operands(each)
        if doubts := [
            at for at, bits, is_packed in exposed if not is_quiet(facts, each.operands[at], bits, is_packed)
        ]:
            block.instructions[index] = noted(each, *doubts)


@lru_cache(maxsize=1 << 16)
def _exposed_operands(each: Instruction) -> tuple[tuple[int, int, bool], ...]:
    """With the width of each, and whether it is packed."""
    if DUAL_SEPARATOR in each.text:
        x, y = map(instruction, each.text.split(DUAL_SEPARATOR))
        later = ((at + len(x.operands), bits, is_packed) for at, bits, is_packed in _exposed_operands(y))
        return (*_exposed_operands(x), *later)
    if (match := EXTREME.fullmatch(each.name)) is None:
        return ()
    sources = each.operands[1:]
    selects_halves = match["packed"] and any(re.match("op_sel|neg", it) for it in each.modifiers)
    if len(set(sources)) == 1 and not each.crosses_lanes and not selects_halves:
        return ()  # Both generations make the NaN quiet.
    return tuple((at, int(match["bits"]), bool(match["packed"])) for at in range(1, len(each.operands)))
