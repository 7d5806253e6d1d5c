"""Carry a set of bits forward through a function. Where paths meet, a bit from either is set."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from typing import TypeVar

from fatpack.recompile.amdgpu.program import Block, Function

T = TypeVar("T")


def solve(function: Function, at_entry: int, scan: Callable[[Block, int], tuple[int, T]]) -> dict[Block, T]:
    """`scan` gives the state after a block, and a finding. Returns each block's last finding."""
    blocks = function.blocks
    order = {block: number for number, block in enumerate(blocks)}
    states, findings = dict.fromkeys(blocks, 0), {}
    states[blocks[0]] = at_entry
    pending = list(order.values())
    is_pending = set(pending)
    while pending:
        is_pending.remove(pending[0])
        block = blocks[heappop(pending)]
        state, findings[block] = scan(block, states[block])
        for successor in block.successors:
            if state & ~states[successor]:
                states[successor] |= state
                if order[successor] not in is_pending:
                    is_pending.add(order[successor])
                    heappush(pending, order[successor])
    return findings
