"""Splits a function into basic blocks."""

import re
from dataclasses import dataclass
from itertools import pairwise

from tests.equipment.hazards.llvm import Inexpressible

WORD = 4
BRANCHES = ("s_branch", "s_cbranch_")
NO_FALL_THROUGH = ("s_branch", "s_setpc_b64", "s_endpgm", "s_rfe_b64")
ENDS_BLOCK = BRANCHES + NO_FALL_THROUGH
WAITS = ("s_wait", "s_nop", "s_delay_alu")
FAR_BRANCH_LENGTH = 4
FAR_BRANCH = re.compile(
    r"s_getpc_b64 (s\[(?P<low>\d+):(?P<high>\d+)\])\n"
    r"s_add_u32 s(?P=low), s(?P=low), (?:lit\()?(?P<offset>-?\w+)\)?\n"
    r"s_addc_u32 s(?P=high), s(?P=high), .*\n"
    r"s_setpc_b64 \1"
)


@dataclass(frozen=True)
class Block:
    indices: range  # Into the function's instructions.
    target: int | None  # The block that its last instruction jumps to.
    falls_through: bool


def blocks(function, entries):
    """The blocks, then an empty one for all that is outside. `entries` are where functions start."""
    instructions = function.instructions
    index_at = {instruction.address: index for index, instruction in enumerate(instructions)}
    outside = len(instructions)
    targets = {}
    for index, instruction in enumerate(instructions):
        if instruction.text.startswith(ENDS_BLOCK):
            address = _destination(instructions, index)
            if address in index_at:
                targets[index] = index_at[address]
            elif not instruction.text.startswith(BRANCHES):  # A return, a tail call or the end.
                targets[index] = None
            elif address in entries:
                targets[index] = outside
            else:
                raise Inexpressible(f"{function.name}: the branch at {instruction.address:#x} leads nowhere")
    starts = sorted({0, outside, *(index + 1 for index in targets), *targets.values()} - {None})
    number_at = {start: number for number, start in enumerate(starts)}
    inside = [
        Block(
            range(start, end),
            number_at.get(targets.get(end - 1)),
            falls_through=not instructions[end - 1].text.startswith(NO_FALL_THROUGH),
        )
        for start, end in pairwise(starts)
    ]
    return [*inside, Block(range(0), None, falls_through=False)]


def _destination(instructions, index):
    instruction = instructions[index]
    if instruction.text.startswith(BRANCHES):
        return instruction.address + WORD + WORD * signed(int(instruction.encoding, 16), bits=16)
    sequence = []
    while index >= 0 and len(sequence) < FAR_BRANCH_LENGTH:
        if not instructions[index].text.startswith(WAITS):
            sequence.insert(0, instructions[index])
        index -= 1
    if match := FAR_BRANCH.fullmatch("\n".join(step.text for step in sequence)):
        return sequence[0].address + WORD + signed(int(match["offset"], 0), bits=32)
    return None


def signed(value, bits):
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half
