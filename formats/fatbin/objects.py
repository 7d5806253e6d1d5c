"""Images that an ELF file holds in no container: as sections of their own, or amid its data.

And the manifest of an image that is a file by itself. It follows the image, where no loader looks.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from itertools import islice

from fatpack.core.errors import InputError
from fatpack.formats import elf
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.fatbin import bundle
from fatpack.formats.fatbin.entry_id import device_id, is_host_id, read_label
from fatpack.formats.fatbin.model import MANIFEST_ID, Entry, Fatbin, Format, plain_image
from fatpack.formats.host.search import find_all
from fatpack.formats.host.tables import ElfTables, has_content
from fatpack.formats.patchwork import Patchwork, part, whole, window
from fatpack.formats.source import Extent, Piece, Source

MAX_LOOSE_IMAGES = 1 << 16  # In one file.
SECTION_PREFIX = bundle.MAGIC.decode()
CODE_OBJECT_IDENT = elf.ELF64_LITTLE_ENDIAN + b"\x01\x40"  # Then ELF version 1, and the HSA ABI.
_FOOTER, _FOOTER_MAGIC = struct.Struct("<Q16s"), b"fatpack-manifest"  # The image's size, then the magic.


def followed_by_manifest(image: Extent, manifest: bytes) -> Patchwork:
    trailer = Piece(image.size, manifest + _FOOTER.pack(image.size, _FOOTER_MAGIC))
    return Patchwork.stack([Piece(0, image), trailer], trailer.end)


def without_manifest(source: Source) -> tuple[Source, Fatbin | None]:
    """The image, and its manifest as the only entry of a fat binary."""
    end = source.size - _FOOTER.size
    size, magic = source.unpack(_FOOTER, end, "its end") if end > 0 else (0, b"")
    if magic != _FOOTER_MAGIC:
        return source, None
    manifest = source.extent(size, end - size, "the manifest")
    carrier = Fatbin(Format.BUNDLE, manifest, (Entry(MANIFEST_ID, 0, manifest.size),), ())
    return window(source.name, Extent(source, 0, size)), carrier


def bundled_sections(tables: ElfTables) -> Fatbin | None:
    """The device images of an -fgpu-rdc object from clang's old driver. SYCL's are none of fatpack's."""
    entries = [
        Entry(name.removeprefix(SECTION_PREFIX), section.offset, section.size)
        for section in filter(has_content, tables.sections)
        if tables.names.startswith(bundle.MAGIC, section.name_offset)
        if "-amd-amdhsa" in (name := tables.name(section))
    ]
    return _of_entries(Format.SECTIONS, tables.source, [each for each in entries if not is_host_id(each.id)])


def embedded_code_objects(source: Source, places: Iterable[Extent]) -> Fatbin | None:
    """Code objects that a program loads by itself, as GCC's offloading and some kernel libraries do."""
    found = (part(it, at, it.size - at) for it in places for at in find_all(it, CODE_OBJECT_IDENT))
    rooms = list(islice(found, MAX_LOOSE_IMAGES + 1))
    _check_count(source, len(rooms))
    return _of_entries(Format.EMBEDDED, source, list(_code_objects(source, rooms)))


def _check_count(source: Source, count: int) -> None:
    if count > MAX_LOOSE_IMAGES:
        raise source.error(0, f"it has more than the limit of {MAX_LOOSE_IMAGES} images outside fat binaries")


def _of_entries(format: Format, source: Source, entries: list[Entry]) -> Fatbin | None:
    _check_count(source, len(entries))
    images = tuple(plain_image(whole(source), entry, read_label(entry.id)) for entry in entries)
    return Fatbin(format, whole(source), tuple(entries), images) if entries else None


def _code_objects(source: Source, rooms: Iterable[Extent]) -> Iterator[Entry]:
    taken, tables_size = range(0), 0
    for room in rooms:
        if room.offset in taken or room.size < elf.Header.LAYOUT.size:
            continue
        header = elf.Header.read(source, room.offset, "the ELF header")
        size = header.section_count * elf.Section.LAYOUT.size
        if header.sections_offset + size <= room.size and (tables_size := tables_size + size) > source.size:
            raise source.error(room.offset, "the code objects in its data share their section headers")
        if entry := _code_object_at(room):
            yield entry
            taken = range(entry.offset, entry.end)


def _code_object_at(room: Extent) -> Entry | None:
    """None for bytes that only begin like one, such as a loader's own copy of the magic."""
    try:
        code = read_code_object(window(room.source.name, room))
        table_end = code.header.sections_offset + len(code.sections) * elf.Section.LAYOUT.size
    except InputError:
        return None
    size = max(
        [table_end, *(section.offset + section.size for section in filter(has_content, code.sections))]
    )
    return Entry(device_id(code.target), room.offset, size)
