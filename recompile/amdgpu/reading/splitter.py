"""Cut machine code into instructions, asking LLVM only once about each distinct encoding."""

from __future__ import annotations

from operator import length_hint
from typing import Any

from fatpack.recompile.amdgpu.isa.instruction import Instruction, parse
from fatpack.recompile.amdgpu.reading.ignored_fields import LONGEST_INSTRUCTION, first_instruction
from fatpack.recompile.toolchain.llvm import Disassembler

WORD = 4
UNDECODABLE = ".long"
MEMO_LIMIT = 200_000  # Distinct instructions that one table remembers: about 110 MB.
_PAST_THE_END = -1  # It follows the last word, so that every word has a next.
_SOME_INSTRUCTION = parse("s_nop 0")


class Splitter:
    def __init__(self, disassembler: Disassembler) -> None:
        self._disassembler = disassembler
        self._of_one_word: dict[int, Instruction] = {_PAST_THE_END: _SOME_INSTRUCTION}
        self._longer: dict[int | bytes, Instruction] = {}  # By their two words, or by all their bytes.

    def split(self, code: bytes) -> list[Instruction]:
        """A word that starts no instruction is a `.long`."""
        if len(self._of_one_word) + len(self._longer) > MEMO_LIMIT:
            self._of_one_word, self._longer = {_PAST_THE_END: _SOME_INSTRUCTION}, {}
        words = [*memoryview(code)[: len(code) - len(code) % WORD].cast("I").tolist(), _PAST_THE_END]
        rest: Any = iter(words)

        def learn() -> Instruction:
            """The loop below has taken two words. Wind it on, or back, to the end of their instruction."""
            at = len(words) - length_hint(rest) - 2
            start = code[WORD * at : WORD * at + LONGEST_INSTRUCTION]
            found = self._longer.get(start[: 3 * WORD]) or self._decode(start, words[at], words[at + 1])
            rest.__setstate__(at + len(found.encoding) // WORD)
            return found

        # This is the translator's hottest loop. No encoding is the beginning of another.
        short, long = self._of_one_word.get, self._longer.get
        return [short(word) or long(word | next(rest) << 32) or learn() for word in rest][:-1]

    def _decode(self, code: bytes, first: int, second: int) -> Instruction:
        text, size = first_instruction(self._disassembler, code)
        if not size:
            return parse(f"{UNDECODABLE} {int.from_bytes(code[:WORD], 'little'):#010x}", code[:WORD])
        found = parse(text, code[:size])
        if size == WORD:
            self._of_one_word[first] = found
        else:
            self._longer[first | second << 32 if size == 2 * WORD else found.encoding] = found
        return found
