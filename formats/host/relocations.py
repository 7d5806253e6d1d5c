"""The three encodings of relocations, read as one.

pyelftools takes 3 to 5 times as long, and a scan goes through them all for the wrappers.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from fatpack.formats import elf
from fatpack.formats.host.tables import WORD, ElfTables

ADDEND_OFFSET = elf.Relocation.LAYOUT.size - WORD.size
RELR_TYPE = -1  # RELR entries have no type: all are relative.
_REL = struct.Struct("<QII")
RELR_BITMAP_WORDS = 63

# Address, type, symbol index and addend. An addend of None is the word at the address.
Row = tuple[int, int, int, int | None]


def relocation_rows(tables: ElfTables, section: elf.Section) -> Iterator[Row]:
    if section.type == elf.SHT_RELA:
        return tables.rows(section, elf.Relocation.LAYOUT)
    if section.type == elf.SHT_REL:
        return ((address, kind, symbol, None) for address, kind, symbol in tables.rows(section, _REL))
    return ((address, RELR_TYPE, 0, None) for address in _relr_addresses(tables, section))


def _relr_addresses(tables: ElfTables, section: elf.Section) -> Iterator[int]:
    """An even entry is an address. An odd one is a bitmap of the words that follow."""
    following = 0
    budget = tables.source.size // WORD.size
    for (entry,) in tables.rows(section, WORD):
        if entry & 1:
            budget -= entry.bit_count() - 1
            yield from (following + n * WORD.size for n in range(RELR_BITMAP_WORDS) if entry >> n + 1 & 1)
            following += RELR_BITMAP_WORDS * WORD.size
        else:
            yield entry
            following = entry + WORD.size
        if budget < 0:
            raise tables.source.error(section.offset, "there are more relocations than words in the file")


def signed(word: int) -> int:
    return int.from_bytes(WORD.pack(word), "little", signed=True)
