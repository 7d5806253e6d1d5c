"""The records that host code hands to its runtime, each with a pointer to one fat binary."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import replace

from fatpack.core.frozen import frozen
from fatpack.formats import elf
from fatpack.formats.host.loader_tables import relocation_sections
from fatpack.formats.host.relocations import ADDEND_OFFSET, relocation_rows, signed
from fatpack.formats.host.tables import WORD, ElfTables
from fatpack.formats.source import Extent

WRAPPER_SECTION, CUDA_WRAPPER_SECTION = ".hipFatBinSegment", ".nvFatBinSegment"
MAX_WRAPPER_SECTION_SIZE = 1 << 22
HIP_MAGIC = 0x48495046
KPACK_MAGIC = 0x4B504948
CUDA_MAGIC = 0x466243B1
_MAGICS = {WRAPPER_SECTION: (HIP_MAGIC, KPACK_MAGIC), CUDA_WRAPPER_SECTION: (CUDA_MAGIC,)}
_DEVICE_LINKED = 2  # The version of a CUDA wrapper that also lists the relocatable fat binaries.
_WRAPPER = struct.Struct("<IIQQ")  # Magic, version, pointer, and a word that only kpack uses.
_POINTER_OFFSET = 8
WRAPPER_SIGNATURE = struct.pack("<II", HIP_MAGIC, 1)


@frozen
class Wrapper:
    """Its pointer is `addend`, plus the value of `symbol` if it has one."""

    offset: int
    pointer_address: int
    kpack: bool
    is_device_linked: bool
    addend: int
    stored_at: tuple[int, ...]  # The file offsets of the words that hold the addend.
    symbol: elf.Symbol | None = None
    number: int = 0  # Of its fat binary, by which a kpack archive knows that.

    @property
    def target(self) -> int:
        return self.addend + (self.symbol.value if self.symbol else 0)

    @property
    def is_imported(self) -> bool:
        """With -fgpu-rdc the fat binary may be defined by a later link or by another library."""
        return self.symbol is not None and self.symbol.section_index == elf.SHN_UNDEF


def by_target(wrappers: Iterable[Wrapper]) -> dict[int, list[Wrapper]]:
    found: dict[int, list[Wrapper]] = {}
    for wrapper in wrappers:
        found.setdefault(wrapper.target, []).append(wrapper)
    return found


def read_wrappers(tables: ElfTables, name: str) -> tuple[Wrapper, ...]:
    indices = tables.indices_named(name)
    if sum(tables.sections[index].size for index in indices) > MAX_WRAPPER_SECTION_SIZE:
        problem = f"{name} is larger than the limit of {MAX_WRAPPER_SECTION_SIZE} bytes"
        raise tables.source.error(tables.section_header_offset(indices[0]), problem)
    if tables.header.type != elf.ET_REL:
        unrelocated = [wrapper for index in indices for wrapper in _parse(tables, tables.sections[index])]
        return _relocate(tables, unrelocated, relocation_sections(tables)) if unrelocated else ()
    relocations = {section.info: [section] for section in tables.of_type(elf.SHT_RELA, elf.SHT_REL)}
    return tuple(
        wrapper
        for index in indices
        for wrapper in _relocate(tables, _parse(tables, tables.sections[index]), relocations.get(index, []))
    )


def _parse(tables: ElfTables, section: elf.Section) -> list[Wrapper]:
    return parse_wrappers(tables.content(section), section.address, tables.name(section))


def parse_wrappers(section: Extent, start: int, name: str) -> list[Wrapper]:
    """As they lie in the file, in a section that is loaded at `start`."""
    source = section.source
    if section.size > MAX_WRAPPER_SECTION_SIZE:
        raise source.error(
            section.offset, f"{name} is larger than the limit of {MAX_WRAPPER_SECTION_SIZE} bytes"
        )
    data = section.read()
    wrappers, position = [], 0
    while position < len(data):
        at = section.offset + position
        if not any(data[position : position + WORD.size]):  # Alignment, or a sanitizer's red zone.
            position += WORD.size
            continue
        if position + _WRAPPER.size > len(data):
            raise source.error(at, f"{name} ends in the middle of a wrapper")
        magic, version, pointer, spare = _WRAPPER.unpack_from(data, position)
        if magic not in _MAGICS[name]:
            raise source.error(at, f"a fat binary wrapper has the unknown magic {magic:#010x}")
        address = start + position + _POINTER_OFFSET
        kinds = magic == KPACK_MAGIC, magic == CUDA_MAGIC and version == _DEVICE_LINKED
        number = spare % (1 << 32) if magic == KPACK_MAGIC else 0
        wrappers.append(Wrapper(at, address, *kinds, signed(pointer), (at + _POINTER_OFFSET,), number=number))
        position += _WRAPPER.size
    return wrappers


def _relocate(tables: ElfTables, wrappers: list[Wrapper], sections: list[elf.Section]) -> tuple[Wrapper, ...]:
    pending = {wrapper.pointer_address: wrapper for wrapper in wrappers}
    relocated: dict[int, Wrapper] = {}
    for section in sections:
        for row, (address, _kind, symbol_index, addend) in enumerate(relocation_rows(tables, section)):
            if address not in pending:
                continue
            wrapper = pending[address]
            if address in relocated:
                raise tables.source.error(wrapper.offset, "a fat binary wrapper is relocated twice")
            if symbol_index:
                wrapper = replace(wrapper, symbol=tables.symbol(section, symbol_index))
            if addend is not None:
                # Some linkers repeat the addend in the word, and tools that read only the word rely on it.
                copies = wrapper.stored_at if wrapper.addend == addend and not symbol_index else ()
                at = section.offset + row * elf.Relocation.LAYOUT.size + ADDEND_OFFSET
                wrapper = replace(wrapper, addend=addend, stored_at=(at, *copies))
            relocated[address] = wrapper
    return tuple(relocated.get(wrapper.pointer_address, wrapper) for wrapper in wrappers)
