"""Find the HIP fat binary of a host ELF file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from fatpack.formats import elf
from fatpack.formats.host.hidden import CUDA_SECTION, FATBIN_SECTION, check_nothing_hidden, foreign_has_cuda
from fatpack.formats.host.loader_tables import check_loader_tables
from fatpack.formats.host.machines import MACHINES
from fatpack.formats.host.references import References, find_references
from fatpack.formats.host.tables import (
    SHN_LORESERVE,
    SHN_XINDEX,
    ElfTables,
    check_disjoint,
    check_mapping,
    read_tables,
)
from fatpack.formats.host.wrappers import WRAPPER_SECTION, Wrapper, read_wrappers
from fatpack.formats.source import Extent, Source


@dataclass(frozen=True)
class HipSections:
    """What a rewrite works on: the fat binary's section, and the wrappers that point into it."""

    tables: ElfTables
    index: int
    wrappers: tuple[Wrapper, ...]

    @property
    def section(self) -> elf.Section:
        return self.tables.sections[self.index]

    @cached_property
    def bundle_offsets(self) -> tuple[int, ...]:
        return tuple(sorted({wrapper.target - self.section.address for wrapper in self.wrappers}))

    @cached_property
    def references(self) -> References:
        """Kept, because finding them reads all the host code."""
        return find_references(self.tables, self.index, self.wrappers)


@dataclass(frozen=True)
class HostElf:
    source: Source
    hip: HipSections | None = None
    kpack: bool = False  # A wrapper says that its kernels are in other files.
    has_cuda: bool = False
    unsupported: str | None = None  # Why the file cannot be rewritten.

    @property
    def fatbin(self) -> Extent | None:
        return self.hip.tables.content(self.hip.section) if self.hip else None

    @property
    def bundle_offsets(self) -> tuple[int, ...]:
        """The offsets within `fatbin` that wrappers point at, sorted and distinct."""
        return self.hip.bundle_offsets if self.hip else ()


def read_host(source: Source) -> HostElf:
    ident = source.read(0, len(elf.ELF64_LITTLE_ENDIAN), "the ELF header")
    if not ident.startswith(elf.ELF_MAGIC):
        raise source.error(0, "this is not an ELF file")
    if ident != elf.ELF64_LITTLE_ENDIAN:
        return HostElf(source, has_cuda=foreign_has_cuda(source), unsupported="it is 32-bit or big-endian")
    tables = read_tables(source)
    has_cuda = bool(tables.indices_named(CUDA_SECTION))
    indices = tables.indices_named(FATBIN_SECTION)
    if len(indices) > 1:
        problem = f"there is more than one {FATBIN_SECTION} section"
        raise source.error(tables.section_header_offset(indices[1]), problem, "unsupported")
    if not indices and not tables.indices_named(WRAPPER_SECTION):
        check_nothing_hidden(tables)
        return HostElf(source, has_cuda=has_cuda, unsupported=_unsupported_kind(tables.header))

    check_disjoint(tables)
    if tables.header.type != elf.ET_REL:
        check_mapping(tables)
        check_loader_tables(tables)
    wrappers = read_wrappers(tables)
    kpack = any(wrapper.kpack for wrapper in wrappers)
    own = tuple(wrapper for wrapper in wrappers if not wrapper.kpack and not wrapper.is_imported)
    for wrapper in own:
        if not indices or not _points_into(tables, indices[0], wrapper):
            problem = f"a fat binary wrapper points at {wrapper.target:#x}, outside {FATBIN_SECTION}"
            raise source.error(wrapper.offset, problem)
    hip = HipSections(tables, indices[0], own) if indices else None
    unsupported = _unsupported_kind(tables.header)
    if kpack:
        unsupported = "its kernels are kept in separate kpack files"
    elif hip and not own:
        unsupported = f"no wrapper in {WRAPPER_SECTION} points into its {FATBIN_SECTION}"
    return HostElf(source, hip, kpack, has_cuda, unsupported)


def _points_into(tables: ElfTables, index: int, wrapper: Wrapper) -> bool:
    if tables.header.type == elf.ET_REL:  # Every section of an object starts at address 0.
        expected = index if index < SHN_LORESERVE else SHN_XINDEX
        if wrapper.symbol is None or wrapper.symbol.section_index != expected:
            return False
    return tables.sections[index].holds(wrapper.target)


def _unsupported_kind(header: elf.Header) -> str | None:
    if header.type == elf.ET_REL:
        return "it is a relocatable object; link it first"
    if header.type not in (elf.ET_DYN, elf.ET_EXEC):
        return f"it is neither a library nor a program (ELF type {header.type})"
    if header.machine not in MACHINES:
        known = ", ".join(machine.name for machine in MACHINES.values())
        return f"its processor (ELF machine {header.machine}) is not one of {known}"
    return None
