"""Room for a longer program header table.

The table stays where it is: at the end of the file it would load, but strip would then break the file.
Notes and the like slide up, so that core dumps still hold the build-id, and the loader's tables that are
then in the way move to the new segment.
"""

from __future__ import annotations

from dataclasses import replace

from fatpack.core.frozen import frozen
from fatpack.formats import elf
from fatpack.formats.host.loader_tables import entries_for
from fatpack.formats.host.tables import ElfTables, has_content, header_ranges
from fatpack.formats.source import align_up

_MAX_DISPLACED_SECTIONS = 32
_SLIDE_ALIGNMENT = 16
_MAX_TABLE_ALIGNMENT = 4096


@frozen
class Room:
    segments: tuple[elf.Segment, ...]  # The one that holds the table may have grown.
    slid: dict[int, int]  # How far each section slides, by section index.
    evicted: tuple[int, ...]
    end: int  # The file offset after the table and all that slid.


def displaceable_sections(tables: ElfTables) -> dict[int, elf.Section]:
    """The sections between the table and the program's own code or data, in file order."""
    following = sorted(
        (section.offset, index)
        for index, section in enumerate(tables.sections)
        if has_content(section) and section.offset >= tables.header.segments_offset
    )
    found = {}
    for _, index in following[:_MAX_DISPLACED_SECTIONS]:
        section = tables.sections[index]
        if not section.flags & elf.SHF_ALLOC or not (_slides(tables, section) or _leaves(tables, section)):
            break
        found[index] = section
    return found


def make_room(
    tables: ElfTables, segments: tuple[elf.Segment, ...], pinned: frozenset[int], page_size: int
) -> Room | None:
    """Room for `segments` and one more entry, or None if something that cannot move is in the way."""
    start = tables.header.segments_offset
    end = start + (len(segments) + 1) * elf.Segment.LAYOUT.size
    slid, evicted = {}, []
    for index, section in displaceable_sections(tables).items():
        if section.offset >= end or index in pinned:
            break
        if _slides(tables, section):
            slid[index] = align_up(end - section.offset, max(_SLIDE_ALIGNMENT, section.alignment))
            end = section.offset + section.size + slid[index]
        else:
            evicted.append(index)

    staying = (s for i, s in enumerate(tables.sections) if has_content(s) and i not in (*slid, *evicted))
    obstacles = [section.offset for section in staying] + [bytes_.start for bytes_ in header_ranges(tables)]
    if any(start < offset < end for offset in obstacles):
        return None
    grown = _covering(segments, start, end, page_size)
    return None if grown is None else Room(grown, slid, tuple(evicted), end)


def _slides(tables: ElfTables, section: elf.Section) -> bool:
    # Only patchelf puts .dynamic here, and then nothing but PT_DYNAMIC knows where it is.
    found_by_segment = section.type in (elf.SHT_NOTE, elf.SHT_DYNAMIC) or tables.name(section) == ".interp"
    return found_by_segment and section.alignment <= _MAX_TABLE_ALIGNMENT


def _leaves(tables: ElfTables, section: elf.Section) -> bool:
    return section.alignment <= _MAX_TABLE_ALIGNMENT and bool(entries_for(tables, section))


def _covering(
    segments: tuple[elf.Segment, ...], start: int, end: int, page_size: int
) -> tuple[elf.Segment, ...] | None:
    """`segments`, with the one that loads `start` reaching to `end`."""
    loads = [segment for segment in segments if segment.type == elf.PT_LOAD]
    holder = next((load for load in loads if 0 <= start - load.offset < load.file_size), None)
    if holder is None:
        return None if any(start < load.offset < end for load in loads) else segments
    size = end - holder.offset
    if size <= holder.file_size:
        return segments
    grown = replace(holder, file_size=size, memory_size=size)
    if holder.memory_size > holder.file_size or not fits_in_memory(grown, segments, page_size):
        return None
    if any(holder.offset < load.offset < end for load in loads):
        return None
    return tuple(grown if segment is holder else segment for segment in segments)


def fits_in_memory(load: elf.Segment, segments: tuple[elf.Segment, ...], page_size: int) -> bool:
    """Whether `load` ends before the page on which the next loadable segment starts."""
    end = align_up(load.address + load.memory_size, page_size)
    return not any(other.type == elf.PT_LOAD and load.address < other.address < end for other in segments)
