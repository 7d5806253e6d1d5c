"""Cut machine code into instructions, asking LLVM only once about each distinct encoding."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from fatpack.recompile.amdgpu.reading.ignored_fields import first_instruction
from fatpack.recompile.toolchain.llvm import Disassembler

WORD = 4
UNDECODABLE = ".long"
_LONGEST = 5 * WORD

T = TypeVar("T")


class Splitter(Generic[T]):
    """`describe(text, encoding)` makes the value that stands for every instruction so encoded."""

    def __init__(self, disassembler: Disassembler, describe: Callable[[str, bytes], T]) -> None:
        self._disassembler = disassembler
        self._describe = describe
        self.known: dict[bytes, T] = {}

    def split(self, code: bytes) -> tuple[list[T], list[int]]:
        """The instructions, and the offset of each. A word that is none is a `.long`."""
        known = self.known.get
        instructions, offsets = [], []
        offset, end = 0, len(code) - len(code) % WORD
        while offset < end:
            offsets.append(offset)
            # No encoding is the beginning of another, so the first match is the instruction.
            if (found := known(code[offset : offset + 4])) is not None:
                offset += 4
            elif (found := known(code[offset : offset + 8])) is not None:
                offset += 8
            elif (found := known(code[offset : offset + 12])) is not None:
                offset += 12
            else:
                found, size = self._learn(code[offset : offset + _LONGEST])
                offset += size
            instructions.append(found)
        return instructions, offsets

    def _learn(self, code: bytes) -> tuple[T, int]:
        text, size = first_instruction(self._disassembler, code)
        if not size:
            word = code[:WORD]
            return self._describe(f"{UNDECODABLE} {int.from_bytes(word, 'little'):#010x}", word), WORD
        found = self.known[code[:size]] = self._describe(text, code[:size])
        return found, size
