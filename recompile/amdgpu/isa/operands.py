"""Operands, as LLVM prints them and as rules write them."""

from __future__ import annotations

import re
from functools import cached_property, lru_cache

from fatpack.recompile.amdgpu.isa.registers import VGPRS, name_of, numbers, registers_in

_DECORATED = re.compile(r"((?:-?\||-(?=[a-z{])|neg\(|sext\()*)(lit\(\w+\)|[^|()]+)(.*)")
PLACEHOLDER = re.compile(r"\{(?P<whole>[sv]_[a-z]+_(?P<width>\d))(?:_(?P<word>\d))?\}")
FLOAT = re.compile(r"-?\d\.\d+")
_INTEGER = re.compile(r"-?(\d+|0x[0-9a-f]+)")
_SMALLEST_INLINE, _LARGEST_INLINE = -16, 64


class Operand(str):
    """A register, a constant, a rule's temporary or a special value such as `off`. It is its own text."""

    def __init__(self, text: str) -> None:
        self.registers = registers_in(text)
        self.is_vgpr = bool(self.registers & VGPRS) or "{v_" in text
        self.is_literal = text.startswith(("0x", "lit("))  # Unlike an inline constant, it takes a word.
        self.integer = int(text, 0) if _INTEGER.fullmatch(text) else None

    @cached_property
    def words(self) -> tuple[Operand, ...]:
        """Each register of `v[2:3]`, or of a temporary. A constant has none."""
        if temporary := PLACEHOLDER.fullmatch(self):
            width = 1 if temporary["word"] else int(temporary["width"]) or 2
            return tuple(operand(f"{self[:-1]}_{at}}}") for at in range(width)) if width > 1 else (self,)
        return tuple(operand(name_of(1 << number)) for number in numbers(self.registers))

    @cached_property
    def parts(self) -> tuple[str, Operand, str]:
        """The value, between its modifiers: `-|`, `v1` and `|`."""
        match = _DECORATED.fullmatch(self)
        assert match is not None  # LLVM prints no other kind.
        return match[1], operand(match[2]), match[3]

    def negated(self, negates: int) -> Operand:
        return operand(f"-{self}" if self.registers or self.is_vgpr else f"neg({self})") if negates else self


operand = lru_cache(maxsize=1 << 14)(Operand)


def number(value: int) -> Operand:
    """As LLVM prints it."""
    return operand(str(value) if _SMALLEST_INLINE <= value <= _LARGEST_INLINE else hex(value & 0xFFFFFFFF))


def temporary(file: str, name: str, width: int = 1) -> Operand:
    """A placeholder for free registers of the file `s` or `v`. A width of 0 is that of a lane mask."""
    return operand(f"{{{file}_{name}_{width}}}")
