"""Order the memory accesses of a *straggler*: a lane that passes a barrier by, on its way to a kernel's end.

NVIDIA's GPUs hold the barrier until it has ended, so the others see its stores, and it does not see their
later ones. A wave may run it after them. So a short way to the end is copied to where the lanes part, and
runs first. A lane that makes any other such access is marked, and `meetings` aborts if it was waited for.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from fatpack.recompile.ptx import meetings
from fatpack.recompile.ptx.blocks import Blocks, before_terminator, successors_of
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.lowering.control import RETURN
from fatpack.recompile.ptx.meetings import MetIn
from fatpack.recompile.ptx.syntax import Address, Instruction
from fatpack.recompile.toolchain import loops

_LONGEST_COPY = 100  # In PTX instructions.
_UNSHARED = re.compile(r"\.(param|local|const|nc)\b")  # No other lane writes such memory meanwhile.
_FORK = re.compile(r"br (i1 \S+), label %(\w+), label %(\w+)")
_CONDITION = re.compile(r"\n(?P<kind>br|switch) (?P<value>(?P<type>i\d+) [^,]+)")
_RESULT, _NAME = re.compile(r"(?<=\n%)\w+(?= =)"), re.compile(r"(?<=%)\w+")

Sources = dict[str, list[Instruction]]


def order(frame: Frame, blocks: Blocks, met_in: MetIn) -> None:
    def meetings_of(steps: Iterable[Instruction]) -> list[Instruction]:
        return [it for step in steps for it in meetings.run_by(step, met_in)]

    met = {label: found for label, steps in frame.sources.items() if (found := meetings_of(steps))}
    if barriers := {label for label, found in met.items() if any(map(meetings.is_barrier, found))}:
        _copy_ways_out(blocks, frame.sources, barriers, met.keys())
        successors = _live(blocks)
        edges = set(_passing_by(successors, barriers & successors.keys()))
        _mark(frame, blocks, successors, (it for _, it in edges), met_in)
        blocks |= {label: _opaque(label, blocks[label]) for label, _ in edges}


def _copy_ways_out(blocks: Blocks, sources: Sources, barriers: set[str], meeting: Iterable[str]) -> None:
    """Lanes that ran separate copies could not meet, so a way with any meeting stays where it is."""
    successors = _live(blocks)
    predecessors = loops.predecessors(successors)
    before_barrier, before_meeting = (
        loops.reached(predecessors.keys() & it, predecessors) for it in (barriers, meeting)
    )
    for label in [it for it in successors if it in before_barrier]:
        fork = _FORK.fullmatch(blocks[label].rpartition("\n")[2])
        if not fork or before_meeting.issuperset(ways := fork.groups()[1:]):
            continue
        staying, leaving = ways if ways[0] in before_meeting else ways[::-1]
        tail = loops.reached([leaving], successors)
        steps = [it for at in tail for it in sources.get(at, ())]
        is_worthwhile = len(steps) <= _LONGEST_COPY and any(map(_is_access, steps))
        if staying in before_barrier and RETURN in tail and is_worthwhile:
            _run_first(blocks, sources, label, fork, sorted(tail - {RETURN}))


def _run_first(
    blocks: Blocks, sources: Sources, label: str, fork: re.Match[str], tail: Sequence[str]
) -> None:
    """The lanes come together after the copy, and part again by the same condition."""
    parting, condition, ways = f"{label}_parting", fork[1], fork.groups()[1:]
    own = [*tail, *(it for at in tail for it in _RESULT.findall(blocks[at]))]
    names = {it: f"{it}_from_{label}" for it in own} | {RETURN: parting}
    for at in tail:
        blocks[names[at]] = _NAME.sub(lambda it: names.get(it[0], it[0]), blocks[at])
        sources[names[at]] = sources.get(at, [])
    first = ", ".join(f"label %{names.get(it, parting)}" for it in ways)
    second = ", ".join(f"label %{RETURN if it in names else it}" for it in ways)
    blocks[label] = f"{blocks[label].removesuffix(fork[0])}br {condition}, {first}"
    blocks[parting] = f"\nbr {condition}, {second}"


def _opaque(label: str, block: str) -> str:
    """If LLVM foresaw which way a lane goes, it could make an access before the branch a late one."""
    hidden = f"%{label}_hidden"
    return _CONDITION.sub(
        rf"\n{hidden} = call \g<type> @llvm.expect(\g<value>, \g<type> 0)\n\g<kind> \g<type> {hidden}", block
    )


def _mark(
    frame: Frame, blocks: Blocks, successors: loops.Graph, starts: Iterable[str], met_in: MetIn
) -> None:
    """A barrier for all lanes takes the mark away: there, `meetings` sees who has been missed."""
    sources = {label: frame.sources.get(label, ()) for label in successors}
    settling = {label for label, steps in sources.items() if any(map(meetings.is_barrier_for_all, steps))}
    # Nothing is known of the way that a lane took past the barriers of a called function.
    calling = {label for label, steps in sources.items() if _mark_after(steps, False, met_in)}
    starts = [*starts, *(it for label in calling for it in successors[label])]
    strayed = loops.reached(starts, {**successors, **dict.fromkeys(settling, ())})
    for label in strayed | settling | calling:
        if (is_marked := _mark_after(sources[label], label in strayed, met_in)) or label in settling:
            store = f"store i1 {int(is_marked)}, ptr addrspace(5) {frame.is_straggler.name}"
            blocks[label] = before_terminator(blocks[label], store)


def _mark_after(steps: Iterable[Instruction], has_strayed: bool, met_in: MetIn) -> bool:
    """Whether a lane may have made an access too late, since the last of these that is a barrier for all."""
    is_marked = False
    for step in steps:
        if meetings.is_barrier_for_all(step):
            has_strayed = is_marked = False
        elif step.is_call and any(map(meetings.is_barrier, met_in(step.callee))):
            has_strayed = is_marked = True
        elif has_strayed and not is_marked:
            is_marked = _is_access(step)
    return is_marked


def _passing_by(successors: loops.Graph, barriers: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The edges that a lane may take while others go to a barrier which the wave then runs first."""
    forks = {label: targets for label, targets in successors.items() if len(targets) > 1}
    if not loops.is_reducible(successors):  # LLVM may make any loops of it.
        yield from ((label, it) for label, targets in forks.items() for it in targets)
        return
    predecessors, ways_back = loops.predecessors(successors), loops.ways_back(successors)
    bodies = {header: loops.body(header, ends, predecessors) for header, ends in ways_back.items()}
    for barrier in barriers:
        around = {header: body for header, body in bodies.items() if barrier in body}
        # A wave runs a block before all that it leads to, in the same round of the loops around both.
        in_same_round = predecessors | {it: predecessors[it] - body for it, body in around.items()}
        earlier = loops.reached([barrier], in_same_round)
        for label in forks.keys() & earlier:
            in_time = {it for it in forks[label] if it in earlier and label in in_same_round[it]}
            yield from ((label, it) for it in forks[label] if in_time and it not in in_time)
        for body in around.values():
            yield from ((label, it) for label in forks.keys() & body for it in forks[label] if it not in body)


def _live(blocks: Blocks) -> loops.Graph:
    """The successors of the blocks that can run, up to the end."""
    successors = successors_of(blocks)
    successors[RETURN] = []
    live = loops.reached([next(iter(blocks))], successors)
    return {label: targets for label, targets in successors.items() if label in live}


def _is_access(step: Instruction) -> bool:
    has_address = any(isinstance(it, Address) for it in step.operands)
    return step.is_call or (has_address and not _UNSHARED.search(step.mnemonic))
