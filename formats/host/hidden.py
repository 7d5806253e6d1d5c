"""Files whose GPU code fatpack could not find. They must never pass as having none."""

from __future__ import annotations

import struct

from fatpack.core.frozen import frozen
from fatpack.formats import elf
from fatpack.formats.host.loader_tables import DT_STRSZ
from fatpack.formats.host.search import contains
from fatpack.formats.host.tables import (
    DT_STRTAB,
    SHN_XINDEX,
    SHT_NULL,
    ElfTables,
    read_name_table,
    section_count,
)
from fatpack.formats.host.wrappers import WRAPPER_SECTION, WRAPPER_SIGNATURE
from fatpack.formats.source import Extent, Source

FATBIN_SECTION = ".hip_fatbin"
CUDA_SECTION, CUDA_RELOCATABLE_SECTION = ".nv_fatbin", "__nv_relfatbin"
FATBIN_SECTIONS = (FATBIN_SECTION, CUDA_RELOCATABLE_SECTION, CUDA_SECTION)
_REGISTER = b"__hipRegisterFatBinary\0"
_NO_SECTIONS = (
    "this file registers GPU code, but its section headers were removed, so the code cannot be found; "
    "use a copy that still has them"
)
_CUDA_SIGNATURE = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_IDENT_SIZE = 16


@frozen
class _Class:
    header: str  # e_shoff, e_shentsize, e_shnum, e_shstrndx
    section: str  # sh_name, sh_type, sh_offset, sh_size, sh_link


_CLASSES = {1: _Class("32xI10xHHH", "II8xIII12x"), 2: _Class("40xQ10xHHH", "II16xQQI20x")}
_BYTE_ORDERS = {1: "<", 2: ">"}


def check_nothing_hidden(tables: ElfTables) -> None:
    """For a file in which no HIP section was found."""
    source = tables.source
    if not tables.sections:
        if _mentions_register(tables) or contains(Extent(source, 0, source.size), _CUDA_SIGNATURE):
            raise source.error(0, _NO_SECTIONS, "unsupported")
    elif tables.of_type(elf.SHT_DYNAMIC) and _mentions_register(tables):
        # The runtime and its profilers name the function too, but they hold no wrapper.
        for section in tables.loaded_data():
            if section.flags & elf.SHF_WRITE and contains(tables.content(section), WRAPPER_SIGNATURE):
                problem = f"HIP code is registered from {tables.name(section)!r}, not from {WRAPPER_SECTION}"
                raise source.error(section.offset, problem, "unsupported")


def _mentions_register(tables: ElfTables) -> bool:
    address, size = tables.dynamic_value(DT_STRTAB), tables.dynamic_value(DT_STRSZ)
    if address is None or size is None:
        return False
    strings = tables.loaded_at(address, size) or tables.loaded_at(address, 1)
    if strings is None:
        raise tables.source.error(tables.dynamic[0].offset, "the dynamic string table is in no segment")
    return contains(tables.source.extent(strings.offset, size, "the dynamic string table"), _REGISTER)


def check_foreign_file(source: Source) -> None:
    """For a 32-bit or big-endian file, where GPU code is an error: no current runtime runs there."""
    ident = source.read(0, _IDENT_SIZE, "the ELF header")
    word_class, byte_order = ident[len(elf.ELF_MAGIC) :][:2]
    if word_class not in _CLASSES or byte_order not in _BYTE_ORDERS:
        raise source.error(len(elf.ELF_MAGIC), "the ELF class or byte order is invalid")
    header = struct.Struct(_BYTE_ORDERS[byte_order] + _CLASSES[word_class].header)
    section = struct.Struct(_BYTE_ORDERS[byte_order] + _CLASSES[word_class].section)
    at, entry_size, count, names_index = source.unpack(header, 0, "the ELF header")
    if not at or names_index == elf.SHN_UNDEF:
        if contains(Extent(source, 0, source.size), _REGISTER):
            raise source.error(0, _NO_SECTIONS, "unsupported")
        return
    *_, first_size, first_link = source.unpack(section, at, "the section header table")
    count = section_count(source, at, count, first_size)
    names_index = first_link if names_index == SHN_XINDEX else names_index
    if entry_size != section.size or names_index >= count:
        raise source.error(0, "the ELF header describes an impossible section header table")
    rows = list(section.iter_unpack(source.read(at, count * section.size, "the section header table")))
    _, _, names_offset, names_size, _ = rows[names_index]
    names = read_name_table(source, names_offset, names_size)
    keys = tuple(f"{name}\0".encode() for name in FATBIN_SECTIONS)
    for name, kind, offset, size, _ in rows:
        if size and kind not in (SHT_NULL, elf.SHT_NOBITS):
            source.extent(offset, size, "a section")
            if names.startswith(keys, name):
                raise source.error(
                    offset, "GPU code is read only from 64-bit little-endian files", "unsupported"
                )
