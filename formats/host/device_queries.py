"""Signs that host code asks which GPU it runs on."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from fatpack.formats import elf
from fatpack.formats.host import x86
from fatpack.formats.host.loader_tables import relocation_sections
from fatpack.formats.host.reader import HipSections
from fatpack.formats.host.relocations import relocation_rows
from fatpack.formats.host.search import contains, search_windows
from fatpack.formats.host.tables import ElfTables, read_name_table
from fatpack.formats.source import Extent

_QUERY = b"hipGetDeviceProperties"
_LONGEST_NAME = 64
_GPU_NAME = re.compile(rb"gfx[1-9][0-9a-f]{0,3}(?![0-9a-z])")
_GGML_PREFIXES = (b"ggml_backend_cuda_", b"ggml_cuda_")

# Offsets in hipDeviceProp_t, whose layout the function's suffix selects.
_OLD_FIELDS = {"gcnArch": 392, "gcnArchName": 396}
_FIELDS = {
    "hipGetDeviceProperties": _OLD_FIELDS,
    "hipGetDevicePropertiesR0000": _OLD_FIELDS,
    "hipGetDevicePropertiesR0600": {"gcnArchName": 1160},
}
_CODE_BEFORE_CALL, _CODE_AFTER_CALL = 256, 1024
_MAX_CALLS = 4096
_STUB_PREFIX_SIZES = (0, 1, 4, 5)  # A PLT entry's jump may follow `bnd`, `endbr64` or both.
_DISPLACEMENT = struct.Struct("<i")
# lea with an 8-bit or a 32-bit displacement from a register. rsp and r12 take an extra byte.
_LEA_FROM_REGISTER = re.compile(rb"[\x48\x49\x4c\x4d]\x8d(?=([\x40-\xbf])(.....))", re.DOTALL)
_WIDE_DISPLACEMENT, _BASE_MASK, _BASE_IN_NEXT_BYTE = 0x80, 7, 4


@dataclass(frozen=True)
class Query:
    """An imported hipGetDeviceProperties function."""

    name: str
    symbol_index: int


def imported_queries(hip: HipSections) -> list[Query]:
    tables = hip.tables
    queries = []
    for table in (tables.of_type(elf.SHT_DYNSYM) or tables.of_type(elf.SHT_SYMTAB))[:1]:
        strings = tables.linked(table, elf.SHT_STRTAB)
        names = read_name_table(tables.source, strings.offset, strings.size)
        for index, (name, _, _, section_index, _, _) in enumerate(tables.rows(table, elf.Symbol.LAYOUT)):
            if section_index == elf.SHN_UNDEF and names.startswith(_QUERY, name):
                plain = re.match(rb"\w+", names[name : name + _LONGEST_NAME])
                queries.append(Query((plain[0] if plain else _QUERY).decode(), index))
    return queries


def has_ggml(hip: HipSections) -> bool:
    """Its log messages name its functions too, so a stripped copy with hidden symbols is still known."""
    names = [hip.tables.content(section) for section in hip.tables.of_type(elf.SHT_STRTAB)]
    return any(contains(extent, prefix) for extent in names + _constants(hip) for prefix in _GGML_PREFIXES)


def gpu_names(hip: HipSections) -> list[str]:
    """The gfx names in read-only data, the fat binary aside."""
    windows = (window for extent in _constants(hip) for _, window in search_windows(extent, _LONGEST_NAME))
    return sorted({name.decode() for window in windows for name in _GPU_NAME.findall(window)})


def _constants(hip: HipSections) -> list[Extent]:
    return [
        hip.tables.content(section)
        for section in hip.tables.loaded_data()
        if not section.flags & (elf.SHF_WRITE | elf.SHF_EXECINSTR) and section != hip.section
    ]


def can_follow_calls(hip: HipSections, query: Query) -> bool:
    header = hip.tables.header
    return header.machine == elf.EM_X86_64 and header.type != elf.ET_REL and query.name in _FIELDS


def architecture_field_read(hip: HipSections, query: Query) -> str | None:
    """gcnArch or gcnArchName, if the code just after a call uses its offset from the call's argument.

    A read far from the call, of properties that were stored, is not seen.
    """
    tables = hip.tables
    for _, call in zip(range(_MAX_CALLS), _calls(tables, query), strict=False):
        section = next(section for section in x86.code_sections(tables) if section.holds(call))
        at = section.offset + call - section.address
        start = max(section.offset, at - _CODE_BEFORE_CALL)
        before = tables.source.read(start, at - start)
        after = tables.source.read(at, min(_CODE_AFTER_CALL, section.offset + section.size - at))
        for displacement in sorted({0, *_displacements(before)}):
            for field, offset in _FIELDS[query.name].items():
                if displacement + offset < 1 << 31 and _DISPLACEMENT.pack(displacement + offset) in after:
                    return field
    return None


def _calls(tables: ElfTables, query: Query) -> Iterator[int]:
    slots = {
        address
        for section in relocation_sections(tables)
        for address, _, symbol_index, _ in relocation_rows(tables, section)
        if symbol_index == query.symbol_index
    }
    code = x86.code_sections(tables)
    jumps = x86.uses(tables, code, x86.JUMP_THROUGH, slots)
    yield from x86.uses(tables, code, x86.CALL, {at - size for at in jumps for size in _STUB_PREFIX_SIZES})
    yield from x86.uses(tables, code, x86.CALL_THROUGH, slots)


def _displacements(code: bytes) -> Iterator[int]:
    """Where, from some register, the structure may start."""
    for match in _LEA_FROM_REGISTER.finditer(code + bytes(_DISPLACEMENT.size)):
        (mode,), rest = match[1], match[2]
        rest = rest[1:] if mode & _BASE_MASK == _BASE_IN_NEXT_BYTE else rest
        size = _DISPLACEMENT.size if mode & _WIDE_DISPLACEMENT else 1
        yield int.from_bytes(rest[:size], "little", signed=True)
