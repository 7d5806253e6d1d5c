"""Files whose GPU code fatpack could not find. They must never pass as having none."""

from __future__ import annotations

import io
import struct
from functools import cache
from typing import Any

from fatpack.formats import elf
from fatpack.formats.host.search import contains
from fatpack.formats.host.tables import ElfTables, read_name_table, section_count
from fatpack.formats.host.wrappers import WRAPPER_SECTION, WRAPPER_SIGNATURE
from fatpack.formats.source import Extent, Source

FATBIN_SECTION = ".hip_fatbin"
CUDA_SECTION, CUDA_RELOCATABLE_SECTION = ".nv_fatbin", "__nv_relfatbin"
FATBIN_SECTIONS = (FATBIN_SECTION, CUDA_RELOCATABLE_SECTION, CUDA_SECTION)
REGISTER = b"__hipRegisterFatBinary\0"
_NO_SECTIONS = (
    "this file registers GPU code, but its section headers were removed, so the code cannot be found; "
    "use a copy that still has them"
)
_CUDA_SIGNATURE = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_IDENT_SIZE = 16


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
    address, size = tables.dynamic_value(elf.DT_STRTAB), tables.dynamic_value(elf.DT_STRSZ)
    if address is None or size is None:
        return False
    strings = tables.loaded_at(address, size) or tables.loaded_at(address, 1)
    if strings is None:
        raise tables.source.error(tables.dynamic[0].offset, "the dynamic string table is in no segment")
    return contains(tables.source.extent(strings.offset, size, "the dynamic string table"), REGISTER)


def check_foreign_file(source: Source) -> None:
    """For a 32-bit or big-endian file, where GPU code is an error: no current runtime runs there."""
    ident = source.read(0, _IDENT_SIZE, "the ELF header")
    word_class, byte_order = ident[len(elf.ELF_MAGIC) :][:2]
    if not {word_class, byte_order} <= {1, 2}:
        raise source.error(len(elf.ELF_MAGIC), "the ELF class or byte order is invalid")
    structs = _structs(32 * word_class, byte_order == 1)
    header = structs.Elf_Ehdr.parse(source.read(0, structs.Elf_Ehdr.sizeof(), "the ELF header"))
    at, size = header.e_shoff, structs.Elf_Shdr.sizeof()
    if not at or header.e_shstrndx == elf.SHN_UNDEF:
        if contains(Extent(source, 0, source.size), REGISTER):
            raise source.error(0, _NO_SECTIONS, "unsupported")
        return
    first = structs.Elf_Shdr.parse(source.read(at, size, "the section header table"))
    count = section_count(source, at, header.e_shnum, first.sh_size)
    names_index = first.sh_link if header.e_shstrndx == elf.SHN_XINDEX else header.e_shstrndx
    if header.e_shentsize != size or names_index >= count:
        raise source.error(0, "the ELF header describes an impossible section header table")
    table = io.BytesIO(source.read(at, count * size, "the section header table"))
    strings = structs.Elf_Shdr.parse(source.read(at + names_index * size, size))
    names = read_name_table(source, strings.sh_offset, strings.sh_size)
    keys = tuple(f"{name}\0".encode() for name in FATBIN_SECTIONS)
    for section in map(structs.Elf_Shdr.parse_stream, [table] * count):
        if section.sh_size and section.sh_type not in ("SHT_NULL", "SHT_NOBITS"):
            source.extent(section.sh_offset, section.sh_size, "a section")
            if names.startswith(keys, section.sh_name):
                problem = "GPU code is read only from 64-bit little-endian files"
                raise source.error(section.sh_offset, problem, "unsupported")


@cache
def _structs(bits: int, is_little_endian: bool) -> Any:
    """Not `ELFFile`, which would follow the counts and links of a damaged file without bound."""
    from elftools.elf.structs import ELFStructs

    structs = ELFStructs(is_little_endian, bits)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs
