"""The one solver for what may or must hold at each block of a function."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from operator import or_
from typing import TypeVar

from fatpack.recompile.amdgpu.isa.code import Code
from fatpack.recompile.amdgpu.program import Block, Function

State = TypeVar("State")
Finding = TypeVar("Finding")


def solve_by_block(
    function: Function,
    at_entry: State,
    scan: Callable[[Block, State], tuple[State, Finding]],
    join: Callable[[State, State], State] = or_,
    backward: bool = False,
) -> dict[Block, Finding]:
    """Carry a state along every path until nothing changes. Returns the last finding for each block.

    `scan` takes the state through a block, and `join` merges two where paths meet. Backward, every block
    starts with `at_entry`, since a loop need have no exit.
    """
    blocks = function.blocks[::-1] if backward else function.blocks
    order = {block: number for number, block in enumerate(blocks)}
    predecessors: dict[Block, list[Block]] = {}
    for block in blocks if backward else ():
        for successor in block.successors:
            predecessors.setdefault(successor, []).append(block)
    states = dict.fromkeys(blocks if backward else blocks[:1], at_entry)
    pending, is_pending, findings = list(range(len(states))), set(states), {}
    while pending:
        block = blocks[heappop(pending)]
        is_pending.remove(block)
        state, findings[block] = scan(block, states[block])
        for other in predecessors.get(block, ()) if backward else block.successors:
            if other not in states:
                states[other] = state
            elif (known := states[other]) != state and (merged := join(known, state)) != known:
                states[other] = merged
            else:
                continue
            if other not in is_pending:
                is_pending.add(other)
                heappush(pending, order[other])
    return findings


def solve(
    function: Function,
    at_entry: State,
    scan: Callable[[Code, State], tuple[State, Finding]],
    join: Callable[[State, State], State] = or_,
) -> dict[Block, Finding]:
    """For a scan that needs only the code, and so can be `remembered`."""
    return solve_by_block(function, at_entry, lambda block, state: scan(block.code, state), join)


def states_before(
    function: Function,
    at_entry: State,
    through: Callable[[Code, State], State],
    join: Callable[[State, State], State] = or_,
    backward: bool = False,
) -> dict[Block, State]:
    """The state with which each block is entered, from its end if backward."""
    return solve_by_block(function, at_entry, lambda it, old: (through(it.code, old), old), join, backward)


def either(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    """A join for states of two sets."""
    return one[0] | other[0], one[1] | other[1]
