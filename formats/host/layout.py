"""The rewritten file as pieces: the input's own bytes, and small patches on top."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from fatpack.formats import elf
from fatpack.formats.host.hidden import FATBIN_SECTION
from fatpack.formats.host.loader_tables import entries_for
from fatpack.formats.host.placement import Placement, extend, place, refusal
from fatpack.formats.host.reader import FatbinSection, HostElf
from fatpack.formats.host.references import PlacedSymbol, symbols_in
from fatpack.formats.host.splices import carried_pieces, spliced_offset
from fatpack.formats.host.tables import DYNAMIC_ENTRY, WORD, ElfTables
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Piece, align_up


@dataclass(frozen=True)
class HostLayout:
    pieces: tuple[Piece, ...]  # All but the new section's content.
    fatbin_offset: int
    size: int

    def around(self, content: Patchwork, offset: int) -> Patchwork:
        """The whole file, with the new section's content at `offset`."""
        rest = Patchwork.stack(self.pieces, self.size)
        before, after = rest.between(0, offset), rest.between(offset + content.size, self.size)
        return Patchwork((*before, *content.at(offset), *after), self.size)


@dataclass(frozen=True)
class _Edit:
    """Bytes of the input and what replaces them, wherever they end up."""

    offset: int
    old: bytes
    new: bytes


def plan_rewrite(
    host: HostElf, size: int, moved: Mapping[int, int], name: str = FATBIN_SECTION
) -> HostLayout:
    """Lay a linked file out around a new section `name` of `size` bytes.

    `moved` maps each bundle's offset in the old section to its offset in the new one.
    Raises `RefusedError` if the file cannot be rewritten soundly.
    """
    code = host.sections.get(name)
    if code is None or host.unsupported or host.is_object:
        raise refusal(host.source, host.unsupported or f"it is not a linked file with a {name} section")
    if not all(0 <= moved.get(offset, -1) < size for offset in code.bundle_offsets):
        raise ValueError("every bundle that a wrapper points at needs a place in the new section")
    if stray := code.references.stray:
        problem = f"{stray} uses the fat binary without a wrapper, and may depend on its size and contents"
        raise refusal(host.source, problem)

    placement = place(code, size)
    symbols = _moved_symbols(code, placement, moved)
    return _laid_out(code, placement, symbols, list(_wrapper_edits(code, placement, moved, symbols)))


def plan_extension(
    code: FatbinSection,
    growth: Mapping[int, int],
    name: str,
    size: int,
    alignment: int,
    *,
    is_code: bool = True,
) -> tuple[HostLayout, tuple[elf.Section, ...]]:
    """Lay the file out with a new last section, and with more bytes for the sections in `growth`."""
    tables, names_index = code.tables, code.tables.header.section_names_index
    if not 0 < tables.header.section_count < elf.SHN_LORESERVE - 1:
        raise refusal(tables.source, "it has no section headers, or too many")
    flags = elf.SHF_ALLOC | elf.SHF_EXECINSTR * is_code
    placement = extend(
        code, growth, elf.Section(len(tables.names), elf.SHT_PROGBITS, flags, 0, 0, size, 0, 0, alignment, 0)
    )
    layout = _grown(code, growth, replace(placement, sections=placement.sections[:-1]))

    # The section headers and their names grow too, so they start anew at the end of the file.
    names, sections = tables.names + name.encode() + b"\0", list(placement.sections)
    sections[names_index] = replace(sections[names_index], offset=layout.size, size=len(names))
    table = Piece(align_up(layout.size + len(names), WORD.size), elf.pack_table(sections))
    header = replace(
        _new_header(tables, placement), sections_offset=table.offset, section_count=len(sections)
    )
    pieces = (*layout.pieces, Piece(0, header.pack()), Piece(layout.size, names), table)
    return HostLayout(pieces, layout.fatbin_offset, table.end), tuple(sections)


def plan_growth(code: FatbinSection, growth: Mapping[int, int]) -> HostLayout:
    """The same without a new section."""
    return _grown(code, growth, extend(code, growth))


def _grown(code: FatbinSection, growth: Mapping[int, int], placement: Placement) -> HostLayout:
    tables = code.tables
    grown = {index: tables.sections[index] for index in growth}
    symbols = {
        it: replace(
            it.symbol,
            value=it.symbol.value + placement.sections[index].address - tables.sections[index].address,
        )
        for it in (*code.references.symbols, *symbols_in(tables, grown))
        if (index := it.section_index) != code.index
    }
    sizes = [
        _Edit(
            entry.offset, *(DYNAMIC_ENTRY.pack(entry.tag, entry.value + more) for more in (0, growth[index]))
        )
        for index in growth
        if tables.sections[index].type == elf.SHT_RELA
        for entry in tables.dynamic
        if entry.tag == elf.DT_RELASZ
    ]
    return _laid_out(code, placement, symbols, sizes)


def _laid_out(
    code: FatbinSection,
    placement: Placement,
    symbols: Mapping[PlacedSymbol, elf.Symbol],
    others: Sequence[_Edit],
) -> HostLayout:
    tables = code.tables
    pieces = list(carried_pieces(tables.source, placement.splices))
    pieces += (
        Piece(placement.sections[index].offset, tables.content(tables.sections[index]))
        for index in placement.displaced
    )
    edits = (
        *_header_edits(code, placement),
        *others,
        *(_Edit(placed.offset, placed.symbol.pack(), symbol.pack()) for placed, symbol in symbols.items()),
    )
    pieces += (_patch(code, placement, edit) for edit in edits if edit.old != edit.new)
    file_size = tables.source.size + sum(splice.growth for splice in placement.splices)
    return HostLayout(tuple(pieces), placement.sections[code.index].offset, file_size)


def _patch(code: FatbinSection, placement: Placement, edit: _Edit) -> Piece:
    """Only the bytes that differ are written: what a rewrite covers up, its undoing must store."""
    offset = spliced_offset(placement.splices, edit.offset)
    for index in placement.displaced:
        section = code.tables.sections[index]
        if 0 <= edit.offset - section.offset < section.size:
            offset = placement.sections[index].offset + edit.offset - section.offset
    differing = [n for n, byte in enumerate(edit.new) if n >= len(edit.old) or byte != edit.old[n]]
    first, last = (differing[0], differing[-1]) if differing else (0, 0)
    return Piece(offset + first, edit.new[first : last + 1])


def _new_header(tables: ElfTables, placement: Placement) -> elf.Header:
    return replace(
        tables.header,
        segments_offset=spliced_offset(placement.splices, tables.header.segments_offset),
        sections_offset=spliced_offset(placement.splices, tables.header.sections_offset),
        segment_count=len(placement.segments),
    )


def _header_edits(code: FatbinSection, placement: Placement) -> Iterator[_Edit]:
    tables, header = code.tables, code.tables.header
    yield _Edit(0, header.pack(), _new_header(tables, placement).pack())
    yield _Edit(header.segments_offset, elf.pack_table(tables.segments), elf.pack_table(placement.segments))
    for index, (old, new) in enumerate(zip(tables.sections, placement.sections, strict=True)):
        yield _Edit(tables.section_header_offset(index), old.pack(), new.pack())
    for index in placement.displaced:
        for entry in entries_for(tables, tables.sections[index]):
            values = (entry.value, placement.sections[index].address)
            yield _Edit(entry.offset, *(DYNAMIC_ENTRY.pack(entry.tag, value) for value in values))


def _wrapper_edits(
    code: FatbinSection,
    placement: Placement,
    moved: Mapping[int, int],
    symbols: dict[PlacedSymbol, elf.Symbol],
) -> Iterator[_Edit]:
    new_symbols = {placed.symbol: symbol for placed, symbol in symbols.items()}
    for wrapper in code.wrappers:
        addend = placement.sections[code.index].address + moved[wrapper.target - code.section.address]
        if wrapper.symbol:
            addend -= new_symbols.get(wrapper.symbol, wrapper.symbol).value
        old, new = (WORD.pack(value % (1 << 64)) for value in (wrapper.addend, addend))
        yield from (_Edit(offset, old, new) for offset in wrapper.stored_at)


def _moved_symbols(
    code: FatbinSection, placement: Placement, moved: Mapping[int, int]
) -> dict[PlacedSymbol, elf.Symbol]:
    fatbin = placement.sections[code.index]
    old_starts, new_starts = sorted(moved), sorted({*moved.values(), fatbin.size})
    symbols = {}
    for placed in code.references.symbols:
        symbol, index = placed.symbol, placed.section_index
        offset = symbol.value - code.tables.sections[index].address
        if index != code.index or symbol.type == elf.STT_SECTION:
            symbols[placed] = replace(symbol, value=placement.sections[index].address + offset)
        elif offset == code.section.size:
            symbols[placed] = replace(symbol, value=fatbin.address + fatbin.size, size=0)
        elif placed.is_dynamic and offset and offset not in moved:
            problem = f"it exports a symbol at address {symbol.value:#x}, in the middle of a bundle"
            raise refusal(code.tables.source, problem)
        else:
            # A label inside a bundle marks nothing in the new one, so it goes to the bundle's start.
            bundle = bisect_right(old_starts, offset)
            start = moved[old_starts[bundle - 1]] if bundle else 0
            end = new_starts[min(bisect_right(new_starts, start), len(new_starts) - 1)]
            if offset == 0 and symbol.size >= code.section.size:
                end = fatbin.size
            symbols[placed] = replace(symbol, value=fatbin.address + start, size=symbol.size and end - start)
    return symbols
