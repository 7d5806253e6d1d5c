"""Rewrite a PE file around new fat binary sections. No address of code or data changes.

Windows wants no gap between sections. One that outgrows its addresses leaves them to a section without
bytes, and goes last.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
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
_MODULUS = 0xFFFF


def rewrite_pe(file: PeFile, replaced: Mapping[int, NewContent]) -> Patchwork:
    """`replaced` is by section. A signature is left out, since it would be false."""
    old, source = file.headers, file.headers.source
    if file.stray:
        raise refusal(source, f"{file.stray} uses the fat binary without a wrapper")
    if old.optional.section_alignment == old.optional.file_alignment < 4096:
        raise refusal(source, "it is mapped as it lies in the file, so nothing in it can move")
    sections, places = _addresses(old, replaced)
    splices, offsets = _splices(old, replaced, places)
    sections = [replace(it, offset=it.file_size and spliced_offset(splices, it.offset)) for it in sections]
    pieces = list(carried_pieces(source, splices))
    for index, new in replaced.items():
        size = align_up(new.content.size, old.optional.file_alignment)
        sections[places[index]] = replace(sections[places[index]], offset=offsets[index], file_size=size)
        pieces += new.content.at(offsets[index])
    for section in (it for it in file.sections.values() if it.index in replaced):
        start = old.optional.image_base + sections[places[section.index]].address
        for wrapper in section.wrappers:
            pointer = WORD.pack(start + replaced[section.index].moved[wrapper.target - section.address])
            pieces.append(Piece(spliced_offset(splices, wrapper.stored_at[0]), pointer))
    pieces += (*_debug_pointers(old, splices), *_new_headers(old, _fitted(old, sections), splices))
    content = Patchwork.stack(pieces, source.size + sum(splice.growth for splice in splices))
    return Patchwork.stack(
        [*content.pieces, Piece(old.checksum_offset, pe.WORD.pack(checksum(content)))], content.size
    )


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
            end = align_up(sections[-1].address + sections[-1].size, alignment)
            sections[index] = replace(section, name=_VACATED, file_size=0, flags=pe.UNINITIALIZED_READ_ONLY)
            sections.append(replace(section, address=end, size=size))
    if sections[-1].address + sections[-1].size > _MAX_IMAGE_SIZE:
        raise refusal(old.source, "it would be too large for Windows to load; prune or compress it first")
    return sections, places


def _splices(
    old: pe.Headers, replaced: Mapping[int, NewContent], places: Mapping[int, int]
) -> tuple[list[Splice], dict[int, int]]:
    """And the offset of each new content."""
    alignment = old.optional.file_alignment
    end = max(section.offset + section.file_size for section in old.sections if section.file_size)
    sizes = {index: align_up(new.content.size, alignment) for index, new in replaced.items()}
    spans = {
        index: (it.offset, it.offset + it.file_size)
        for index, it in enumerate(old.sections)
        if index in sizes
    }
    if any(edge % alignment for span in (*spans.values(), [end]) for edge in span):
        raise refusal(old.source, "its sections do not keep to its file alignment")
    moving = sorted((index for index in replaced if places[index] != index), key=places.__getitem__)
    own = {index: Splice(*spans[index], 0 if index in moving else sizes[index]) for index in replaced}
    splices, offsets = sorted(own.values(), key=lambda splice: splice.start), {}
    for index in replaced:
        offsets[index] = spliced_offset(splices, spans[index][0])
    at = spliced_offset(splices, end)
    for index in moving:
        offsets[index], at = at, at + sizes[index]
    splices.append(Splice(end, end, sum(sizes[index] for index in moving)))
    signature = old.directory(pe.CERTIFICATES)
    if signature.size and end <= signature.address <= old.source.size - signature.size:
        splices.append(Splice(signature.address, signature.address + signature.size, 0))
    return splices, offsets


def _fitted(old: pe.Headers, sections: Sequence[pe.Section]) -> list[pe.Section]:
    """Where the table has no room for more, the section before takes over the vacated addresses."""
    start = old.sections_offset + len(old.sections) * pe.Section.LAYOUT.size
    end = old.sections_offset + len(sections) * pe.Section.LAYOUT.size
    limit = min(old.optional.headers_size, *(it.offset for it in old.sections if it.file_size))
    if end <= limit and not any(old.source.read(start, end - start)):
        return list(sections)
    fitted: list[pe.Section] = []
    for section in sections:
        if section.name == _VACATED and fitted:
            fitted[-1] = replace(fitted[-1], size=section.address + section.size - fitted[-1].address)
        else:
            fitted.append(section)
    if len(fitted) > len(old.sections):
        raise refusal(old.source, "there is no room for another section header")
    return fitted


def _debug_pointers(old: pe.Headers, splices: Sequence[Splice]) -> Iterator[Piece]:
    directory = old.directory(pe.DEBUG)
    entries = old.loaded_at(directory.address, directory.size)
    starts = range(entries.offset, entries.end - _DEBUG_ENTRY_SIZE + 1, _DEBUG_ENTRY_SIZE) if entries else ()
    for at in (start + _DEBUG_FILE_POINTER for start in starts):
        (pointer,) = old.source.unpack(pe.WORD, at, "a debug entry")
        yield Piece(spliced_offset(splices, at), pe.WORD.pack(_moved(old, splices, pointer)))


def _moved(old: pe.Headers, splices: Sequence[Splice], pointer: int) -> int:
    return spliced_offset(splices, pointer) if pointer < old.source.size else pointer


def _new_headers(old: pe.Headers, sections: Sequence[pe.Section], splices: Sequence[Splice]) -> list[Piece]:
    file = replace(
        old.file, section_count=len(sections), symbols_offset=_moved(old, splices, old.file.symbols_offset)
    )
    growth = sum(it.file_size for it in sections) - sum(it.file_size for it in old.sections)
    optional = replace(
        old.optional,
        data_size=max(old.optional.data_size + growth, 0),
        image_size=align_up(sections[-1].address + sections[-1].size, old.optional.section_alignment),
        checksum=0,
    )
    directories = (pe.Directory(0, 0) if n == pe.CERTIFICATES else it for n, it in enumerate(old.directories))
    try:
        table = elf.pack_table(sections).ljust(len(old.sections) * pe.Section.LAYOUT.size, b"\0")
        return [
            Piece(old.offset, elf.pack_table([file, optional, *directories])),
            Piece(old.sections_offset, table),
        ]
    except struct.error:
        raise refusal(old.source, "it would be too large for its headers") from None
