"""Prove simple things about the values in registers, such as their alignment.

A register has five bits, which each analysis gives a meaning. A VGPR's facts hold in the enabled lanes. So
that they outlast a divergent branch, each lane mask in SGPRs has the facts that hold in the lanes it names.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.isa.code import Code, Opcodes, indices
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.operands import Operand
from fatpack.recompile.amdgpu.isa.registers import AGPRS, EVERY_REGISTER, EXEC, SCALARS, exec_mask, numbers
from fatpack.recompile.amdgpu.program import Function, Place

BITS, EVERY_FACT = 5, 0b11111
_OF_SCALARS = (1 << BITS * SCALARS.bit_length()) - 1
_MASK_OPERATION = re.compile(r"s_(mov|and|or|xor|cselect|andn2|and_not1)(_saveexec)?_b(32|64)")
_IN_NO_LANES = -1

# From the facts before an instruction to those that it establishes.
Derivation = Callable[[int], int]
_Analysis = Callable[[Instruction], Derivation | None]
Doubt = TypeVar("Doubt")
_Masks = dict[int, int]  # By the registers that hold the mask.
_State = tuple[int, _Masks]  # The facts in the enabled lanes, and in those of each mask.


def position(operand: Operand) -> int:
    """Of the facts about the first register that it names."""
    return BITS * ((operand.registers & -operand.registers).bit_length() - 1)


@lru_cache(maxsize=1 << 13)
def _all_but(registers: int) -> int:
    return ~sum(EVERY_FACT << BITS * number for number in numbers(registers & ~AGPRS))


class _Step(NamedTuple):
    """Instructions that only forget, and then one that may also establish facts or change a lane mask."""

    kept_before: int
    at: int
    last: Instruction | None = None
    keeps: int = -1
    derive: Derivation | None = None
    scalars: int = 0  # That it writes.


@lru_cache(maxsize=1 << 11)
def _steps(code: Code, derivation_of: _Analysis, wanted: Opcodes) -> list[_Step]:
    steps, forgotten, asked = [], 0, set(indices(code, wanted))
    for at, each in enumerate(code):
        writes = EVERY_REGISTER if each.opcode.is_call else each.writes
        derive, scalars = derivation_of(each) if writes else None, writes & SCALARS
        if derive or scalars or at in asked:
            steps.append(_Step(_all_but(forgotten), at, each, _all_but(writes), derive, scalars))
            forgotten = 0
        else:
            forgotten |= writes
    return [*steps, _Step(_all_but(forgotten), len(code))]


def unproven(
    function: Function, derivation_of: _Analysis, wanted: Opcodes, doubt: Callable[[Instruction, int], Doubt]
) -> dict[Place, Doubt]:
    """What `doubt` has against each wanted instruction, given the facts that hold there on every path."""

    def scan(code: Code, state: _State) -> tuple[_State, dict[int, int]]:
        (facts, masks), lasting, found = state, -1, {}
        for kept_before, at, each, keeps, derive, scalars in _steps(code, derivation_of, wanted):
            found[at] = facts = facts & kept_before
            gained = derive(facts) if derive else 0
            facts = facts & keeps | gained
            lasting &= kept_before & (keeps | gained)
            if scalars and each:
                masks = {where: known & lasting for where, known in masks.items()}
                facts, lasting = _follow_masks(each, scalars, facts, masks, function.wave_size), -1
        return (facts, {where: known & lasting for where, known in masks.items()}), found

    places = function.places(wanted, lambda each: doubt(each, 0))  # Some need no facts at all.
    found = solve(function, (0, dict[int, int]()), scan, _meet) if places else {}
    return {(it, at): left for it, at in places if (left := doubt(it.code[at], found[it][at]))}


def _meet(one: _State, other: _State) -> _State:
    masks = {where: known & other[1][where] for where, known in one[1].items() if where in other[1]}
    return one[0] & other[0], masks


@cache
def _mask_operation(name: str, wave_size: int) -> tuple[str, bool]:
    match = _MASK_OPERATION.fullmatch(name)
    return (match[1], bool(match[2])) if match and int(match[3]) == wave_size else ("", False)


def _follow_masks(each: Instruction, written: int, facts: int, masks: _Masks, wave_size: int) -> int:
    """Update `masks`, and return the facts under the new EXEC."""

    def in_lanes_of(operand: Operand) -> int:
        if operand == "0":
            return _IN_NO_LANES
        return facts if operand == exec_mask(wave_size) else masks.get(operand.registers, 0)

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
