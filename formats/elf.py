"""The records of a 64-bit little-endian ELF file, for host files and code objects alike.

pyelftools cannot write these, and takes about 100 times as long over a large symbol table.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import ClassVar, Self

from fatpack.core.frozen import frozen
from fatpack.formats.source import Source

ELF_MAGIC = b"\x7fELF"
ELF64_LITTLE_ENDIAN = ELF_MAGIC + b"\x02\x01"
EI_OSABI, EI_ABIVERSION = 7, 8
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
EM_X86_64, EM_AMDGPU = 62, 224
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR = 1, 2, 3, 4, 6
PF_X, PF_W, PF_R = 1, 2, 4
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA = 1, 2, 3, 4
SHT_DYNAMIC, SHT_NOTE, SHT_NOBITS, SHT_REL, SHT_DYNSYM, SHT_RELR = 6, 7, 8, 9, 11, 19
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR = 1, 2, 4
SHF_COMPRESSED = 0x800
SHN_UNDEF = 0
STT_NOTYPE, STT_OBJECT, STT_FUNC = 0, 1, 2
R_AMDGPU_ABS64, R_AMDGPU_RELATIVE64 = 3, 13


class Record:
    """A dataclass whose fields are, in order, those of `LAYOUT`."""

    LAYOUT: ClassVar[struct.Struct]

    @classmethod
    def read(cls, source: Source, offset: int, what: str) -> Self:
        return cls(*source.unpack(cls.LAYOUT, offset, what))

    @classmethod
    def read_table(cls, source: Source, offset: int, count: int, what: str) -> tuple[Self, ...]:
        data = source.read(offset, count * cls.LAYOUT.size, what)
        return tuple(cls(*fields) for fields in cls.LAYOUT.iter_unpack(data))

    def pack(self) -> bytes:
        return self.LAYOUT.pack(*vars(self).values())


def pack_table(records: Iterable[Record]) -> bytes:
    return b"".join(record.pack() for record in records)


@frozen
class Header(Record):
    LAYOUT = struct.Struct("<16sHHIQQQIHHHHHH")
    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    header_size: int
    segment_entry_size: int
    segment_count: int
    section_entry_size: int
    section_count: int
    section_names_index: int


@frozen
class Segment(Record):
    LAYOUT = struct.Struct("<IIQQQQQQ")
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


@frozen
class Section(Record):
    LAYOUT = struct.Struct("<IIQQQQIIQQ")
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def file_size(self) -> int:
        return 0 if self.type == SHT_NOBITS else self.size

    def holds(self, address: int) -> bool:
        return bool(self.flags & SHF_ALLOC) and self.address <= address < self.address + self.size


@frozen
class Symbol(Record):
    LAYOUT = struct.Struct("<IBBHQQ")
    name_offset: int
    info: int
    other: int
    section_index: int
    value: int
    size: int

    @property
    def type(self) -> int:
        return self.info & 0xF


@frozen
class Relocation(Record):
    LAYOUT = struct.Struct("<QIIq")
    address: int
    type: int
    symbol_index: int
    addend: int


def string_at(table: bytes, offset: int) -> str | None:
    """The name at `offset` of a string table, or None if it does not end inside the table."""
    end = table.find(b"\0", offset)
    return table[offset:end].decode("utf-8", "replace") if end >= 0 else None
