"""Which libraries a linked file needs, what it takes from each, and how to make it take that from others."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from fatpack.core.frozen import frozen
from fatpack.formats import elf
from fatpack.formats.host.layout import plan_growth
from fatpack.formats.host.loader_tables import check_loader_tables, entries_for
from fatpack.formats.host.placement import refusal
from fatpack.formats.host.reader import FatbinSection
from fatpack.formats.host.tables import (
    DYNAMIC_ENTRY,
    ElfTables,
    check_disjoint,
    check_mapping,
    read_name_table,
    read_tables,
)
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Piece

_ORIGIN = b"$ORIGIN"
_DT_SYMENT, _DT_RELACOUNT, _DT_VERNEEDNUM = 11, 0x6FFFFFF9, 0x6FFFFFFF
_DISPENSABLE_TAGS = (_DT_RELACOUNT, _DT_SYMENT)  # A hint, and a size that no loader reads.
_VERSION_INDEX, _NAME_OFFSET = struct.Struct("<H"), struct.Struct("<I")
_UNVERSIONED, _INDEX_MASK = 1, 0x7FFF


@frozen
class _Need(elf.Record):
    LAYOUT = struct.Struct("<HHIII")
    version: int
    count: int
    file_name: int
    first: int  # The distance to its first version.
    next: int


@frozen
class _Version(elf.Record):
    LAYOUT = struct.Struct("<IHHII")
    hash: int
    flags: int
    index: int
    name: int
    next: int


@dataclass(frozen=True)
class Imported:
    index: int  # In the dynamic symbol table.
    name: str
    library: str | None = None  # Only a symbol with a version says where it comes from.
    version: str | None = None


def read_imports(tables: ElfTables) -> list[Imported]:
    strings = _strings(tables)
    origins = {
        version.index & _INDEX_MASK: (_text(strings, need.file_name), _text(strings, version.name))
        for need, versions in _version_needs(tables)
        for version in versions
    }
    indices = [
        it for table in tables.of_type(elf.SHT_GNU_versym) for (it,) in tables.rows(table, _VERSION_INDEX)
    ]
    return [
        Imported(at, name, *origins.get(indices[at] & _INDEX_MASK if at < len(indices) else 0, (None, None)))
        for at, name, symbol in tables.named_symbols(elf.SHT_DYNSYM)
        if name and symbol.section_index == elf.SHN_UNDEF
    ]


def check_can_relink(tables: ElfTables) -> None:
    check_disjoint(tables)
    check_mapping(tables)
    check_loader_tables(tables)
    if not entries_for(tables, tables.sections[_strings_index(tables)]):
        raise refusal(tables.source, "the loader does not read its names from the section that has them")


def relinked(tables: ElfTables, libraries: Mapping[str, str], symbols: Mapping[int, str]) -> Patchwork:
    """It needs other `libraries`, which it seeks beside itself, and imports `symbols` under new names.

    Both are by what they replace. Those symbols lose their versions.
    """
    strings, index = _strings(tables), _strings_index(tables)
    # A new DT_RUNPATH would hide the DT_RPATH of whatever loads the file.
    tag = elf.DT_RPATH if tables.dynamic_value(elf.DT_RUNPATH) is None else elf.DT_RUNPATH
    old_path = tables.dynamic_value(tag)
    folders = b"" if old_path is None else strings[old_path:].partition(b"\0")[0]
    path = b":".join(filter(None, (_ORIGIN, folders)))
    added, offsets = bytearray(), dict[bytes, int]()
    for text in dict.fromkeys([path, *(name.encode() for name in (*libraries.values(), *symbols.values()))]):
        offsets[text] = len(strings) + len(added)
        added += text + b"\0"

    layout = plan_growth(FatbinSection(tables, 0, ()), {index: len(added)})
    content = Patchwork.stack(layout.pieces, layout.size)
    grown = read_tables(content.as_source(tables.source.name))
    needs = [it for it in _version_needs(grown) if _text(strings, it[0].file_name) not in libraries]
    values = {elf.DT_STRSZ: len(strings) + len(added), _DT_VERNEEDNUM: len(needs), tag: offsets[path]}
    entries = [
        (it.tag, offsets[new.encode()])
        if it.tag == elf.DT_NEEDED and (new := libraries.get(_text(strings, it.value)))
        else (it.tag, values.get(it.tag, it.value))
        for it in grown.dynamic
    ]
    if old_path is None:
        entries = [*_with_room(grown, entries), (tag, offsets[path])]
    unused = {} if needs else _unused_tables(grown)
    entries = [it for it in entries if it[0] not in unused.values() and (needs or it[0] != _DT_VERNEEDNUM)]
    dynamic = b"".join(DYNAMIC_ENTRY.pack(*it) for it in entries)
    patches = [
        Piece(grown.sections[index].offset + len(strings), bytes(added)),
        Piece(grown.dynamic[0].offset, dynamic.ljust(len(grown.dynamic) * DYNAMIC_ENTRY.size, b"\0")),
        *_renamed(grown, {at: offsets[name.encode()] for at, name in symbols.items()}),
        *_needing_only(grown, needs),
        *_as_plain_data(grown, unused),
    ]
    return patched(grown, patches).resolved(grown.source, content)


def patched(tables: ElfTables, patches: Collection[Piece]) -> Patchwork:
    """The file, made longer by any patch that lies past its end."""
    size = max([tables.source.size, *(patch.end for patch in patches)])
    return Patchwork.stack([Piece(0, whole(tables.source)), *patches], size)


def _strings_index(tables: ElfTables) -> int:
    for symbols in tables.of_type(elf.SHT_DYNSYM):
        tables.linked(symbols, elf.SHT_STRTAB)
        return symbols.link
    raise refusal(tables.source, "it has no section of dynamic symbols")


def _strings(tables: ElfTables) -> bytes:
    section = tables.sections[_strings_index(tables)]
    return read_name_table(tables.source, section.offset, section.size)


def _text(strings: bytes, offset: int) -> str:
    return strings[offset : offset + 256].partition(b"\0")[0].decode("ascii", "replace")


def _version_needs(tables: ElfTables) -> Iterator[tuple[_Need, list[_Version]]]:
    for section in tables.of_type(elf.SHT_GNU_verneed)[:1]:
        room = section.size // _Need.LAYOUT.size  # Both records have one size.

        def claimed(at: int, section: elf.Section = section) -> int:
            nonlocal room
            room -= 1
            if room < 0 or at + _Need.LAYOUT.size > section.size:
                raise tables.source.error(section.offset, "the needed versions do not fit their section")
            return section.offset + at

        at = 0
        while True:
            need = _Need.read(tables.source, claimed(at), "a needed library")
            versions, inner = list[_Version](), at + need.first
            for _ in range(need.count):
                versions.append(_Version.read(tables.source, claimed(inner), "a needed version"))
                inner += versions[-1].next
            yield need, versions
            if not need.next:
                break
            at += need.next


def _unused_tables(tables: ElfTables) -> dict[int, int]:
    """Their tags by their types, once no version is needed. The loader takes no empty table."""
    defines_some = tables.dynamic_value(elf.DT_VERDEF) is not None
    return {elf.SHT_GNU_verneed: elf.DT_VERNEED} | (
        {} if defines_some else {elf.SHT_GNU_versym: elf.DT_VERSYM}
    )


def _as_plain_data(tables: ElfTables, types: Collection[int]) -> Iterator[Piece]:
    for index, section in enumerate(tables.sections):
        if section.type in types:
            header = replace(section, type=elf.SHT_PROGBITS, link=0, info=0, entry_size=0)
            yield Piece(tables.section_header_offset(index), header.pack())


def _with_room(tables: ElfTables, entries: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """For one more entry. GNU's linkers leave spare ones, and lld does not."""
    size = next(it.file_size for it in tables.segments if it.type == elf.PT_DYNAMIC)
    spare = (len(entries) + 2) * DYNAMIC_ENTRY.size
    end = tables.dynamic[-1].offset + DYNAMIC_ENTRY.size
    if spare <= size and not any(tables.source.read(end, 2 * DYNAMIC_ENTRY.size, "a dynamic entry")):
        return entries
    for tag in (tag for tag in _DISPENSABLE_TAGS if tag in dict(entries)):
        return [entry for entry in entries if entry[0] != tag]
    raise refusal(tables.source, "its dynamic section has no room for a run path; link it with one")


def _renamed(tables: ElfTables, name_offsets: Mapping[int, int]) -> Iterator[Piece]:
    symbols = tables.of_type(elf.SHT_DYNSYM)[0]
    for index, offset in name_offsets.items():
        yield Piece(symbols.offset + index * elf.Symbol.LAYOUT.size, _NAME_OFFSET.pack(offset))
        for versions in tables.of_type(elf.SHT_GNU_versym):
            if (at := index * _VERSION_INDEX.size) < versions.size:
                yield Piece(versions.offset + at, _VERSION_INDEX.pack(_UNVERSIONED))


def _needing_only(tables: ElfTables, needs: Sequence[tuple[_Need, list[_Version]]]) -> Iterator[Piece]:
    step, records = _Need.LAYOUT.size, list[elf.Record]()
    for number, (need, versions) in enumerate(needs, 1):
        records.append(replace(need, first=step, next=step * (len(versions) + 1) * (number < len(needs))))
        records += (replace(it, next=step * (n < len(versions))) for n, it in enumerate(versions, 1))
    for index, section in enumerate(tables.sections):
        if section.type == elf.SHT_GNU_verneed and section.size:
            table = elf.pack_table(records)
            yield Piece(section.offset, table.ljust(section.size, b"\0"))
            header = replace(section, size=len(table), info=len(needs))
            yield Piece(tables.section_header_offset(index), header.pack())
