"""Search every path onward from an instruction, for hazards that it sets up."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from enum import Enum, auto
from typing import TypeVar

from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.program import Block, Insertions, Place, lines_before

State = TypeVar("State", bound=Hashable)


class Verdict(Enum):
    HAZARD = auto()
    EXPIRED = auto()


def search(
    starts: Iterable[Place],
    at_start: State,
    step: Callable[[Instruction, State, Instruction], State | Verdict],
    remedy: Callable[[Instruction], str],
) -> dict[Block, Insertions]:
    """A remedy for where each path from each start first meets the hazard. Every remedy ends the hazard.

    `step` is given the instruction at the start, the state, and the next instruction.
    A path that leaves the function with the hazard still open meets it there.
    """
    found: dict[Place, str] = {}
    for block, index in starts:
        origin, pending = block.code[index], [(block, index + 1, at_start)]
        seen: set[tuple[Block, State]] = set()
        while pending:
            block, start, state = pending.pop()
            for index in range(start, len(block.code)):
                each = block.code[index]
                outcome = step(origin, state, each)
                if outcome is Verdict.EXPIRED or (block, index) in found:
                    break
                if isinstance(outcome, Verdict) or each.leaves_function:
                    found[block, index] = remedy(each)
                    break
                state = outcome
            else:
                fresh = [successor for successor in block.successors if (successor, state) not in seen]
                seen.update((successor, state) for successor in fresh)
                pending += [(successor, 0, state) for successor in fresh]
    return lines_before(found)
