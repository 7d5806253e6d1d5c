"""Everything but a wrapper that holds the address of a section which a rewrite would move."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from fatpack.core.frozen import frozen
from fatpack.formats import elf
from fatpack.formats.host import x86
from fatpack.formats.host.header_room import displaceable_sections
from fatpack.formats.host.loader_tables import relocation_sections
from fatpack.formats.host.machines import MACHINES
from fatpack.formats.host.relocations import RELR_TYPE, relocation_rows, signed
from fatpack.formats.host.search import search_windows
from fatpack.formats.host.tables import WORD, ElfTables
from fatpack.formats.host.wrappers import Wrapper

_BLOCK_SIZE = 1 << 16


@frozen
class PlacedSymbol:
    offset: int  # Of its entry in the file.
    symbol: elf.Symbol
    section_index: int
    is_dynamic: bool


@frozen
class References:
    stray: str | None  # A use of the fat binary that cannot be repointed.
    pinned: frozenset[int]  # Other sections that a relocation points at or writes to.
    symbols: tuple[PlacedSymbol, ...]  # Those in the fat binary, the notes and the loader's tables.
    largest_export: int


def find_references(tables: ElfTables, index: int, wrappers: Sequence[Wrapper]) -> References:
    fatbin = tables.sections[index]
    watched = {index: fatbin} | displaceable_sections(tables)
    low = min(section.address for section in watched.values())
    high = max((s.address + s.size for i, s in watched.items() if i != index), default=low)
    start, end = fatbin.address, fatbin.address + fatbin.size
    stray, pinned = None, set()
    for place, target in _relocated_pointers(tables, {wrapper.pointer_address for wrapper in wrappers}):
        if start <= target < end or start <= place < end:
            stray = stray or f"the relocation at address {place:#x}"
        elif low <= target < high or low <= place < high:
            pinned |= {i for i, section in watched.items() if section.holds(target) or section.holds(place)}
    stray = stray or next(_unrelocated_uses(tables, fatbin, wrappers), None)
    exports = (
        row for table in tables.of_type(elf.SHT_DYNSYM) for row in tables.rows(table, elf.Symbol.LAYOUT)
    )
    largest_export = max((size for *_, size in exports), default=0)
    return References(stray, frozenset(pinned), tuple(symbols_in(tables, watched)), largest_export)


def _relocated_pointers(tables: ElfTables, ignored: set[int]) -> Iterator[tuple[int, int]]:
    """Each relocation's address, with the address in this file that it stores there, or else -1."""
    relative = (MACHINES[tables.header.machine].relative_relocation, RELR_TYPE)

    @lru_cache(maxsize=4)
    def block(number: int) -> bytes:
        start = number * _BLOCK_SIZE
        return tables.source.read(start, min(_BLOCK_SIZE + WORD.size, tables.source.size - start))

    def word_at(address: int) -> int:
        extent = tables.loaded_at(address, WORD.size)
        if extent is None:
            return 0  # Zero-filled memory.
        number, position = divmod(extent.offset, _BLOCK_SIZE)
        return signed(*WORD.unpack_from(block(number), position))

    for section in relocation_sections(tables):
        symbol_at = lru_cache(maxsize=None)(lambda index, section=section: tables.symbol(section, index))
        for place, kind, symbol_index, addend in relocation_rows(tables, section):
            if place in ignored:
                continue
            if kind in relative:
                yield place, word_at(place) if addend is None else addend
            elif symbol_index and _has_address(symbol := symbol_at(symbol_index)):
                yield place, symbol.value + (word_at(place) if addend is None else addend)
            else:
                yield place, -1


def _has_address(symbol: elf.Symbol) -> bool:
    index = symbol.section_index
    in_a_section = elf.SHN_UNDEF < index < elf.SHN_LORESERVE or index == elf.SHN_XINDEX
    return in_a_section and symbol.type != elf.STT_TLS


def _unrelocated_uses(tables: ElfTables, fatbin: elf.Section, wrappers: Sequence[Wrapper]) -> Iterator[str]:
    """Addresses that the linker resolved for good. Only a bundle's start stands out from other bytes."""
    bundles = {wrapper.target for wrapper in wrappers} | {fatbin.address}
    is_fixed = tables.header.type == elf.ET_EXEC
    code = [section for section in x86.code_sections(tables) if section != fatbin]
    if tables.header.machine == elf.EM_X86_64:
        for form in (x86.LEA, x86.MOVE_IMMEDIATE) if is_fixed else (x86.LEA,):
            yield from (f"the code at address {at:#x}" for at in x86.uses(tables, code, form, bundles))
    pointers = {wrapper.pointer_address for wrapper in wrappers}
    for section in tables.loaded_data() if is_fixed else ():
        if section != fatbin and not section.flags & elf.SHF_EXECINSTR:
            for position, data in search_windows(tables.content(section), WORD.size):
                words = _words_among(bundles, data, section.address + position)
                yield from (f"the pointer at address {at:#x}" for at in words if at not in pointers)


def _words_among(addresses: set[int], data: bytes, base: int) -> Iterator[int]:
    skipped = -base % WORD.size
    aligned = data[skipped : len(data) - (len(data) - skipped) % WORD.size]
    for number, (word,) in enumerate(WORD.iter_unpack(aligned)):
        if word in addresses:
            yield base + skipped + number * WORD.size


def symbols_in(tables: ElfTables, sections: dict[int, elf.Section]) -> Iterator[PlacedSymbol]:
    spans = _merged(sections)
    for table in tables.of_type(elf.SHT_DYNSYM, elf.SHT_SYMTAB):
        for row, fields in enumerate(tables.rows(table, elf.Symbol.LAYOUT)):
            *_, value, _size = fields
            for start, end in spans:
                if start <= value <= end:
                    symbol = elf.Symbol(*fields)
                    index = _owner(tables, sections, symbol)
                    if index is not None:
                        offset = table.offset + row * elf.Symbol.LAYOUT.size
                        yield PlacedSymbol(offset, symbol, index, table.type == elf.SHT_DYNSYM)
                    break


def _merged(sections: dict[int, elf.Section]) -> list[tuple[int, int]]:
    """A few address spans that cover the sections: a quick first test for each symbol."""
    spans: list[tuple[int, int]] = []
    for section in sorted(sections.values(), key=lambda section: section.address):
        joins = spans and section.address - spans[-1][1] < _BLOCK_SIZE
        start, end = spans.pop() if joins else (section.address, 0)
        spans.append((start, max(end, section.address + section.size)))
    return spans


def _owner(tables: ElfTables, sections: dict[int, elf.Section], symbol: elf.Symbol) -> int | None:
    if not _has_address(symbol):
        return None
    if symbol.section_index < len(tables.sections):
        named = tables.sections[symbol.section_index]
        if named.flags & elf.SHF_ALLOC and 0 <= symbol.value - named.address <= named.size:
            return symbol.section_index if symbol.section_index in sections else None
    # patchelf reorders the sections and can leave a symbol's index behind, so the address decides.
    return next((index for index, section in sections.items() if section.holds(symbol.value)), None)
