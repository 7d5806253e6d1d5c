"""Find the fat binary sections of a host ELF file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from typing import TYPE_CHECKING

from fatpack.core.frozen import frozen
from fatpack.formats import elf
from fatpack.formats.host.hidden import (
    CUDA_RELOCATABLE_SECTION,
    CUDA_SECTION,
    FATBIN_SECTION,
    check_foreign_file,
    check_nothing_hidden,
)
from fatpack.formats.host.loader_tables import check_loader_tables
from fatpack.formats.host.machines import MACHINES
from fatpack.formats.host.tables import ElfTables, check_disjoint, check_mapping, read_tables
from fatpack.formats.host.wrappers import (
    CUDA_WRAPPER_SECTION,
    WRAPPER_SECTION,
    Wrapper,
    by_target,
    read_wrappers,
)
from fatpack.formats.source import Extent, Source

if TYPE_CHECKING:
    from fatpack.formats.host.references import References
    from fatpack.formats.kpack.marker import Marker

_SECTIONS_OF_WRAPPERS = {
    WRAPPER_SECTION: (FATBIN_SECTION,),
    CUDA_WRAPPER_SECTION: (CUDA_RELOCATABLE_SECTION, CUDA_SECTION),
}


@frozen
class FatbinSection:
    """What a rewrite works on: the fat binary's section, and the wrappers that point into it."""

    tables: ElfTables
    index: int
    wrappers: tuple[Wrapper, ...]

    @property
    def section(self) -> elf.Section:
        return self.tables.sections[self.index]

    @property
    def content(self) -> Extent:
        return self.tables.content(self.section)

    @cached_property
    def bundle_offsets(self) -> tuple[int, ...]:
        return tuple(sorted({wrapper.target - self.section.address for wrapper in self.wrappers}))

    def wrappers_of(self, fatbin: Extent) -> list[Wrapper]:
        return self._wrappers_by_target.get(self.section.address + fatbin.offset - self.section.offset, [])

    @cached_property
    def _wrappers_by_target(self) -> dict[int, list[Wrapper]]:
        return by_target(self.wrappers)

    @cached_property
    def references(self) -> References:
        """Kept, because finding them reads all the host code."""
        from fatpack.formats.host.references import find_references

        return find_references(self.tables, self.index, self.wrappers)


@frozen
class HostElf:
    source: Source
    tables: ElfTables | None = None  # None for a 32-bit or big-endian file.
    sections: Mapping[str, FatbinSection] = field(default_factory=dict)
    marker: Marker | None = None  # If its kernels are in kpack archives. It then has no sections.
    unsupported: str | None = None  # Why the file cannot be rewritten.

    @property
    def is_object(self) -> bool:
        return self.tables is not None and self.tables.header.type == elf.ET_REL

    @property
    def hip(self) -> FatbinSection | None:
        return self.sections.get(FATBIN_SECTION)

    @property
    def registers_hip_code(self) -> bool:
        return bool(self.hip or self.marker)

    @cached_property
    def anchor(self) -> FatbinSection:
        """What a new segment is planned around: the fat binary, or else the null section."""
        if self.hip:
            return self.hip
        assert self.tables
        for check in (check_disjoint, check_mapping, check_loader_tables):
            check(self.tables)
        return FatbinSection(self.tables, 0, ())

    @property
    def fatbin(self) -> Extent | None:
        return self.hip.content if self.hip else None


def read_host(source: Source) -> HostElf:
    ident = source.read(0, len(elf.ELF64_LITTLE_ENDIAN), "the ELF header")
    if not ident.startswith(elf.ELF_MAGIC):
        raise source.error(0, "this is not an ELF file")
    if ident != elf.ELF64_LITTLE_ENDIAN:
        check_foreign_file(source)
        return HostElf(source, unsupported="it is 32-bit or big-endian")
    tables = read_tables(source)
    present = [
        name for name, held in _SECTIONS_OF_WRAPPERS.items() if any(map(tables.indices_named, (name, *held)))
    ]
    if WRAPPER_SECTION not in present:
        check_nothing_hidden(tables)
    if present or tables.header.type == elf.ET_REL:
        check_disjoint(tables)
    if present and tables.header.type != elf.ET_REL:
        check_mapping(tables)
        check_loader_tables(tables)

    wrappers = {name: read_wrappers(tables, name) for name in present}
    if any(it.kpack for it in wrappers.get(WRAPPER_SECTION, ())):
        marker = _marker(tables, [it for each in wrappers.values() for it in each])
        return HostElf(source, tables, {}, marker, _unsupported_kind(tables.header))
    sections = {
        name: it for kind in present for name, it in _fatbin_sections(tables, kind, wrappers[kind]).items()
    }
    unsupported = _unsupported_kind(tables.header)
    if FATBIN_SECTION in sections and not sections[FATBIN_SECTION].wrappers:
        unsupported = f"no wrapper in {WRAPPER_SECTION} points into its {FATBIN_SECTION}"
    return HostElf(source, tables, sections, None, unsupported)


def _marker(tables: ElfTables, wrappers: list[Wrapper]) -> Marker:
    from fatpack.formats.kpack.marker import read_marker

    if tables.header.type == elf.ET_REL:
        raise tables.source.error(
            wrappers[0].offset, "an unlinked object names kpack archives", "unsupported"
        )
    return read_marker(
        tables.source, wrappers, ((it.address, tables.content(it)) for it in tables.loaded_data())
    )


def _fatbin_sections(tables: ElfTables, kind: str, wrappers: tuple[Wrapper, ...]) -> dict[str, FatbinSection]:
    own = [wrapper for wrapper in wrappers if not wrapper.is_imported]
    sections = {}
    for name in _SECTIONS_OF_WRAPPERS[kind]:
        for index in tables.indices_named(name):
            if name in sections:
                problem = f"there is more than one {name} section"
                raise tables.source.error(tables.section_header_offset(index), problem, "unsupported")
            sections[name] = FatbinSection(
                tables, index, tuple(it for it in own if _points_into(tables, index, it))
            )
    placed = {wrapper for section in sections.values() for wrapper in section.wrappers}
    for wrapper in own:
        if wrapper not in placed:
            outside = " and ".join(_SECTIONS_OF_WRAPPERS[kind])
            raise tables.source.error(
                wrapper.offset, f"a fat binary wrapper points at {wrapper.target:#x}, outside {outside}"
            )
    return sections


def _points_into(tables: ElfTables, index: int, wrapper: Wrapper) -> bool:
    if tables.header.type == elf.ET_REL:  # Every section of an object starts at address 0.
        expected = index if index < elf.SHN_LORESERVE else elf.SHN_XINDEX
        if wrapper.symbol is None or wrapper.symbol.section_index != expected:
            return False
    return tables.sections[index].holds(wrapper.target)


def _unsupported_kind(header: elf.Header) -> str | None:
    if header.type not in (elf.ET_DYN, elf.ET_EXEC, elf.ET_REL):
        return f"it is no library, program or object (ELF type {header.type})"
    if header.machine not in MACHINES:
        known = ", ".join(machine.name for machine in MACHINES.values())
        return f"its processor (ELF machine {header.machine}) is not one of {known}"
    return None
