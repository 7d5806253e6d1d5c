"""The headers of a 64-bit PE file. lief reads the tables behind them, but needs its input in memory."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from itertools import pairwise

from fatpack.formats.elf import Record
from fatpack.formats.host.hidden import FATBIN_SECTIONS
from fatpack.formats.source import Extent, Source

MAGIC = b"MZ"
AMD64 = 0x8664
EXCEPTIONS, CERTIFICATES, DEBUG, LOAD_CONFIG = 3, 4, 6, 10  # Data directories.
UNINITIALIZED_READ_ONLY, READ_ONLY, EXECUTABLE, CODE = 0x40000080, 0x40000040, 0x20000000, 0x60000020
WORD = struct.Struct("<I")
PE_OFFSET, _SIGNATURE, _PE32_PLUS = 0x3C, b"PE\0\0", 0x20B
_MAX_SECTIONS = 1024
_MAX_DIRECTORIES, _MAX_ALIGNMENT = 16, 1 << 24
_CHECKSUM_OFFSET, _NAME_SIZE = 64, 8
_OWN_NAMES = {".fatpack.manifest": ".fpmanif"}  # Cut short, it would have the name of the host view's.


@dataclass(frozen=True)
class FileHeader(Record):
    LAYOUT = struct.Struct("<4sHHIIIHH")
    signature: bytes
    machine: int
    section_count: int
    time: int
    symbols_offset: int
    symbol_count: int
    optional_size: int
    flags: int


@dataclass(frozen=True)
class OptionalHeader(Record):
    LAYOUT = struct.Struct("<H2sII12sQII16sIIIHH36sI")
    magic: int
    linker: bytes
    code_size: int
    data_size: int
    entry: bytes
    image_base: int
    section_alignment: int
    file_alignment: int
    versions: bytes
    image_size: int
    headers_size: int
    checksum: int
    subsystem: int
    flags: int
    reserves: bytes
    directory_count: int


@dataclass(frozen=True)
class Directory(Record):
    LAYOUT = struct.Struct("<II")
    address: int  # For certificates, a file offset.
    size: int


@dataclass(frozen=True)
class Section(Record):
    LAYOUT = struct.Struct("<8sIIII12sI")
    name: bytes
    size: int
    address: int
    file_size: int
    offset: int
    unused: bytes
    flags: int

    def holds(self, address: int) -> bool:
        return 0 <= address - self.address < self.size


@dataclass(frozen=True)
class Headers:
    source: Source
    offset: int
    file: FileHeader
    optional: OptionalHeader
    directories: tuple[Directory, ...]
    sections: tuple[Section, ...]

    @property
    def checksum_offset(self) -> int:
        return self.offset + FileHeader.LAYOUT.size + _CHECKSUM_OFFSET

    @property
    def sections_offset(self) -> int:
        return self.offset + FileHeader.LAYOUT.size + self.file.optional_size

    @property
    def directories_offset(self) -> int:
        return self.offset + FileHeader.LAYOUT.size + OptionalHeader.LAYOUT.size

    @property
    def data_sections(self) -> list[Section]:
        """All that are neither code, nor a fat binary, nor fatpack's own."""
        own = {
            index
            for name in (*FATBIN_SECTIONS, *_OWN_NAMES)
            for index in self.indices_named(short_name(name))
        }
        return [
            it for index, it in enumerate(self.sections) if index not in own and not it.flags & EXECUTABLE
        ]

    def in_header(self, offset: int, size: int) -> Extent | None:
        end = self.sections_offset + len(self.sections) * Section.LAYOUT.size
        return (
            Extent(self.source, self.offset + offset, size)
            if 0 <= offset <= end - self.offset - size
            else None
        )

    def directory(self, number: int) -> Directory:
        return self.directories[number] if number < len(self.directories) else Directory(0, 0)

    def indices_named(self, name: bytes) -> list[int]:
        return [
            index for index, it in enumerate(self.sections) if it.name.rstrip(b"\0") == name and it.file_size
        ]

    def contents_named(self, name: str) -> list[Extent]:
        """By its name in ELF."""
        return [self.content(self.sections[index]) for index in self.indices_named(short_name(name))]

    def content(self, section: Section) -> Extent:
        return Extent(self.source, section.offset, min(section.size or section.file_size, section.file_size))

    def loaded_at(self, address: int, size: int) -> Extent | None:
        for section in self.sections:
            if 0 <= address - section.address <= section.file_size - size:
                return Extent(self.source, section.offset + address - section.address, size)
        return None


def short_name(name: str) -> bytes:
    return _OWN_NAMES.get(name, name).encode()[:_NAME_SIZE]


def read_headers(source: Source) -> Headers | None:
    """None for another kind of file that starts with MZ."""
    (at,) = source.unpack(WORD, PE_OFFSET, "the DOS header")
    file = FileHeader.read(source, at, "the PE header")
    optional = OptionalHeader.read(source, at + FileHeader.LAYOUT.size, "the optional header")
    if file.signature != _SIGNATURE or optional.magic != _PE32_PLUS:
        return None
    start, count = at + FileHeader.LAYOUT.size, min(optional.directory_count, _MAX_DIRECTORIES)
    alignments = optional.section_alignment, optional.file_alignment
    if OptionalHeader.LAYOUT.size + count * Directory.LAYOUT.size > file.optional_size or any(
        it.bit_count() != 1 or it > _MAX_ALIGNMENT for it in alignments
    ):
        raise source.error(start, "the optional header has an impossible size or alignment")
    directories = Directory.read_table(
        source, start + OptionalHeader.LAYOUT.size, count, "the data directories"
    )
    if file.section_count > _MAX_SECTIONS:
        raise source.error(at, f"{file.section_count} sections are more than the limit of {_MAX_SECTIONS}")
    sections = Section.read_table(source, start + file.optional_size, file.section_count, "the section table")
    stored = [source.extent(it.offset, it.file_size, "a section") for it in sections if it.file_size]
    stored.append(Extent(source, 0, start + file.optional_size + len(sections) * Section.LAYOUT.size))
    overlaps = any(a.end > b.offset for a, b in pairwise(sorted(stored, key=lambda it: it.offset)))
    if overlaps or any(a.address + a.size > b.address for a, b in pairwise(sections)):
        raise source.error(start + file.optional_size, "two sections overlap, or are out of order")
    return Headers(source, at, file, optional, directories, sections)
