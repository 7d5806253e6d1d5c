"""Copy a short way to a kernel's end to where lanes take it, so that it runs before the others' barrier."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from fatpack.recompile.ptx.blocks import RETURN, Blocks, Fork, fork_of, live_successors
from fatpack.recompile.ptx.meetings import is_access
from fatpack.recompile.ptx.syntax import Instruction
from fatpack.recompile.toolchain import loops

_LONGEST_COPY = 250  # In PTX instructions.
_RESULT, _NAME = re.compile(r"(?<=\n%)\w+(?= =)"), re.compile(r"(?<=%)\w+")

Sources = dict[str, list[Instruction]]


def run_first(blocks: Blocks, sources: Sources, barriers: Iterable[str], meetings: Iterable[str]) -> None:
    """Lanes that ran separate copies could not meet, so a way with any meeting stays where it is."""
    successors = live_successors(blocks)
    predecessors = loops.predecessors(successors)
    before_barrier, before_meeting = (
        loops.reached(predecessors.keys() & it, predecessors) for it in (barriers, meetings)
    )
    for label, ways in successors.items():
        leaving = [it for it in ways if it not in before_meeting]
        if not leaving or before_barrier.isdisjoint(ways):
            continue
        tail = loops.reached(leaving, successors)
        steps = [it for at in tail for it in sources.get(at, ())]
        if RETURN in tail and len(steps) <= _LONGEST_COPY and any(map(is_access, steps)):
            _copy(blocks, sources, label, sorted(tail - {RETURN}))


def _copy(blocks: Blocks, sources: Sources, label: str, tail: Sequence[str]) -> None:
    """The lanes come together after the copy, and part again by the same condition."""
    lines, _, terminator = blocks[label].rpartition("\n")
    parting, (condition, ways) = f"{label}_parting", fork_of(terminator)
    own = [*tail, *(it for at in tail for it in _RESULT.findall(blocks[at]))]
    names = {it: f"{it}_from_{label}" for it in own} | {RETURN: parting}
    for at in tail:
        blocks[names[at]] = _NAME.sub(lambda it: names.get(it[0], it[0]), blocks[at])
        sources[names[at]] = sources.get(at, [])
    blocks[label] = f"{lines}\n{Fork(condition, [names.get(it, parting) for it in ways])}"
    blocks[parting] = f"\n{Fork(condition, [RETURN if it in names else it for it in ways])}"
