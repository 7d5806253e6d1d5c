"""gfx9 allows a misaligned access to LDS or scratch, and gfx8 silently reaches other bytes.

Most addresses are proven aligned. The others are checked when the kernel runs, which aborts if one is not.
"""

from __future__ import annotations

from functools import lru_cache

from fatpack.core.model import Problem
from fatpack.recompile.amdgpu.analysis.facts import Derivation, facts_before, position
from fatpack.recompile.amdgpu.analysis.multiples import derive_zeros, is_multiple
from fatpack.recompile.amdgpu.context import Context
from fatpack.recompile.amdgpu.instruction import Instruction, instruction, noted
from fatpack.recompile.amdgpu.program import Block, Function, aborting_block
from fatpack.recompile.amdgpu.registers import name_of, registers_in
from fatpack.recompile.amdgpu.rules.gfx8.alignment import ABORT_IF_VCC, MAY_BE_MISALIGNED, requirement_of

_GUARDED = Problem(
    "alignment-guard",
    "some LDS, scratch or flat addresses are not proven aligned; those kernels check them as they run, "
    "and abort if one is not",
)


def note_misalignment(function: Function, context: Context) -> None:
    wanted = set(filter(requirement_of, set(function)))
    for block, index, facts in facts_before(function, _derive, wanted) if wanted else ():
        each = block.instructions[index]
        requirement = requirement_of(each)
        if requirement and not is_multiple(
            facts, requirement.address, requirement.offset, requirement.alignment
        ):
            block.instructions[index] = noted(each, MAY_BE_MISALIGNED)


@lru_cache(maxsize=1 << 16)
def _derive(each: Instruction) -> Derivation | None:
    """What one access has passed, the next need not check."""
    if (it := requirement_of(each)) is None:
        return derive_zeros(each)
    address = registers_in(it.address)
    if each.opcode.is_flat or not address or address & each.writes or it.offset % it.checked_alignment:
        return None
    zeros = it.checked_alignment - 1 << position(it.address)
    return lambda facts: zeros


def branch_to_abort(function: Function, context: Context) -> None:
    """Give each guard's branch a block to end, and somewhere to go."""
    guards = {each for each in set(function) if each.text == ABORT_IF_VCC}
    if not guards:
        return
    function.warnings.append(_GUARDED)
    abort, blocks, pointer = aborting_block(), [], context.room.queue_pointer
    abort.instructions.insert(0, instruction(f"s_mov_b64 s[0:1], {name_of(pointer) if pointer else 0}"))
    for block in function.blocks:
        blocks.append(block)
        code, start = block.instructions, 0
        for end in [at + 1 for at, each in enumerate(code) if each in guards]:
            first = blocks[-1]
            blocks.append(Block(code[end:], first.next, first.jump))
            first.instructions = [*code[start : end - 1], instruction("s_cbranch_vccnz 0")]
            first.next, first.jump, start = blocks[-1], abort, end
    function.blocks = [*blocks, abort]
