"""Signs that host code asks which GPU it runs on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

from fatpack.formats import elf
from fatpack.formats.host import x86
from fatpack.formats.host.hidden import FATBIN_SECTIONS
from fatpack.formats.host.loader_tables import relocation_sections
from fatpack.formats.host.relocations import relocation_rows
from fatpack.formats.host.search import contains, search_windows
from fatpack.formats.host.tables import ElfTables
from fatpack.formats.host.view.source import PROPERTIES
from fatpack.formats.source import Extent

if TYPE_CHECKING:
    from fatpack.formats.pe.headers import Headers

Tables: TypeAlias = "ElfTables | Headers"
QUERY = b"hipGetDeviceProperties"
_LONGEST_NAME = 64
_GPU_NAMES = (re.compile(rb"gfx[1-9][0-9a-f]{0,3}(?![0-9a-z])"), re.compile(rb"sm_[1-9][0-9]{1,2}[af]?\b"))
GGML_PREFIXES = (b"ggml_backend_cuda_", b"ggml_cuda_")

CODE_BEFORE_CALL, CODE_AFTER_CALL = 256, 1024
MAX_CALLS = 4096
_LEA = re.compile(rb"([\x48\x49\x4c\x4d])\x8d(?=([\x00-\xbf])(.....))", re.DOTALL)
# The register with the first argument, on Windows and on Linux, and a copy to it in either encoding.
RCX, RDI = 1, 7
_COPIES = {
    RCX: re.compile(rb"[\x48\x4c]\x89[\xc1\xc9\xd1\xd9\xe1\xe9\xf1\xf9]|[\x48\x49]\x8b[\xc8-\xcf]"),
    RDI: re.compile(rb"[\x48\x4c]\x89[\xc7\xcf\xd7\xdf\xe7\xef\xf7\xff]"),
}
_REX_R, _REX_B = 4, 1  # Each adds 8 to a register's number.
_RSP, _RBP = 4, 5
_DISPLACEMENT_SIZES = (0, 1, 4)  # By the instruction's addressing mode.


@dataclass(frozen=True)
class Query:
    """An imported hipGetDeviceProperties function."""

    name: str
    calls: Iterator[Call] | None  # None if they cannot be followed.


@dataclass(frozen=True)
class Call:
    field_read: str | None  # gcnArch or gcnArchName, if the code that follows uses its offset.
    is_kept: bool  # The properties go to an object or a global, where any code may read them.


@dataclass(frozen=True)
class _Address:
    """What one `lea` computes."""

    position: int
    destination: int
    displacement: int
    is_on_stack: bool


def imported_queries(tables: ElfTables) -> list[Query]:
    kind = elf.SHT_DYNSYM if tables.of_type(elf.SHT_DYNSYM) else elf.SHT_SYMTAB
    symbols = tables.named_symbols(kind, [QUERY.decode()])
    indices = {plain_name(name): index for index, name, it in symbols if it.section_index == elf.SHN_UNDEF}
    is_readable = tables.header.machine == elf.EM_X86_64 and tables.header.type != elf.ET_REL
    return [
        Query(name, _calls(tables, name, index) if is_readable and name in PROPERTIES else None)
        for name, index in indices.items()
    ]


def plain_name(symbol: str) -> str:
    return re.split(r"\W", symbol[:_LONGEST_NAME], maxsplit=1, flags=re.ASCII)[0]


def has_ggml(tables: Tables) -> bool:
    """Its log messages name its functions too, so a stripped copy with hidden symbols is still known."""
    return mentions(tables, GGML_PREFIXES)


def has_list_of_targets(tables: Tables) -> bool:
    """ggml and rocPRIM build the list into their host code, as numbers."""
    return mentions(tables, (*GGML_PREFIXES, b"target_arch"))


def mentions(tables: Tables, words: Sequence[bytes]) -> bool:
    names = list(map(tables.content, tables.of_type(elf.SHT_STRTAB))) if isinstance(tables, ElfTables) else []
    return any(contains(extent, word) for extent in names + _constants(tables) for word in words)


def has_constant(tables: Tables, word: bytes) -> bool:
    return any(contains(extent, word) for extent in _constants(tables))


def gpu_names(tables: Tables) -> list[str]:
    """The gfx and sm_ names in read-only data, the fat binaries aside."""
    data = _constants(tables)
    windows = (window for extent in data for _, window in search_windows(extent, _LONGEST_NAME))
    return sorted({name.decode() for it in windows for pattern in _GPU_NAMES for name in pattern.findall(it)})


def _constants(tables: Tables) -> list[Extent]:
    if not isinstance(tables, ElfTables):  # A DLL's data holds the names of its imports and exports too.
        return list(map(tables.content, tables.data_sections))
    return [
        tables.content(section)
        for section in tables.loaded_data()
        if not section.flags & (elf.SHF_WRITE | elf.SHF_EXECINSTR)
        and tables.name(section) not in FATBIN_SECTIONS
    ]


def _calls(tables: ElfTables, name: str, symbol_index: int) -> Iterator[Call]:
    for address in islice(_call_addresses(tables, symbol_index), MAX_CALLS):
        section = next(section for section in x86.code_sections(tables) if section.holds(address))
        at = section.offset + address - section.address
        start = max(section.offset, at - CODE_BEFORE_CALL)
        before = tables.source.read(start, at - start)
        after = tables.source.read(at, min(CODE_AFTER_CALL, section.offset + section.size - at))
        yield examine(before, after, name, RDI)


def examine(before: bytes, after: bytes, query: str, register: int, is_rbp_in_frame: bool = False) -> Call:
    """The first argument is set by a `lea`, or copied from a register that any earlier `lea` may have set."""
    offsets = {"gcnArch": PROPERTIES[query].architecture, "gcnArchName": PROPERTIES[query].name}
    fields = {name: offset for name, offset in offsets.items() if offset}
    addresses = list(_addresses(before, is_rbp_in_frame))
    last_copy = max((match.start() for match in _COPIES[register].finditer(before)), default=-1)
    argument = [it for it in addresses if it.destination == register and it.position > last_copy][-1:]
    starts = [each.displacement for each in argument] or [0, *(each.displacement for each in addresses)]
    read = (
        field
        for field, offset in fields.items()
        if any(start + offset < 1 << 31 and x86.DISTANCE.pack(start + offset) in after for start in starts)
    )
    return Call(next(read, None), any(not each.is_on_stack for each in argument))


def _call_addresses(tables: ElfTables, symbol_index: int) -> Iterator[int]:
    slots = {
        address
        for section in relocation_sections(tables)
        for address, _, index, _ in relocation_rows(tables, section)
        if index == symbol_index
    }
    code = x86.code_sections(tables)
    jumps = x86.uses(tables, code, x86.JUMP_THROUGH, slots)
    yield from x86.uses(tables, code, x86.CALL, {at - size for at in jumps for size in x86.PLT_PRELUDE_SIZES})
    yield from x86.uses(tables, code, x86.CALL_THROUGH, slots)


def _addresses(code: bytes, is_rbp_in_frame: bool) -> Iterator[_Address]:
    for match in _LEA.finditer(code + bytes(x86.DISTANCE.size + 1)):
        (rex,), (operands,), rest = match.groups()
        mode, destination, base = operands >> 6, operands >> 3 & 7, operands & 7
        if base == _RSP:  # That number means that the next byte names the base.
            base, rest = rest[0] & 7, rest[1:]
        displacement = int.from_bytes(rest[: _DISPLACEMENT_SIZES[mode]], "little", signed=True)
        is_in_frame = base == _RBP and mode > 0 and (is_rbp_in_frame or displacement < 0)
        is_on_stack = not rex & _REX_B and (base == _RSP or is_in_frame)
        yield _Address(match.start(), destination + 8 * bool(rex & _REX_R), displacement, is_on_stack)
