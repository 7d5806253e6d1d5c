"""Search every path onward from an instruction, for hazards that it sets up."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import TypeVar

from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.program import Block

State = TypeVar("State", bound=Hashable)


class Verdict(Enum):
    HAZARD = auto()
    EXPIRED = auto()


def find_hazards(
    block: Block, index: int, state: State, step: Callable[[State, Instruction], State | Verdict]
) -> list[tuple[Block, int]]:
    """Where each path from `block.instructions[index]` first meets the hazard, latest in a block first.

    A path that leaves the function with the hazard still open meets it there.
    """
    found: dict[tuple[Block, int], None] = {}
    seen: set[tuple[Block, State]] = set()
    pending = [(block, index + 1, state)]
    while pending:
        block, start, state = pending.pop()
        for index in range(start, len(block.instructions)):
            outcome = step(state, block.instructions[index])
            if outcome is Verdict.EXPIRED:
                break
            if isinstance(outcome, Verdict) or block.leaves_function_at(index):
                found[block, index] = None
                break
            state = outcome
        else:
            fresh = [successor for successor in block.successors if (successor, state) not in seen]
            seen.update((successor, state) for successor in fresh)
            pending += [(successor, 0, state) for successor in fresh]
    return sorted(found, key=lambda place: -place[1])
