"""Decoded functions, as control-flow graphs that passes change in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from fatpack.core.model import Problem
from fatpack.formats.device.code_object import Kernel
from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction

ABORT = "s_trap 2"


@dataclass(slots=True, eq=False, repr=False)
class Block:
    """Only the last instruction may leave it, apart from calls."""

    instructions: list[Instruction]
    next: Block | None = None  # Where it falls through to: always the next block of the function.
    jump: Block | None = None  # Where its last instruction branches to.
    is_aligned: bool = False  # The compiler put this loop head at the start of a cache line.

    @property
    def successors(self) -> list[Block]:
        return [block for block in (self.next, self.jump) if block is not None]

    def leaves_function_at(self, index: int) -> bool:
        """Whether that instruction is a call, a return or a tail call."""
        opcode = self.instructions[index].opcode
        return opcode.is_call or (opcode.name == "s_setpc_b64" and self.jump is None)


@dataclass(eq=False, repr=False)
class Function:
    name: str
    address: int  # In the original code object.
    wave_size: int
    kernel: Kernel | None = None  # None for a function that is called.
    blocks: list[Block] = field(default_factory=list)
    references: set[int] = field(default_factory=set)  # The functions whose address it takes.
    warnings: list[Problem] = field(default_factory=list)

    def __iter__(self) -> Iterator[Instruction]:
        return chain.from_iterable(block.instructions for block in self.blocks)

    def registers_used(self) -> int:
        used = 0
        for each in set(self):
            used |= each.reads | each.writes
        return used

    def substitute(self, change: Callable[[Instruction], Sequence[Instruction] | None]) -> None:
        """Wherever an instruction stands, put what `change` makes of it. None leaves it."""
        changes = {each: new for each in set(self) if (new := change(each)) is not None}
        for block in self.blocks if changes else ():
            if not changes.keys().isdisjoint(block.instructions):
                block.instructions = [
                    new for each in block.instructions for new in changes.get(each, (each,))
                ]

    def drop_unreachable_blocks(self) -> None:
        found, pending = set(), [self.blocks[0]]
        while pending:
            block = pending.pop()
            if block not in found:
                found.add(block)
                pending += block.successors
        self.blocks = [block for block in self.blocks if block in found]


def aborting_block() -> Block:
    return Block([instruction(ABORT), instruction("s_endpgm")])
