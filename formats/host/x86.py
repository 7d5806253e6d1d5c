"""Finding the x86-64 instructions that name a given address, by their bytes alone.

Nothing is decoded, so a match may be part of another instruction. That takes a 32-bit operand that
hits one of a few addresses by chance.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Iterable, Iterator

from fatpack.core.frozen import frozen
from fatpack.formats import elf
from fatpack.formats.host.search import search_windows
from fatpack.formats.host.tables import ElfTables
from fatpack.formats.source import Extent

DISTANCE = struct.Struct("<i")
# A PLT entry's jump may follow `bnd`, `endbr64`, and mold's `mov` to r11.
PLT_PRELUDE_SIZES = (0, 1, 4, 5, 6, 10)
_LONGEST_INSTRUCTION = 15
_OPERAND = rb"(?=(....))"


@frozen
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
    for section in sections:
        yield from uses_in(tables.content(section), section.address, form, addresses)


def uses_in(content: Extent, address: int, form: Form, addresses: Collection[int]) -> Iterator[int]:
    pattern = re.compile(form.opcode + _OPERAND, re.DOTALL)
    for position, code in search_windows(content, _LONGEST_INSTRUCTION) if addresses else ():
        base = address + position
        for match in pattern.finditer(code):
            operand = int.from_bytes(match[1], "little", signed=form.is_relative)
            if (base + match.end(1) + operand if form.is_relative else operand) in addresses:
                yield base + match.start()


def relative(opcode: bytes, address: int, target: int) -> bytes:
    """The instruction at `address` that ends in the distance to `target`."""
    return opcode + DISTANCE.pack(target - address - len(opcode) - DISTANCE.size)


def is_rip_relative(operands: int) -> bool:
    return operands & 0xC7 == 5


def distances_to(
    tables: ElfTables, sections: Iterable[elf.Section], target: int
) -> Iterator[tuple[int, bytes]]:
    for section in sections:
        yield from distances_in(tables.content(section), section.address, target)


def distances_in(content: Extent, address: int, target: int) -> Iterator[tuple[int, bytes]]:
    """The address of each four bytes that would name `target` as a distance, and the two bytes before.

    The upper half of that distance stays the same for 64 KiB of code, so it can be searched for.
    """
    for position, code in search_windows(content, 2 + DISTANCE.size - 1):
        base = address + position
        first = target - base - DISTANCE.size  # The distance that a field at index 0 would hold.
        for upper in range(first >> 16, (first - len(code) >> 16) - 1, -1):
            needle, start = (upper & 0xFFFF).to_bytes(2, "little"), first - (upper << 16 | 0xFFFF)
            at = max(start, 2) + 1
            while (at := code.find(needle, at + 1, max(start + (1 << 16) + 3, 0))) >= 0:
                if DISTANCE.unpack_from(code, at - 2)[0] == first - at + 2:
                    yield base + at - 2, code[at - 4 : at - 2]
