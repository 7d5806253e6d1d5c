"""Rewrite a relocatable object. Sections keep their numbers, so no symbol or relocation is renumbered."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from elftools.elf.constants import SH_FLAGS

from fatpack.formats import elf
from fatpack.formats.host.placement import refusal
from fatpack.formats.host.relocations import ADDEND_OFFSET
from fatpack.formats.host.tables import WORD, ElfTables, has_content
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Piece, align_up

_MOST_FILE_ALIGNMENT = 4096  # A section's alignment binds its address. In the file it is only a courtesy.


@dataclass(frozen=True)
class NewContent:
    content: Patchwork
    moved: Mapping[int, int] = field(default_factory=dict)  # Each fat binary's old offset, and its new one.


def rewrite_object(
    tables: ElfTables, replaced: Mapping[int, NewContent | None], added: Sequence[tuple[str, Patchwork]]
) -> Patchwork:
    """A section that is replaced by None is emptied and unnamed. Linkers leave added sections out."""
    sections = list(tables.sections)
    contents = {n: Patchwork.of(tables.content(it)) for n, it in enumerate(sections) if has_content(it)}
    for index, patches in _repointed(tables, {n: new for n, new in replaced.items() if new}).items():
        contents[index] = Patchwork.stack([*contents[index].pieces, *patches], contents[index].size)
    for index, new in replaced.items():
        contents[index] = new.content if new else Patchwork((), 0)
        sections[index] = sections[index] if new else replace(sections[index], name_offset=0)

    header, names_index = tables.header, tables.header.names_index(sections[0])
    for name, content in added:
        names, text = contents[names_index], name.encode() + b"\0"
        contents[names_index] = Patchwork((*names.pieces, Piece(names.size, text)), names.size + len(text))
        contents[len(sections)] = content
        flags, at = SH_FLAGS.SHF_EXCLUDE, tables.source.size
        sections.append(elf.Section(names.size, elf.SHT_PROGBITS, flags, 0, at, 0, 0, 0, 1, 0))

    pieces, end = [], elf.Header.LAYOUT.size
    for index in sorted(range(1, len(sections)), key=lambda index: sections[index].offset):
        sections[index] = replace(sections[index], offset=end)
        if index in contents:
            offset = align_up(end, min(sections[index].alignment, _MOST_FILE_ALIGNMENT))
            sections[index] = replace(sections[index], offset=offset, size=contents[index].size)
            pieces += contents[index].at(offset)
            end = offset + contents[index].size

    is_extended = len(sections) >= elf.SHN_LORESERVE or not header.section_count
    sections[0] = replace(sections[0], size=len(sections) if is_extended else 0)
    header = replace(
        header, sections_offset=align_up(end, WORD.size), section_count=0 if is_extended else len(sections)
    )
    pieces = [Piece(0, header.pack()), *pieces, Piece(header.sections_offset, elf.pack_table(sections))]
    return Patchwork(tuple(pieces), pieces[-1].end)


def _repointed(tables: ElfTables, replaced: Mapping[int, NewContent]) -> dict[int, list[Piece]]:
    """Patches for the symbol and relocation tables, by section."""
    if tables.header.segment_count:
        raise refusal(tables.source, "it is an object with program headers")
    patches: dict[int, list[Piece]] = {}
    symbols: dict[tuple[int, int], tuple[elf.Symbol, elf.Symbol]] = {}
    for table, row, old in _symbols(tables, replaced):
        new = _moved_symbol(old, tables.sections[old.section_index].size, replaced[old.section_index])
        symbols[table, row] = old, new
        patches.setdefault(table, []).append(Piece(row * elf.Symbol.LAYOUT.size, new.pack()))

    for index, section in enumerate(tables.sections):
        if section.type in (elf.SHT_RELA, elf.SHT_REL) and section.size:
            if section.type == elf.SHT_REL or section.info in replaced:
                raise refusal(tables.source, "it has relocations without addends, or inside its fat binary")
            for row, (_, _, number, addend) in enumerate(tables.rows(section, elf.Relocation.LAYOUT)):
                if pair := symbols.get((section.link, number)):
                    old, new = pair
                    place = replaced[old.section_index].moved.get(old.value + addend)
                    if place is None:
                        raise refusal(
                            tables.source, "it uses the inside of its fat binary, not only the start"
                        )
                    at = row * elf.Relocation.LAYOUT.size + ADDEND_OFFSET
                    patches.setdefault(index, []).append(
                        Piece(at, WORD.pack((place - new.value) % (1 << 64)))
                    )
    return patches


def _symbols(tables: ElfTables, replaced: Mapping[int, NewContent]) -> Iterator[tuple[int, int, elf.Symbol]]:
    if any(index >= elf.SHN_LORESERVE and new.moved for index, new in replaced.items()):
        raise refusal(tables.source, f"its fat binary comes after section {elf.SHN_LORESERVE}")
    for index, table in enumerate(tables.sections):
        if table.type == elf.SHT_SYMTAB:
            for row, fields in enumerate(tables.rows(table, elf.Symbol.LAYOUT)):
                _, _, _, section_index, _, _ = fields
                if section_index in replaced and section_index < elf.SHN_LORESERVE:
                    yield index, row, elf.Symbol(*fields)


def _moved_symbol(symbol: elf.Symbol, old_size: int, new: NewContent) -> elf.Symbol:
    """It follows the fat binary that it lies in, and a sized one extends to the next."""
    if symbol.type == elf.STT_SECTION:
        return symbol
    if symbol.value >= old_size:
        return replace(symbol, value=new.content.size, size=0)
    old_starts = sorted(new.moved)
    position = bisect_right(old_starts, symbol.value)
    start = new.moved[old_starts[position - 1]] if position else 0
    end = new.moved[old_starts[position]] if position < len(old_starts) else new.content.size
    return replace(symbol, value=start, size=symbol.size and end - start)
