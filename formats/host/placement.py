"""Where the new fat binary goes, and what becomes of each segment and section. No code or data moves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from fatpack.core.errors import RefusedError
from fatpack.formats import elf
from fatpack.formats.host.frames import PT_GNU_EH_FRAME
from fatpack.formats.host.header_room import Room, fits_in_memory, make_room
from fatpack.formats.host.machines import MACHINES
from fatpack.formats.host.reader import FatbinSection
from fatpack.formats.host.splices import Splice, map_file, spliced_offset
from fatpack.formats.host.tables import ADDRESS_LIMIT, MAX_ALIGNMENT, ElfTables, has_content, takes_addresses
from fatpack.formats.source import Source, align_up

BUNDLE_ALIGNMENT = 4096
_MAX_DROPPED_NOTES = 2

Segments = tuple[elf.Segment, ...]


@dataclass(frozen=True)
class Placement:
    splices: tuple[Splice, ...]
    segments: Segments
    sections: tuple[elf.Section, ...]
    displaced: tuple[int, ...] = ()  # The sections that made room for the program headers.


def refusal(source: Source, problem: str) -> RefusedError:
    return RefusedError(f"{source.name}: cannot be rewritten: {problem}", "host-layout")


def place(code: FatbinSection, size: int) -> Placement:
    tables, fatbin = code.tables, code.section
    holder = next(load for load in reversed(tables.loads) if load.address <= fatbin.address)
    end = fatbin.offset + fatbin.size
    for segment in tables.segments:
        overlaps = (
            segment.file_size and segment.offset < end and fatbin.offset < segment.offset + segment.file_size
        )
        if overlaps and segment is not holder:
            raise refusal(tables.source, f"a second segment (type {segment.type:#x}) covers the fat binary")
    if fatbin.alignment > MAX_ALIGNMENT or fatbin.alignment.bit_count() > 1:
        raise tables.source.error(tables.section_header_offset(code.index), "the alignment is impossible")
    before, after = _parts(code, holder)
    placement = None if after or _anchors_headers(code) else _resize(code, holder, size)
    placement = placement or _move_or_stay(code, holder, before, after, size)
    if placement.sections[code.index].address + size > ADDRESS_LIMIT:
        raise refusal(tables.source, "there are no free addresses for the fat binary")
    return placement


def _page_size(tables: ElfTables) -> int:
    return MACHINES[tables.header.machine].page_size


def _anchors_headers(code: FatbinSection) -> bool:
    """Whether a program's header table lies after the fat binary, where some patchelf versions put it.

    Before 5.18, Linux takes the table's file offset for its distance from the first segment in memory,
    so nothing ahead of it may change size.
    """
    tables = code.tables
    is_program = any(segment.type == elf.PT_INTERP for segment in tables.segments)
    return is_program and tables.header.segments_offset > code.section.offset


def _parts(code: FatbinSection, holder: elf.Segment) -> tuple[elf.Segment | None, elf.Segment | None]:
    """What the segment loads before and after the fat binary, each as a segment of its own."""
    tables, fatbin = code.tables, code.section
    holder_end = holder.address + holder.memory_size
    inside = [
        section
        for index, section in enumerate(tables.sections)
        if takes_addresses(section) and index != code.index
        if section.address < holder_end and holder.address < section.address + section.size
    ]
    ahead = [section for section in inside if section.address < fatbin.address]
    behind = [section for section in inside if section.address >= fatbin.address + fatbin.size]
    if not any(section.size for section in behind):
        behind = []
    # llvm-strip takes an empty section at the very end of a segment to be outside it.
    ends = [section.address + max(section.size, 1) - holder.address for section in ahead]
    table_start = tables.header.segments_offset - holder.offset
    if 0 <= table_start < holder.file_size:
        ends.append(table_start + len(tables.segments) * elf.Segment.LAYOUT.size)
    length = max(ends, default=0)
    skipped = min((section.address for section in behind), default=holder_end) - holder.address
    fatbin_start = fatbin.address - holder.address
    if length > fatbin_start or any(section.size and fatbin.holds(section.address) for section in inside):
        raise tables.source.error(fatbin.offset, "the fat binary's addresses overlap those of something else")
    before = replace(holder, flags=_needed_flags(holder, ahead), file_size=length, memory_size=length)
    after = replace(
        _shifted(holder, skipped, skipped),
        flags=_needed_flags(holder, behind),
        file_size=max(holder.file_size - skipped, 0),
        memory_size=holder.memory_size - skipped,
    )
    return before if length else None, after if behind else None


def _needed_flags(segment: elf.Segment, sections: list[elf.Section]) -> int:
    """With gold or -z noseparate-code, constants share a segment with code. A part with none is not code."""
    flags = segment.flags
    for section_flag, segment_flag in ((elf.SHF_EXECINSTR, elf.PF_X), (elf.SHF_WRITE, elf.PF_W)):
        if not any(section.flags & section_flag for section in sections):
            flags &= ~segment_flag
    return flags


def _shifted(segment: elf.Segment, in_file: int, in_memory: int) -> elf.Segment:
    return replace(
        segment,
        offset=segment.offset + in_file,
        address=segment.address + in_memory,
        physical_address=(segment.physical_address + in_memory) % (1 << 64),
    )


def _substitute(segments: Segments, old: elf.Segment, *new: elf.Segment | None) -> Segments:
    return tuple(part for segment in segments for part in (new if segment is old else (segment,)) if part)


def _resize(code: FatbinSection, holder: elf.Segment, size: int) -> Placement | None:
    """The fat binary ends its segment. It stays there if the addresses after it are free."""
    tables, fatbin, page_size = code.tables, code.section, _page_size(code.tables)
    length = fatbin.offset - holder.offset + size
    resized = replace(holder, file_size=length, memory_size=length)
    if size > fatbin.size and not fits_in_memory(resized, tables.segments, page_size):
        return None
    file_map = map_file(tables, code.index, _substitute(tables.segments, holder), page_size)
    splices = (file_map.splice(fatbin.offset, fatbin.offset + fatbin.size, size),)
    segments = _spliced_segments(_substitute(tables.segments, holder, resized), splices)
    sections = _spliced_sections(tables, splices, splices)
    sections[code.index] = replace(fatbin, size=size)
    return Placement(splices, segments, tuple(sections))


def _move_or_stay(
    code: FatbinSection, holder: elf.Segment, before: elf.Segment | None, after: elf.Segment | None, size: int
) -> Placement:
    """A smaller fat binary stays where it is, with zeros after it, unless moving it shortens the file."""
    if size >= code.section.size:
        return _move(code, holder, before, after, size)
    with suppress(RefusedError):
        moved = _move(code, holder, before, after, size)
        if sum(splice.growth for splice in moved.splices) < 0:
            return moved
    fatbin, sections = code.section, list(code.tables.sections)
    sections[code.index] = replace(fatbin, size=size)
    blank = Splice(fatbin.offset, fatbin.offset + fatbin.size, fatbin.size)
    return Placement((blank,), code.tables.segments, tuple(sections))


def _move(
    code: FatbinSection, holder: elf.Segment, before: elf.Segment | None, after: elf.Segment | None, size: int
) -> Placement:
    """Cut the fat binary out, and load the new one from a read-only segment after all the others."""
    tables, fatbin, page_size = code.tables, code.section, _page_size(code.tables)
    room, is_cut = _find_room(code, holder, before, after)
    file_map = map_file(tables, code.index, room.segments, page_size)
    fatbin_end = fatbin.offset + fatbin.size
    cut = Splice(fatbin.offset, fatbin_end, fatbin.size)
    if is_cut:
        start = file_map.padding_start(fatbin.offset)
        cut = file_map.splice(start if start >= room.end else fatbin.offset, fatbin_end, 0)
    tail = {code.index: (replace(fatbin, size=size), max(BUNDLE_ALIGNMENT, fatbin.alignment))}
    return _append(code, room, cut, tail, elf.PF_R)


def extend(code: FatbinSection, growth: Mapping[int, int], new: elf.Section | None = None) -> Placement:
    """Load a new section from a segment after all the others. Sections that must grow move there too."""
    tables = code.tables
    room, _ = _first_room(code, [(tables.segments, False)])
    tail = {
        index: (replace(it, size=it.size + growth[index]), it.alignment)
        for index, it in enumerate(tables.sections)
        if index in growth
    }
    if new:
        tail[len(tables.sections)] = new, new.alignment
    flags = elf.PF_R | elf.PF_X * bool(new and new.flags & elf.SHF_EXECINSTR)
    placement = _append(code, room, Splice(0, 0, 0), tail, flags)
    moved = {tables.sections[index].address: placement.sections[index] for index in growth}
    segments = tuple(
        elf.Segment(it.type, it.flags, to.offset, to.address, to.address, to.size, to.size, it.alignment)
        if it.type == PT_GNU_EH_FRAME and (to := moved.get(it.address))
        else it
        for it in placement.segments
    )
    return replace(
        placement, segments=segments, displaced=tuple(dict.fromkeys([*placement.displaced, *growth]))
    )


def _append(
    code: FatbinSection, room: Room, cut: Splice, tail: Mapping[int, tuple[elf.Section, int]], flags: int
) -> Placement:
    """A new last segment: the tables that made room, then the sections of `tail`, each with an alignment."""
    tables, page_size = code.tables, _page_size(code.tables)
    file_map = map_file(tables, code.index, room.segments, page_size)
    loads = [segment for segment in room.segments if segment.type == elf.PT_LOAD]
    loaded_end = max(cut.end, room.end, *(load.offset + load.file_size for load in loads if load.file_size))
    insertion = file_map.boundary_from(loaded_end)
    if insertion > tables.source.size:
        raise tables.source.error(insertion, "the program headers leave no room before the end of the file")
    inserted_at = spliced_offset((cut,), insertion)
    alignment = max(BUNDLE_ALIGNMENT, *(each for _, each in tail.values()))
    offset = align_up(inserted_at, alignment)
    segment_alignment = max(page_size, alignment)
    size = tail[code.index][0].size if code.index in tail else code.section.size
    address = align_up(_first_free_address(code, loads, size), segment_alignment) + offset % segment_alignment

    evicted = {index: (tables.sections[index], tables.sections[index].alignment) for index in room.evicted}
    appended, length = {}, 0
    for index, (section, step) in {**evicted, **tail}.items():
        length = align_up(length, step)
        appended[index] = replace(section, offset=offset + length, address=address + length)
        length += section.size
    splices = (cut, file_map.splice(insertion, insertion, offset + length - inserted_at))

    sections = dict(enumerate(_spliced_sections(tables, (cut,), splices)))
    for index, distance in room.slid.items():
        section = sections[index]
        sections[index] = replace(
            section, offset=section.offset + distance, address=section.address + distance
        )
    load = elf.Segment(elf.PT_LOAD, flags, offset, address, address, length, length, segment_alignment)
    segments = _with_load(_spliced_segments(_after_sliding(tables, room), (cut,)), load)
    return Placement(splices, segments, tuple((sections | appended).values()), (*room.slid, *room.evicted))


def _find_room(
    code: FatbinSection, holder: elf.Segment, before: elf.Segment | None, after: elf.Segment | None
) -> tuple[Room, bool]:
    """Room for the new program headers, and whether it allows the old fat binary to be cut out."""
    tables, page_size = code.tables, _page_size(code.tables)
    choices = []
    saves_space = not (before and after) or code.section.size >= max(holder.alignment, page_size)
    if saves_space and not _anchors_headers(code):
        choices.append((_substitute(tables.segments, holder, before, after), True))
    return _first_room(code, [*choices, (tables.segments, False)])


def _first_room(code: FatbinSection, choices: Sequence[tuple[Segments, bool]]) -> tuple[Room, bool]:
    tables, page_size = code.tables, _page_size(code.tables)
    for segments, is_cut in choices:
        for remaining in _giving_up_notes(tables, segments):
            room = make_room(tables, remaining, code.references.pinned, page_size)
            if room and len(remaining) < elf.MAX_SEGMENTS:
                return room, is_cut
    raise refusal(tables.source, "there is no room for another program header; link it with a build-id note")


def _giving_up_notes(tables: ElfTables, segments: Segments) -> Iterator[Segments]:
    """Where code follows the table at once, PT_NOTE entries yield their slots. The notes themselves stay."""
    yield segments
    build_ids = [note.offset for note in tables.contents_named(".note.gnu.build-id")]
    notes = [segment for segment in segments if segment.type == elf.PT_NOTE]
    notes.sort(key=lambda note: any(0 <= offset - note.offset < note.file_size for offset in build_ids))
    for note in notes[:_MAX_DROPPED_NOTES]:
        segments = _substitute(segments, note)
        yield segments


def _first_free_address(code: FatbinSection, loads: list[elf.Segment], size: int) -> int:
    """eu-elflint takes a relocation to write as many bytes as its symbol has, so leave that many free."""
    references = code.references
    exported = any(placed.is_dynamic and placed.section_index == code.index for placed in references.symbols)
    top = max((load.address + load.memory_size for load in loads), default=0)
    return top + max(min(references.largest_export, top), size if exported else 0)


def _after_sliding(tables: ElfTables, room: Room) -> Segments:
    distances = {tables.sections[index].offset: distance for index, distance in room.slid.items()}
    return tuple(
        _shifted(segment, distances[segment.offset], distances[segment.offset])
        if segment.type != elf.PT_LOAD and segment.offset in distances
        else segment
        for segment in room.segments
    )


def _with_load(segments: Segments, load: elf.Segment) -> Segments:
    position = max((n + 1 for n, segment in enumerate(segments) if segment.type == elf.PT_LOAD), default=0)
    size = (len(segments) + 1) * elf.Segment.LAYOUT.size
    return tuple(
        replace(segment, file_size=size, memory_size=size) if segment.type == elf.PT_PHDR else segment
        for segment in (*segments[:position], load, *segments[position:])
    )


def _spliced_segments(segments: Segments, splices: tuple[Splice, ...]) -> Segments:
    spliced = []
    for segment in segments:
        offset = spliced_offset(splices, segment.offset)
        if segment.type == elf.PT_LOAD and not segment.file_size:
            # It may point into a splice, and its offset must still agree with its address.
            offset += (segment.address - offset) % max(segment.alignment, 1)
        spliced.append(replace(segment, offset=offset))
    return tuple(spliced)


def _spliced_sections(
    tables: ElfTables, loaded: tuple[Splice, ...], unloaded: tuple[Splice, ...]
) -> list[elf.Section]:
    """An empty loaded section at the point of insertion stays ahead of it, with its segment."""
    return [
        replace(
            section,
            offset=spliced_offset(loaded if section.flags & elf.SHF_ALLOC else unloaded, section.offset),
        )
        if has_content(section) or section.offset <= tables.source.size
        else section
        for section in tables.sections
    ]
