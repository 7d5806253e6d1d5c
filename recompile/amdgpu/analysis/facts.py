"""Prove simple things about the values in registers, such as their alignment.

A register has five bits, which each analysis gives a meaning. A VGPR's facts hold in the enabled lanes. So
that they outlast a divergent branch, each lane mask in SGPRs has the facts that hold in the lanes it names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.operands import Operand
from fatpack.recompile.amdgpu.isa.registers import AGPRS, EXEC, SCALARS, numbers
from fatpack.recompile.amdgpu.program import Block, Code, Function, Place

BITS, EVERY_FACT = 5, 0b11111
_OF_SCALARS = (1 << BITS * SCALARS.bit_length()) - 1
_MASK_OPERATION = re.compile(r"s_(mov|and|or|xor|cselect|andn2|and_not1)(_saveexec)?_b(32|64)")
_IN_NO_LANES = -1

# From the facts before an instruction to those that it establishes.
Derivation = Callable[[int], int]
_Analysis = Callable[[Instruction], Derivation | None]
_Masks = dict[int, int]  # By the registers that hold the mask.


def position(operand: Operand) -> int:
    """Of the facts about the first register that it names."""
    return BITS * ((operand.registers & -operand.registers).bit_length() - 1)


@lru_cache(maxsize=1 << 12)
def _all_about(registers: int) -> int:
    return sum(EVERY_FACT << BITS * number for number in numbers(registers & ~AGPRS))


@lru_cache(maxsize=1 << 16)
def _step(each: Instruction, derivation_of: _Analysis) -> tuple[int, Derivation | None, int]:
    """The facts that it keeps, those that it establishes, and the scalar registers that it writes."""
    if each.opcode.is_call:
        return 0, None, SCALARS
    return ~_all_about(each.writes), derivation_of(each), each.writes & SCALARS


def facts_before(
    function: Function, derivation_of: _Analysis, wanted: Iterable[Place]
) -> Iterator[tuple[Block, int, int]]:
    """Each of those places, with the facts that hold there on every path."""

    def scan(code: Code, state: tuple[int, _Masks]) -> tuple[tuple[int, _Masks], list[int]]:
        (facts, masks), lasting, found = state, -1, []
        for each in code:
            found.append(facts)
            if not (each.writes or each.leaves_function):
                continue
            keeps, derive, scalars = _step(each, derivation_of)
            gained = derive(facts) if derive else 0
            facts = facts & keeps | gained
            lasting &= keeps | gained
            if scalars:
                masks = {where: known & lasting for where, known in masks.items()}
                facts, lasting = _follow_masks(each, scalars, facts, masks, function.wave_size), -1
        return (facts, {where: known & lasting for where, known in masks.items()}), found

    if places := list(wanted):
        found = solve(function, (0, dict[int, int]()), scan, _meet)
        yield from ((block, index, found[block][index]) for block, index in places)


def _meet(one: tuple[int, _Masks], other: tuple[int, _Masks]) -> tuple[int, _Masks]:
    masks = other[1]
    return one[0] & other[0], {
        where: known & masks[where] for where, known in one[1].items() if where in masks
    }


@cache
def _mask_operation(name: str, wave_size: int) -> tuple[str, bool]:
    match = _MASK_OPERATION.fullmatch(name)
    return (match[1], bool(match[2])) if match and int(match[3]) == wave_size else ("", False)


def _follow_masks(each: Instruction, written: int, facts: int, masks: _Masks, wave_size: int) -> int:
    """Update `masks`, and return the facts under the new EXEC."""

    def in_lanes_of(operand: Operand) -> int:
        if operand == "0":
            return _IN_NO_LANES
        return (
            facts
            if operand == ("exec" if wave_size == 64 else "exec_lo")
            else masks.get(operand.registers, 0)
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
