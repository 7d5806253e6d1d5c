"""The tables that only the dynamic loader reads, and the dynamic tags by which it finds them."""

from __future__ import annotations

from fatpack.core.frozen import frozen
from fatpack.formats import elf
from fatpack.formats.host.tables import DynamicEntry, ElfTables

RELOCATION_TYPES = (elf.SHT_RELA, elf.SHT_REL, elf.SHT_RELR)
# DT_ANDROID_REL, DT_ANDROID_RELA, DT_ANDROID_RELR and DT_CREL.
_OTHER_RELOCATION_TAGS = (0x6000000F, 0x60000011, 0x6FFFE000, 0x40000026)


@frozen
class _Table:
    section_types: tuple[int, ...]
    size_tag: int | None = None


_TABLES = {
    elf.DT_HASH: _Table((elf.SHT_HASH,)),
    elf.DT_GNU_HASH: _Table((elf.SHT_GNU_HASH,)),
    elf.DT_STRTAB: _Table((elf.SHT_STRTAB,), elf.DT_STRSZ),
    elf.DT_SYMTAB: _Table((elf.SHT_DYNSYM,)),
    elf.DT_VERSYM: _Table((elf.SHT_GNU_versym,)),
    elf.DT_VERDEF: _Table((elf.SHT_GNU_verdef,)),
    elf.DT_VERNEED: _Table((elf.SHT_GNU_verneed,)),
    elf.DT_RELA: _Table((elf.SHT_RELA,), elf.DT_RELASZ),
    elf.DT_REL: _Table((elf.SHT_REL,), elf.DT_RELSZ),
    elf.DT_RELR: _Table((elf.SHT_RELR,), elf.DT_RELRSZ),
    elf.DT_JMPREL: _Table((elf.SHT_RELA, elf.SHT_REL), elf.DT_PLTRELSZ),
}


def entries_for(tables: ElfTables, section: elf.Section) -> list[DynamicEntry]:
    """The dynamic entries that stand for exactly this section. With none, it cannot be moved."""
    found = []
    for entry in tables.dynamic:
        table = _TABLES.get(entry.tag)
        if table and entry.value == section.address and section.type in table.section_types:
            size = tables.dynamic_value(table.size_tag) if table.size_tag else section.size
            if size is not None and size > section.size:
                return []  # Old linkers let DT_RELASZ run on over .rela.plt.
            if size:
                found.append(entry)
    return found


def relocation_sections(tables: ElfTables) -> list[elf.Section]:
    return [section for section in tables.of_type(*RELOCATION_TYPES) if section.flags & elf.SHF_ALLOC]


def check_loader_tables(tables: ElfTables) -> None:
    """Every relocation and symbol that the loader reads must be in a section, where fatpack reads it."""
    for entry in tables.dynamic:
        if entry.tag in _OTHER_RELOCATION_TAGS:
            problem = "relocations in Android's packed form or as CREL are not supported; link without them"
            raise tables.source.error(entry.offset, problem, "unsupported")
    for tag in (elf.DT_RELA, elf.DT_REL, elf.DT_RELR, elf.DT_JMPREL, elf.DT_SYMTAB):
        table, start = _TABLES[tag], tables.dynamic_value(tag)
        if start is None:
            continue
        end = start + (tables.dynamic_value(table.size_tag) or 0 if table.size_tag else 1)
        sizes = {s.address: s.size for s in tables.of_type(*table.section_types) if s.flags & elf.SHF_ALLOC}
        while start < end and start in sizes:
            start += sizes[start]
        if start < end:
            at = next(entry.offset for entry in tables.dynamic if entry.tag == tag)
            raise tables.source.error(at, f"the loader reads a table at {start:#x} that no section describes")
