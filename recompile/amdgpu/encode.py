"""Assemble instructions, and check that each reads back as what was meant."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Mapping
from enum import Enum, auto

from fatpack.core.errors import ToolError
from fatpack.recompile.amdgpu.generations import Generation, llvm_features
from fatpack.recompile.amdgpu.ignored_fields import first_instruction
from fatpack.recompile.amdgpu.instruction import Instruction, parse
from fatpack.recompile.amdgpu.module import MEMO_LIMIT
from fatpack.recompile.toolchain.llvm import Assembler, Disassembler

_LONGEST = 12
_FLOAT = re.compile(r"-?\d\.\d+")
# Their operand is written as a number and printed by name. Nothing in it is the assembler's choice.
_NUMERIC = ("s_delay_alu", "s_waitcnt_depctr", "s_wait_alu")


class Keeping(Enum):
    """Which decoded instructions keep their bytes."""

    NONE = auto()
    CHECKED = auto()  # Those that the destination reads the same way. The others are errors.
    ALL = auto()


class Encoder:
    """Remembers the encoding of each distinct instruction, for one generation and wave size."""

    def __init__(self, generation: Generation, wave_size: int, keeping: Keeping) -> None:
        features = llvm_features(generation.assembler_features, wave_size)
        self._assembler = Assembler(generation.assembler_processor, features)
        self._disassembler = Disassembler(generation.assembler_processor, features)
        self._keeping = keeping
        self._known: dict[Instruction, bytes] = {}

    def encode(
        self, instructions: set[Instruction]
    ) -> tuple[Mapping[Instruction, bytes], dict[Instruction, str]]:
        """The encodings of those that have one, and what is wrong with each of the others."""
        if len(self._known) > MEMO_LIMIT:
            self._known = {}
        by_text: dict[str, list[Instruction]] = {}
        foreign = {}
        for each in instructions.difference(self._known):
            if self._keeping is Keeping.NONE or not each.encoding:
                by_text.setdefault(each.text, []).append(each)
            elif self._keeping is Keeping.ALL or self._reads_the_same(each):
                self._known[each] = each.encoding
            else:
                foreign[each] = "the destination lacks it, or reads it differently"
        codes, errors = self._assemble(by_text) if by_text else ({}, {})
        self._known.update((each, code) for text, code in codes.items() for each in by_text[text])
        return self._known, foreign | {
            each: error for text, error in errors.items() for each in by_text[text]
        }

    def _reads_the_same(self, each: Instruction) -> bool:
        encoding = each.encoding or b""
        return first_instruction(self._disassembler, encoding) == (each.text, len(encoding))

    def _assemble(self, texts: Iterable[str]) -> tuple[dict[str, bytes], dict[str, str]]:
        lines = list(texts)
        code, rejected = self._assembler.assemble(lines)
        errors = {text: f"the assembler rejects it: {complaint}" for text, complaint in rejected.items()}
        codes, offset = {}, 0
        for text in lines:
            if text in rejected:
                continue
            read_back, size = self._disassembler.first_instruction(code[offset : offset + _LONGEST])
            if not size:
                raise ToolError(f"LLVM cannot read back its own encoding of `{text}`")
            if read_back == text or _meaning(read_back) == _meaning(text):
                codes[text] = code[offset : offset + size]
            else:
                errors[text] = f"it assembles as `{read_back}`"
            offset += size
        return codes, errors


def _meaning(text: str) -> object:
    """What is left when different spellings of one instruction are taken away."""
    each = parse(text)
    if each.name in _NUMERIC:
        return each.name
    modifiers = sorted(set(each.modifiers) - {"offset:0", "offset:0x0", _implied_selection(each)})
    operands = [_operand_value(operand, each.name) for operand in each.operands]
    return each.name, each.form.endswith("dpp"), operands, modifiers


def _implied_selection(each: Instruction) -> str:
    """LLVM prints an op_sel even where the operands name their halves."""
    halves = (str(int(".h" in operand)) for operand in (*each.operands[1:], *each.operands[:1]))
    return f"op_sel:[{','.join(halves)}]" if ".h" in each.text else ""


def _operand_value(operand: str, opcode: str) -> str | int:
    if opcode == "v_fma_f16" and _FLOAT.fullmatch(operand):  # v_fmaak_f16's constant may be an inline one.
        return int.from_bytes(struct.pack("<e", float(operand)), "little")
    try:
        return int(operand, 0) & 0xFFFFFFFF
    except ValueError:
        return operand
