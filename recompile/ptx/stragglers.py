"""Order the memory accesses of a *straggler*: a lane that passes a barrier by, on its way to a kernel's end.

NVIDIA's GPUs hold the barrier until it has ended, so the others see its stores, and it does not see their
later ones. A wave may run it after them. `early_exits` prevents that where it can. For the rest, a lane notes
whom it `left` as it passed a barrier by. At an access it has `overrun` those, and `meetings` aborts if one of
them has waited for it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from fatpack.recompile.ptx import early_exits, meetings
from fatpack.recompile.ptx.blocks import Blocks, Fork, fork_of, live_successors
from fatpack.recompile.ptx.builder import Value, number
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.syntax import Instruction
from fatpack.recompile.toolchain import loops

Edge = tuple[str, str]


def order(frame: Frame, blocks: Blocks, met_in: meetings.MetIn) -> None:
    def meetings_of(steps: Iterable[Instruction]) -> list[Instruction]:
        return [it for step in steps for it in meetings.run_by(step, met_in)]

    def has_barrier(steps: Iterable[Instruction]) -> bool:
        return any(map(meetings.is_barrier, meetings_of(steps)))

    sources, builder = frame.sources, frame.builder
    meeting = [label for label, steps in sources.items() if meetings_of(steps)]
    if not (barriers := {label for label in meeting if has_barrier(sources[label])}):
        return
    early_exits.run_first(blocks, sources, barriers, meeting)
    successors = live_successors(blocks)
    barriers &= successors.keys()
    settling = {label for label in barriers if any(map(meetings.is_barrier_for_all, sources[label]))}
    calling = {label for label in barriers if has_barrier(it for it in sources[label] if it.is_call)}
    passing, decisive = _passing_by(successors, barriers)
    starts = [*(it for _, it in passing), *(it for label in calling for it in successors[label])]
    strayed = loops.reached(starts, {**successors, **dict.fromkeys(settling, ())}) - settling | calling
    for at, label in enumerate(successors):
        with builder.aside() as added:
            if label in settling:  # There, `meetings` sees who has been missed.
                meetings.settle(frame)
            if label in calling:
                _note_call(frame)
            if label in strayed and any(map(meetings.is_access, sources.get(label, ()))):
                builder.put(frame.overrun, builder.get(frame.left))
            lines, _, terminator = blocks[label].rpartition("\n")
            if label in decisive:
                fork = fork_of(terminator)
                for way in (it for it in fork.ways if (label, it) in passing):
                    _note_passing(
                        frame, fork.condition if way == fork.ways[0] else builder.invert(fork.condition)
                    )
                terminator = str(Fork(_opaque(frame, fork.condition, at), fork.ways))
        blocks[label] = "\n".join([lines, *added, terminator])


def _leave(frame: Frame, lanes: Value) -> None:
    frame.builder.put(frame.left, frame.builder.binary("or", frame.builder.get(frame.left), lanes))


def _note_call(frame: Frame) -> None:
    """A lane that passed a barrier by in the function is back among those who missed it."""
    builder = frame.builder
    missed_here = builder.binary("and", builder.get(frame.missed), frame.ballot(number("i1", 1)))
    _leave(frame, frame.ballot(builder.compare("ne", missed_here, 0)))


def _note_passing(frame: Frame, passes: Value) -> None:
    _leave(frame, frame.builder.select(passes, frame.builder.invert(frame.ballot(passes)), 0))


def _opaque(frame: Frame, condition: Value, distinction: int) -> Value:
    """LLVM could make an earlier access late, by foreseeing the branch or by moving the access past it."""
    builder = frame.builder
    builder.do('fence syncscope("wavefront") acq_rel')
    return builder.compare("ne", builder.apply("expect", builder.resize(condition, 32), distinction), 0)


def _passing_by(successors: loops.Graph, barriers: Collection[str]) -> tuple[set[Edge], set[str]]:
    """The edges that a lane may take while others go to a barrier which the wave then runs first.

    And the branches on which it rests that the other edges lead to the barrier in time.
    """
    forks = {label: targets for label, targets in successors.items() if len(set(targets)) > 1}
    if not loops.is_reducible(successors):  # LLVM may make any loops of it.
        return {(label, it) for label, targets in forks.items() for it in targets}, set(forks)
    predecessors, ways_back = loops.predecessors(successors), loops.ways_back(successors)
    bodies = {header: loops.body(header, ends, predecessors) for header, ends in ways_back.items()}
    passing, decisive = set[Edge](), set[str]()
    for barrier in barriers:
        around = {header: body for header, body in bodies.items() if barrier in body}
        # A wave runs a block before all that it leads to, in the same round of the loops around both.
        in_same_round = predecessors | {it: predecessors[it] - body for it, body in around.items()}
        earlier = loops.reached([barrier], in_same_round)
        edges = {
            (at, it) for body in around.values() for at in body for it in successors[at] if it not in body
        }
        for label in forks.keys() & earlier:
            if in_time := {it for it in forks[label] if it in earlier and label in in_same_round[it]}:
                edges.update((label, it) for it in forks[label] if it not in in_time)
        partings = {label for label, _ in edges}
        passing |= edges
        # Any branch of a loop on the way may decide whether that loop still leads to the barrier.
        between = loops.reached(partings, successors) & loops.reached([barrier], predecessors)
        decisive.update(partings, *(it for it in bodies.values() if it & between and barrier not in it))
    return passing, decisive & forks.keys()
