"""One instruction, parsed from LLVM's assembly syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from fatpack.recompile.amdgpu.isa.opcodes import Opcode, opcode_named
from fatpack.recompile.amdgpu.isa.registers import registers_in

if TYPE_CHECKING:
    from fatpack.recompile.amdgpu.program import Block

_FORM = re.compile(r"(.*?)(?:_(e32|e64|e64_dpp|dpp|sdwa))?")
_COMMA_OUTSIDE_PARENTHESES = re.compile(r", (?![^(]*\))")
_SPACE_OUTSIDE_PARENTHESES = re.compile(r" (?![^(]*\))")
DUAL_SEPARATOR = " :: "
_ANY_LITERAL = "0x12345678"  # Not an inline constant.
_RETURNS = re.compile(r" (glc|sc0|th:TH_ATOMIC_(NT_)?RETURN)\b")


class UnsupportedError(Exception):
    """Code that cannot be translated soundly. The message says why, and names the instruction."""

    @classmethod
    def at(cls, instruction: Instruction, reason: str) -> UnsupportedError:
        return cls(f"`{instruction.text}`: {reason}")


class Reserved(Enum):
    """Places in the zeroed data that a translation may add to the image, by their offsets."""

    QUEUE_COPY = 0  # The apertures, as far from here as they are from the start of a queue.
    BARRIERS = 0x100
    END = 0x300


@dataclass(frozen=True)
class Link:
    """The literal is half the distance from the last `s_getpc_b64` to a block, old address or new data."""

    target: Block | int | Reserved
    is_high_half: bool


# Not frozen only because millions are made, and a frozen dataclass takes four times as long to make.
@dataclass(slots=True, eq=False)
class Instruction:
    """Never changed, and shared by every place that has the same instruction."""

    text: str
    opcode: Opcode
    form: str  # The mnemonic's suffix: e32, e64, dpp, e64_dpp, sdwa or none.
    operands: tuple[str, ...]
    modifiers: tuple[str, ...]
    reads: int
    writes: int
    kills: int  # Of `writes`, the registers whose old value is wholly replaced.
    encoding: bytes | None = None  # Set if it was decoded.
    link: Link | None = None
    notes: frozenset[object] = frozenset()  # What an analysis found at this place, for the rule to read.

    @property
    def name(self) -> str:
        return self.opcode.name

    @property
    def crosses_lanes(self) -> bool:
        return self.opcode.crosses_lanes or self.form.endswith("dpp")

    def modifier(self, key: str) -> str | None:
        """The value of a modifier such as `offset:16`."""
        prefix = f"{key}:"
        return next((each.removeprefix(prefix) for each in self.modifiers if each.startswith(prefix)), None)


def linked(add: Instruction, link: Link) -> Instruction:
    """The addition, with a literal for the layout to patch."""
    return replace(parse(spell(add.name, (*add.operands[:2], _ANY_LITERAL))), link=link)


def spell(name: str, operands: Iterable[str], modifiers: Iterable[str] = (), form: str = "") -> str:
    mnemonic = f"{name}_{form}" if form else name
    return " ".join(filter(None, (mnemonic, ", ".join(operands), *modifiers)))


@lru_cache(maxsize=1 << 16)
def instruction(text: str) -> Instruction:
    """The shared instruction for `text`."""
    return parse(text)


@lru_cache(maxsize=1 << 16)
def noted(each: Instruction, *notes: object) -> Instruction:
    return replace(each, notes=each.notes.union(notes))


def parse(text: str, encoding: bytes | None = None) -> Instruction:
    if DUAL_SEPARATOR in text:
        return _parse_dual(text, encoding)
    mnemonic, _, rest = text.partition(" ")
    opcode, form = _split_mnemonic(mnemonic)
    operands, modifiers = _split_operands(rest)

    results = 0 if opcode.is_atomic and not _RETURNS.search(rest) else opcode.results
    results += bool(operands) and len(operands) == opcode.operands_with_extra_result
    written = read = 0
    for operand in operands[:results]:
        written |= registers_in(operand)
    for operand in operands[results:]:
        read |= registers_in(operand)
    # DPP skips some lanes, and SDWA may keep the rest of the register.
    reads_result = opcode.reads_result or "dpp" in form or "dst_unused:UNUSED_PRESERVE" in modifiers
    kills = 0 if reads_result or opcode.may_keep_part_of_result else written
    reads = read | opcode.implicit_reads | (written if reads_result else 0)
    return Instruction(
        text, opcode, form, operands, modifiers, reads, written | opcode.implicit_writes, kills, encoding
    )


@cache
def _split_mnemonic(mnemonic: str) -> tuple[Opcode, str]:
    match = _FORM.fullmatch(mnemonic)
    assert match is not None  # The pattern matches every line.
    return opcode_named(match[1]), match[2] or ""


def _split_operands(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if not text:
        return (), ()
    if "(" in text:
        *leading, tail = _COMMA_OUTSIDE_PARENTHESES.split(text)
        last, *modifiers = _SPACE_OUTSIDE_PARENTHESES.split(tail)
    else:
        *leading, tail = text.split(", ")
        last, *modifiers = tail.split()
    return (*leading, last), tuple(modifiers)


def _parse_dual(text: str, encoding: bytes | None) -> Instruction:
    x, y = (parse(half) for half in text.split(DUAL_SEPARATOR))
    effects = (x.reads | y.reads, x.writes | y.writes, x.kills | y.kills)
    return Instruction(text, x.opcode, x.form, x.operands + y.operands, (), *effects, encoding)
