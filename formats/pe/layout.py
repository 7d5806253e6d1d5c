"""Rewrite a PE file around new or larger sections. No address of code or data changes.

Windows wants no gap between sections. One that outgrows its addresses leaves them to a section without
bytes, and goes last.
"""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from fatpack.formats import elf
from fatpack.formats.host.placement import refusal
from fatpack.formats.host.relocatable import NewContent
from fatpack.formats.host.splices import Splice, carried_pieces, spliced_offset
from fatpack.formats.host.tables import WORD
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.pe import headers as pe
from fatpack.formats.pe.reader import PeFile
from fatpack.formats.source import Piece, align_up

_VACATED = b".vacated"
_MAX_IMAGE_SIZE = 0x77000000  # Windows maps no larger one.
_DEBUG_ENTRY_SIZE, _DEBUG_FILE_POINTER = 28, 24
_MODULUS, _PAGE, _ROW = 0xFFFF, 4096, pe.Section.LAYOUT.size


def rewrite_pe(file: PeFile, replaced: Mapping[int, NewContent]) -> Patchwork:
    """`replaced` is by section. A signature is left out, since it would be false."""
    old = file.headers
    if file.stray:
        raise refusal(old.source, f"{file.stray} uses the fat binary without a wrapper")
    sections, places = _addresses(old, replaced)
    pointers = []
    for section in (it for it in file.sections.values() if it.index in replaced):
        start = old.optional.image_base + sections[places[section.index]].address
        for wrapper in section.wrappers:
            pointer = WORD.pack(start + replaced[section.index].moved[wrapper.target - section.address])
            pointers.append(Piece(wrapper.stored_at[0], pointer))
    contents = {places[index]: new.content for index, new in replaced.items()}
    return _summed(_laid_out(old, sections, contents, pointers), old)


def with_own_section(file: PeFile, name: str, content: Patchwork | None) -> Patchwork:
    """Data that nothing points at, in the place of an earlier section of that name."""
    old, short = file.headers, pe.short_name(name)
    if content is None:
        return _summed(without_sections(old, old.indices_named(short)), old)
    for index in old.indices_named(short):
        return rewrite_pe(file, {index: NewContent(content)})
    return _summed(with_sections(old, [(short, content, pe.READ_ONLY)]), old)


def end_address(headers: pe.Headers) -> int:
    """Where one more section would be loaded."""
    return _end(headers.sections, headers.optional.section_alignment)


def with_sections(old: pe.Headers, added: Sequence[tuple[bytes, Patchwork, int]]) -> Patchwork:
    """Each has a name, its content and flags, and goes last. The checksum is left to a later step."""
    sections, contents = list(old.sections), {}
    for name, content, flags in added:
        contents[len(sections)], address = content, _end(sections, old.optional.section_alignment)
        sections.append(pe.Section(name, content.size, address, 0, 0, b"", flags))
    return _laid_out(old, sections, contents)


def without_sections(old: pe.Headers, gone: Collection[int]) -> Patchwork:
    """The checksum is left to a later step."""
    return _laid_out(old, [_vacated(it) if n in gone else it for n, it in enumerate(old.sections)], {})


def reread(content: Patchwork, old: pe.Headers) -> pe.Headers:
    headers = pe.read_headers(content.as_source(old.source.name))
    if headers is None:
        raise old.source.error(old.offset, "the manifest is damaged: its host view would break the PE header")
    return headers


def _summed(content: Patchwork, old: pe.Headers) -> Patchwork:
    field = Piece(reread(content, old).checksum_offset, pe.WORD.pack(checksum(content)))
    return Patchwork.stack([*content.pieces, field], content.size)


def checksum(content: Patchwork) -> int:
    """Of a file whose checksum field is zero: its 16-bit words, summed with the carries, plus its size."""
    total = position = 0
    for chunk in content.chunks():
        total += int.from_bytes(chunk, "little") % _MODULUS << 8 * (position % 2)
        position += len(chunk)
    return ((total - 1) % _MODULUS + 1 + content.size) % (1 << 32)


def _addresses(
    old: pe.Headers, replaced: Mapping[int, NewContent]
) -> tuple[list[pe.Section], dict[int, int]]:
    """The new sections, and the place of each replaced one among them."""
    sections, places, alignment = list(old.sections), {}, old.optional.section_alignment
    for index in sorted(replaced, reverse=True):
        section, size = sections[index], replaced[index].content.size
        room = sections[index + 1].address - section.address if index + 1 < len(sections) else size
        places[index] = index if size <= room else len(sections)
        if size <= room:
            sections[index] = replace(section, size=size if align_up(size, alignment) >= room else room)
        else:
            sections.append(replace(section, address=_end(sections, alignment), size=size))
            sections[index] = _vacated(section)
    return sections, places


def _end(sections: Sequence[pe.Section], alignment: int) -> int:
    return align_up(sections[-1].address + (sections[-1].size or sections[-1].file_size), alignment)


def _vacated(section: pe.Section) -> pe.Section:
    return replace(section, name=_VACATED, file_size=0, flags=pe.UNINITIALIZED_READ_ONLY)


def _laid_out(
    old: pe.Headers,
    sections: Sequence[pe.Section],
    contents: Mapping[int, Patchwork],
    edits: Sequence[Piece] = (),
) -> Patchwork:
    """`sections` start with the old ones, and `contents` are by their indices. `edits` have old offsets."""
    source, alignment = old.source, old.optional.file_alignment
    if old.optional.section_alignment == alignment < _PAGE:
        raise refusal(source, "it is mapped as it lies in the file, so nothing in it can move")
    if _end(sections, 1) > _MAX_IMAGE_SIZE:
        raise refusal(source, "it would be too large for Windows to load; prune or compress it first")
    sections = [
        replace(it, file_size=align_up(contents[n].size, alignment)) if n in contents else it
        for n, it in enumerate(sections)
    ]
    at, headers_size = _place_of_headers(old, len(sections))
    splices, offsets = _splices(old, sections, contents.keys(), headers_size)
    sections = [
        replace(it, offset=it.file_size and offsets.get(n, spliced_offset(splices, it.offset)))
        for n, it in enumerate(sections)
    ]
    pieces = list(carried_pieces(source, splices))
    pieces += (piece for index, content in contents.items() for piece in content.at(offsets[index]))
    pieces += (Piece(spliced_offset(splices, it.offset), it.content) for it in edits)
    pieces += (*_debug_pointers(old, splices), *_new_headers(old, at, headers_size, sections, splices))
    return Patchwork.stack(pieces, source.size + sum(splice.growth for splice in splices))


def _place_of_headers(old: pe.Headers, section_count: int) -> tuple[int, int]:
    """Their offset, and the size of all that precedes the sections. They move if their table cannot grow."""
    size, table_end = old.optional.headers_size, old.sections_offset + len(old.sections) * _ROW
    growth = (section_count - len(old.sections)) * _ROW
    if not growth:
        return old.offset, size
    if not table_end <= size <= min(it.offset for it in old.sections if it.file_size):
        raise refusal(old.source, "its headers overlap its sections")
    is_free = not any(old.source.read(table_end, min(growth, size - table_end)))
    at = old.offset if is_free else align_up(size, WORD.size)
    end = at + table_end - old.offset + growth
    size += align_up(max(end - size, 0), old.optional.file_alignment)
    if end > _PAGE or size > old.sections[0].address:
        raise refusal(old.source, "there is no room for another section header")
    return at, size


def _splices(
    old: pe.Headers, sections: Sequence[pe.Section], filled: Collection[int], headers_size: int
) -> tuple[list[Splice], dict[int, int]]:
    """And the offset of each section that is `filled` anew."""
    end = max(section.offset + section.file_size for section in old.sections if section.file_size)
    own = {
        index: Splice(it.offset, it.offset + it.file_size, new.file_size)
        for index, (it, new) in enumerate(zip(old.sections, sections, strict=False))
        if index in filled or it.file_size != new.file_size
    }
    edges = (end, *(edge for it in own.values() for edge in (it.start, it.end)))
    if any(edge % old.optional.file_alignment for edge in edges):
        raise refusal(old.source, "its sections do not keep to its file alignment")
    start = old.optional.headers_size
    splices = [Splice(start, start, headers_size - start)] if headers_size > start else []
    splices += sorted(own.values(), key=lambda splice: splice.start)
    offsets = {index: spliced_offset(splices, splice.start) for index, splice in own.items()}
    first = at = spliced_offset(splices, end)
    for index in range(len(old.sections), len(sections)):
        offsets[index], at = at, at + sections[index].file_size
    splices.append(Splice(end, end, at - first))
    signature = old.directory(pe.CERTIFICATES)
    if signature.size and end <= signature.address <= old.source.size - signature.size:
        splices.append(Splice(signature.address, signature.address + signature.size, 0))
    return splices, offsets


def _debug_pointers(old: pe.Headers, splices: Sequence[Splice]) -> Iterator[Piece]:
    directory = old.directory(pe.DEBUG)
    entries = old.loaded_at(directory.address, directory.size)
    starts = range(entries.offset, entries.end - _DEBUG_ENTRY_SIZE + 1, _DEBUG_ENTRY_SIZE) if entries else ()
    for at in (start + _DEBUG_FILE_POINTER for start in starts):
        (pointer,) = old.source.unpack(pe.WORD, at, "a debug entry")
        yield Piece(spliced_offset(splices, at), pe.WORD.pack(_moved(old, splices, pointer)))


def _moved(old: pe.Headers, splices: Sequence[Splice], pointer: int) -> int:
    return spliced_offset(splices, pointer) if pointer < old.source.size else pointer


def _new_headers(
    old: pe.Headers, at: int, size: int, sections: Sequence[pe.Section], splices: Sequence[Splice]
) -> list[Piece]:
    def growth(is_code: bool) -> int:
        after, before = (
            sum(it.file_size for it in table if bool(it.flags & pe.EXECUTABLE) == is_code)
            for table in (sections, old.sections)
        )
        return after - before

    file = replace(
        old.file, section_count=len(sections), symbols_offset=_moved(old, splices, old.file.symbols_offset)
    )
    optional = replace(
        old.optional,
        code_size=max(old.optional.code_size + growth(is_code=True), 0),
        data_size=max(old.optional.data_size + growth(is_code=False), 0),
        image_size=_end(sections, old.optional.section_alignment),
        headers_size=size,
        checksum=0,
    )
    directories = (pe.Directory(0, 0) if n == pe.CERTIFICATES else it for n, it in enumerate(old.directories))
    table = old.sections_offset - old.offset
    try:
        return [
            Piece(old.offset, bytes(table + len(old.sections) * _ROW)),
            Piece(pe.PE_OFFSET, pe.WORD.pack(at)),
            Piece(at, elf.pack_table([file, optional, *directories])),
            Piece(at + table, elf.pack_table(sections)),
        ]
    except struct.error:
        raise refusal(old.source, "it would be too large for its headers") from None
