"""Decoded functions, as control-flow graphs that steps change in place."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, reduce
from itertools import chain
from operator import or_
from typing import TypeVar

from fatpack.core.model import Problem
from fatpack.formats.device.code_object import Kernel
from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction, noted
from fatpack.recompile.amdgpu.isa.opcodes import Opcode, opcode_named
from fatpack.recompile.amdgpu.isa.registers import numbers

ABORT = "s_trap 2"

# For what is found out about one block. About half of a library's code is in blocks that it has twice.
remembered = lru_cache(maxsize=1 << 12)

Key = TypeVar("Key")
Result = TypeVar("Result")


class Memo(dict[Key, Result]):
    """Unlike a cached function, it can be looked up for each instruction without running any Python."""

    def __init__(self, make: Callable[[Key], Result]) -> None:
        self._make = make

    def __missing__(self, key: Key) -> Result:
        result = self[key] = self._make(key)
        return result


_NUMBERED: list[Opcode] = []  # The opcodes met so far. A set of them has a bit for each.


@cache
def _bit(name: str) -> int:
    _NUMBERED.append(opcode_named(name))
    return 1 << len(_NUMBERED) - 1


class Opcodes:
    """Those that a step is about, by a pattern or a test. The step then skips each block that has none."""

    def __init__(self, chosen: str | Callable[[Opcode], object]) -> None:
        self._test = (lambda it: re.fullmatch(chosen, it.name)) if isinstance(chosen, str) else chosen
        self._asked = self._chosen = 0

    def among(self, present: int) -> int:
        if new := present & ~self._asked:
            self._chosen |= sum(1 << number for number in numbers(new) if self._test(_NUMBERED[number]))
            self._asked |= new
        return present & self._chosen

    def __contains__(self, each: Instruction) -> bool:
        return any(map(self.__contains__, each.halves)) if each.halves else self.among(_bit(each.name)) != 0


class Code(tuple[Instruction, ...]):
    """The instructions of a block. It never changes, so nothing that is remembered about it goes stale."""

    # By identity, which is what makes remembering cheap. `shared` makes equal code the same.
    __hash__, __eq__, __ne__ = object.__hash__, object.__eq__, object.__ne__

    @cached_property
    def opcodes(self) -> int:
        names = {each.name for each in self}
        if "v_dual_" in "".join(names):
            names.update([each.halves[1].name for each in self if each.halves])
        return sum(map(_bit, names))

    @cached_property
    def registers(self) -> int:
        used = 0
        for each in self:
            used |= each.reads | each.writes
        return used

    @classmethod
    def of(cls, *lines: str) -> Code:
        return shared(tuple(map(instruction, lines)))

    def replacing(self, index: int, *instructions: Instruction) -> Code:
        return Code((*self[:index], *instructions, *self[index + 1 :]))


shared = remembered(Code)
Insertions = tuple[tuple[int, str], ...]  # Lines to put before the instructions at these indices, in order.


@dataclass(slots=True, eq=False, repr=False)
class Block:
    """Only the last instruction may leave it, apart from calls."""

    code: Code
    next: Block | None = None  # Where it falls through to: always the next block of the function.
    jump: Block | None = None  # Where its last instruction branches to.
    is_aligned: bool = False  # The compiler put this loop head at the start of a cache line.

    @property
    def successors(self) -> tuple[Block, ...]:
        if self.jump is None:
            return () if self.next is None else (self.next,)
        return (self.jump,) if self.next is None else (self.next, self.jump)


Place = tuple[Block, int]


@dataclass(frozen=True)
class Demand:
    """What a function's expansions took, which every kernel that runs it must provide."""

    registers: int = 0
    scratch_size: int = 0
    uses_reserved_data: bool = False

    def __or__(self, other: Demand) -> Demand:
        return Demand(
            self.registers | other.registers,
            max(self.scratch_size, other.scratch_size),
            self.uses_reserved_data or other.uses_reserved_data,
        )


@dataclass(eq=False, repr=False)
class Function:
    name: str
    address: int  # In the original code object.
    wave_size: int
    kernel: Kernel | None = None  # None for a function that is called.
    blocks: list[Block] = field(default_factory=list)
    references: set[int] = field(default_factory=set)  # The functions whose address it takes.
    demand: Demand = field(default_factory=Demand)
    warnings: list[Problem] = field(default_factory=list)
    has_workarounds: bool = False
    _surveyed: tuple[list[Code], int] = ([], 0)  # The code when its opcodes were last collected, and those.

    def __iter__(self) -> Iterator[Instruction]:
        return chain.from_iterable([block.code for block in self.blocks])

    def registers_used(self) -> int:
        return reduce(or_, [block.code.registers for block in self.blocks])

    def has(self, opcodes: Opcodes) -> int:
        if (codes := [block.code for block in self.blocks]) != self._surveyed[0]:
            self._surveyed = codes, reduce(or_, [code.opcodes for code in codes])
        return opcodes.among(self._surveyed[1])

    def blocks_with(self, opcodes: Opcodes) -> list[Block]:
        chosen = self.has(opcodes)
        return [block for block in self.blocks if block.code.opcodes & chosen] if chosen else []

    def places(self, opcodes: Opcodes) -> list[Place]:
        blocks = self.blocks_with(opcodes)
        return [(block, index) for block in blocks for index in indices(block.code, opcodes)]

    def find(self, opcodes: Opcodes) -> list[Instruction]:
        """Each once, in the order of their first places."""
        return list(dict.fromkeys(block.code[index] for block, index in self.places(opcodes)))

    def substitute(
        self, opcodes: Opcodes, change: Callable[[Instruction], Sequence[Instruction] | None]
    ) -> None:
        """In place of each of those instructions, put what `change` makes of it. None leaves it."""
        for block in self.blocks_with(opcodes):
            code, is_changed = list(block.code), False
            for index in reversed(indices(block.code, opcodes)):
                if (new := change(code[index])) is not None:
                    code[index : index + 1], is_changed = new, True
            block.code = shared(tuple(code)) if is_changed else block.code

    def drop_unreachable_blocks(self) -> None:
        found, pending = set(), [self.blocks[0]]
        while pending:
            block = pending.pop()
            if block not in found:
                found.add(block)
                pending += block.successors
        self.blocks = [block for block in self.blocks if block in found]


LDS = Opcodes(lambda it: it.is_lds)
HALF_LOADS = Opcodes(lambda it: "_d16" in it.name and it.results)
TAKES_ADDRESS = Opcodes(r"s_getpc_b64")
_TRAPS = Opcodes(r"s_trap")
TRANSFERS = Opcodes(r"s_(swap|set)pc_b64")


@remembered
def indices(code: Code, opcodes: Opcodes) -> list[int]:
    names = _names(opcodes.among(code.opcodes))
    return [
        index
        for index, each in enumerate(code)
        if each.name in names or (each.halves and each.halves[1].name in names)
    ]


@remembered
def _names(opcodes: int) -> set[str]:
    return {_NUMBERED[number].name for number in numbers(opcodes)}


def lines_before(lines: Mapping[Place, str]) -> dict[Block, Insertions]:
    by_block: dict[Block, list[tuple[int, str]]] = {}
    for (block, index), line in lines.items():
        by_block.setdefault(block, []).append((index, line))
    return {block: tuple(sorted(found)) for block, found in by_block.items()}


def insert(insertions: Mapping[Block, Insertions]) -> None:
    for block, lines in insertions.items():
        if lines:
            block.code = _with_lines(block.code, lines)


@remembered
def _with_lines(code: Code, lines: Insertions) -> Code:
    result = list(code)
    for index, line in reversed(lines):
        result.insert(index, instruction(line))
    return Code(result)


def note(places: Iterable[Place], found: object) -> None:
    """Leave a note on the instruction at each place, for its rule."""
    changed: dict[Block, list[Instruction]] = {}
    for block, index in places:
        code = changed.get(block) or changed.setdefault(block, list(block.code))
        code[index] = noted(code[index], found)
    for block, code in changed.items():
        block.code = shared(tuple(code))


def first_aborts(function: Function) -> list[Place]:
    """In each block that has one."""
    aborts = [(block, index) for block, index in function.places(_TRAPS) if block.code[index].text == ABORT]
    return list(dict(reversed(aborts)).items())[::-1]


def aborting_block() -> Block:
    return Block(Code.of(ABORT, "s_endpgm"))
