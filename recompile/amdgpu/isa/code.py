"""A run of instructions as one value, so that what is found out about it can be remembered."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import TypeVar

from fatpack.recompile.amdgpu.isa.instruction import TRANSFER_NAMES, Instruction, instruction
from fatpack.recompile.amdgpu.isa.opcodes import Opcode, opcode_named
from fatpack.recompile.amdgpu.isa.registers import numbers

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


shared = remembered(Code)
LDS = Opcodes(lambda it: it.is_lds)
HALF_LOADS = Opcodes(lambda it: "_d16" in it.name and it.results)
TAKES_ADDRESS = Opcodes(r"s_getpc_b64")
TRANSFERS = Opcodes(lambda it: it.name in TRANSFER_NAMES)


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
