"""Finding the x86-64 instructions that name a given address, by their bytes alone.

Nothing is decoded, so a match may be part of another instruction. That takes a 32-bit operand that
hits one of a few addresses by chance.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from fatpack.formats import elf
from fatpack.formats.host.search import search_windows
from fatpack.formats.host.tables import ElfTables

_LONGEST_INSTRUCTION = 15
_OPERAND = rb"(?=(....))"


@dataclass(frozen=True)
class Form:
    """An instruction that ends in a 32-bit address, or in a distance from its own end."""

    opcode: bytes
    is_relative: bool = True


LEA = Form(rb"\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]")
MOVE_IMMEDIATE = Form(rb"(?:[\xb8-\xbf]|\xc7[\xc0-\xc7])", is_relative=False)
CALL = Form(rb"\xe8")
CALL_THROUGH = Form(rb"\xff\x15")
JUMP_THROUGH = Form(rb"\xff\x25")


def code_sections(tables: ElfTables) -> list[elf.Section]:
    return [section for section in tables.loaded_data() if section.flags & elf.SHF_EXECINSTR]


def uses(
    tables: ElfTables, sections: Iterable[elf.Section], form: Form, addresses: Collection[int]
) -> Iterator[int]:
    """The address of each instruction of that form whose operand is one of `addresses`."""
    pattern = re.compile(form.opcode + _OPERAND, re.DOTALL)
    for section in sections if addresses else ():
        for position, code in search_windows(tables.content(section), _LONGEST_INSTRUCTION):
            base = section.address + position
            for match in pattern.finditer(code):
                operand = int.from_bytes(match[1], "little", signed=form.is_relative)
                if (base + match.end(1) + operand if form.is_relative else operand) in addresses:
                    yield base + match.start()
