"""Prove simple things about the values in registers, such as their alignment.

A register has five bits, which each analysis gives a meaning. A VGPR's facts hold in the enabled lanes. So
that they outlast a divergent branch, each lane mask in SGPRs has the facts that hold in the lanes it names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.registers import AGPRS, EXEC, SCALARS, numbers, registers_in
from fatpack.recompile.amdgpu.program import Block, Function

BITS, EVERY_FACT = 5, 0b11111
_OF_SCALARS = (1 << BITS * SCALARS.bit_length()) - 1
_MASK_OPERATION = re.compile(r"s_(mov|and|or|xor|cselect|andn2|and_not1)(_saveexec)?_b(32|64)")
_IN_NO_LANES = -1

# From the facts before an instruction to those that it establishes.
Derivation = Callable[[int], int]
_Masks = dict[int, int]  # By the registers that hold the mask.


@lru_cache(maxsize=1 << 12)
def position(operand: str) -> int:
    """Of the facts about the first register that it names."""
    return BITS * next(numbers(registers_in(operand)))


@lru_cache(maxsize=1 << 12)
def _all_about(registers: int) -> int:
    return sum(EVERY_FACT << BITS * number for number in numbers(registers & ~AGPRS))


class _Step(NamedTuple):
    forgets: int
    derive: Derivation | None
    scalars: int  # That it writes.


def facts_before(
    function: Function, derivation_of: Callable[[Instruction], Derivation | None], wanted: set[Instruction]
) -> Iterator[tuple[Block, int, int]]:
    """Each place of the `wanted` instructions, with the facts that hold there on every path."""
    steps = {
        each: _Step(-1, None, SCALARS)
        if each.opcode.is_call
        else _Step(_all_about(each.writes), derivation_of(each), each.writes & SCALARS)
        for each in set(function)
    }
    order = {block: number for number, block in enumerate(function.blocks)}
    entering: dict[Block, tuple[int, _Masks]] = {function.blocks[0]: (0, {})}
    found: dict[tuple[Block, int], int] = {}
    pending, is_pending = [0], {0}
    while pending:
        is_pending.remove(pending[0])
        block = function.blocks[heappop(pending)]
        (facts, masks), lost = entering[block], 0
        for index, each in enumerate(block.instructions):
            if each in wanted:
                found[block, index] = facts
            forgets, derive, scalars = steps[each]
            gained = derive(facts) if derive else 0
            facts = facts & ~forgets | gained
            lost |= forgets & ~gained
            if scalars:
                masks = {where: known & ~lost for where, known in masks.items()}
                facts, lost = _follow_masks(each, scalars, facts, masks, function.wave_size), 0
        masks = {where: known & ~lost for where, known in masks.items()}
        for successor in block.successors:
            merged = _meet(entering.get(successor), facts, masks)
            if merged != entering.get(successor):
                entering[successor] = merged
                if order[successor] not in is_pending:
                    is_pending.add(order[successor])
                    heappush(pending, order[successor])
    yield from ((block, index, facts) for (block, index), facts in found.items())


def _meet(old: tuple[int, _Masks] | None, facts: int, masks: _Masks) -> tuple[int, _Masks]:
    if old is None:
        return facts, masks
    return old[0] & facts, {where: known & masks[where] for where, known in old[1].items() if where in masks}


@cache
def _mask_operation(name: str, wave_size: int) -> tuple[str, bool]:
    match = _MASK_OPERATION.fullmatch(name)
    return (match[1], bool(match[2])) if match and int(match[3]) == wave_size else ("", False)


def _follow_masks(each: Instruction, written: int, facts: int, masks: _Masks, wave_size: int) -> int:
    """Update `masks`, and return the facts under the new EXEC."""

    def in_lanes_of(operand: str) -> int:
        if operand == "0":
            return _IN_NO_LANES
        return (
            facts
            if operand == ("exec" if wave_size == 64 else "exec_lo")
            else masks.get(registers_in(operand), 0)
        )

    operation, saves_exec = _mask_operation(each.name, wave_size)
    result = facts if each.name.startswith("v_cmp") else 0  # A comparison names only enabled lanes.
    if operation:
        first, second = in_lanes_of(each.operands[1]), facts if saves_exec else in_lanes_of(each.operands[-1])
        result = first | second if operation == "and" else first
        result &= second if operation in ("or", "xor", "cselect") else -1
    for where in [where for where in masks if where & written]:
        del masks[where]
    if kept := facts if saves_exec else result:
        masks[written & ~EXEC] = kept
        masks.pop(0, None)
    return facts & _OF_SCALARS | result & ~_OF_SCALARS if written & EXEC else facts
