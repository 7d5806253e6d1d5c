"""Signs that host code asks which GPU it runs on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from fatpack.formats import elf
from fatpack.formats.host import x86
from fatpack.formats.host.hidden import FATBIN_SECTIONS
from fatpack.formats.host.loader_tables import relocation_sections
from fatpack.formats.host.reader import FatbinSection
from fatpack.formats.host.relocations import relocation_rows
from fatpack.formats.host.search import contains, search_windows
from fatpack.formats.host.tables import ElfTables
from fatpack.formats.host.view.source import PROPERTIES
from fatpack.formats.source import Extent

QUERY = b"hipGetDeviceProperties"
_LONGEST_NAME = 64
_GPU_NAMES = (re.compile(rb"gfx[1-9][0-9a-f]{0,3}(?![0-9a-z])"), re.compile(rb"sm_[1-9][0-9]{1,2}[af]?\b"))
GGML_PREFIXES = (b"ggml_backend_cuda_", b"ggml_cuda_")

_CODE_BEFORE_CALL, _CODE_AFTER_CALL = 256, 1024
_MAX_CALLS = 4096
_LEA = re.compile(rb"([\x48\x49\x4c\x4d])\x8d(?=([\x00-\xbf])(.....))", re.DOTALL)
_MOVE_TO_RDI = re.compile(rb"[\x48\x4c]\x89[\xc7\xcf\xd7\xdf\xe7\xef\xf7\xff]")
_REX_R, _REX_B = 4, 1  # Each adds 8 to a register's number.
_RSP, _RBP, _RDI = 4, 5, 7
_DISPLACEMENT_SIZES = (0, 1, 4)  # By the instruction's addressing mode.


@dataclass(frozen=True)
class Query:
    """An imported hipGetDeviceProperties function."""

    name: str
    symbol_index: int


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


def imported_queries(hip: FatbinSection) -> list[Query]:
    tables = hip.tables
    kind = elf.SHT_DYNSYM if tables.of_type(elf.SHT_DYNSYM) else elf.SHT_SYMTAB
    return [
        Query(re.split(r"\W", name[:_LONGEST_NAME], maxsplit=1, flags=re.ASCII)[0], index)
        for index, name, symbol in tables.named_symbols(kind, [QUERY.decode()])
        if symbol.section_index == elf.SHN_UNDEF
    ]


def has_ggml(tables: ElfTables) -> bool:
    """Its log messages name its functions too, so a stripped copy with hidden symbols is still known."""
    return mentions(tables, GGML_PREFIXES)


def has_list_of_targets(tables: ElfTables) -> bool:
    """ggml and rocPRIM build the list into their host code, as numbers."""
    return mentions(tables, (*GGML_PREFIXES, b"target_arch"))


def mentions(tables: ElfTables, words: Sequence[bytes]) -> bool:
    names = [tables.content(section) for section in tables.of_type(elf.SHT_STRTAB)]
    return any(contains(extent, word) for extent in names + _constants(tables) for word in words)


def has_constant(tables: ElfTables, word: bytes) -> bool:
    return any(contains(extent, word) for extent in _constants(tables))


def gpu_names(tables: ElfTables) -> list[str]:
    """The gfx and sm_ names in read-only data, the fat binaries aside."""
    return gpu_names_in(_constants(tables))


def gpu_names_in(data: Iterable[Extent]) -> list[str]:
    windows = (window for extent in data for _, window in search_windows(extent, _LONGEST_NAME))
    return sorted({name.decode() for it in windows for pattern in _GPU_NAMES for name in pattern.findall(it)})


def _constants(tables: ElfTables) -> list[Extent]:
    return [
        tables.content(section)
        for section in tables.loaded_data()
        if not section.flags & (elf.SHF_WRITE | elf.SHF_EXECINSTR)
        and tables.name(section) not in FATBIN_SECTIONS
    ]


def can_follow_calls(hip: FatbinSection, query: Query) -> bool:
    header = hip.tables.header
    return header.machine == elf.EM_X86_64 and header.type != elf.ET_REL and query.name in PROPERTIES


def calls(hip: FatbinSection, query: Query) -> Iterator[Call]:
    tables = hip.tables
    for address in islice(_call_addresses(tables, query), _MAX_CALLS):
        section = next(section for section in x86.code_sections(tables) if section.holds(address))
        at = section.offset + address - section.address
        start = max(section.offset, at - _CODE_BEFORE_CALL)
        before = tables.source.read(start, at - start)
        after = tables.source.read(at, min(_CODE_AFTER_CALL, section.offset + section.size - at))
        fields = {"gcnArch": PROPERTIES[query.name].architecture, "gcnArchName": PROPERTIES[query.name].name}
        yield _examine(before, after, {name: offset for name, offset in fields.items() if offset})


def _examine(before: bytes, after: bytes, fields: dict[str, int]) -> Call:
    """The first argument is set by a `lea`, or copied from a register that any earlier `lea` may have set."""
    addresses = list(_addresses(before))
    last_copy = max((match.start() for match in _MOVE_TO_RDI.finditer(before)), default=-1)
    argument = [each for each in addresses if each.destination == _RDI and each.position > last_copy][-1:]
    starts = [each.displacement for each in argument] or [0, *(each.displacement for each in addresses)]
    read = (
        field
        for field, offset in fields.items()
        if any(start + offset < 1 << 31 and x86.DISTANCE.pack(start + offset) in after for start in starts)
    )
    return Call(next(read, None), any(not each.is_on_stack for each in argument))


def _call_addresses(tables: ElfTables, query: Query) -> Iterator[int]:
    slots = {
        address
        for section in relocation_sections(tables)
        for address, _, symbol_index, _ in relocation_rows(tables, section)
        if symbol_index == query.symbol_index
    }
    code = x86.code_sections(tables)
    jumps = x86.uses(tables, code, x86.JUMP_THROUGH, slots)
    yield from x86.uses(tables, code, x86.CALL, {at - size for at in jumps for size in x86.PLT_PRELUDE_SIZES})
    yield from x86.uses(tables, code, x86.CALL_THROUGH, slots)


def _addresses(code: bytes) -> Iterator[_Address]:
    for match in _LEA.finditer(code + bytes(x86.DISTANCE.size + 1)):
        (rex,), (operands,), rest = match.groups()
        mode, destination, base = operands >> 6, operands >> 3 & 7, operands & 7
        if base == _RSP:  # That number means that the next byte names the base.
            base, rest = rest[0] & 7, rest[1:]
        displacement = int.from_bytes(rest[: _DISPLACEMENT_SIZES[mode]], "little", signed=True)
        is_on_stack = not rex & _REX_B and (base == _RSP or (base == _RBP and displacement < 0))
        yield _Address(match.start(), destination + 8 * bool(rex & _REX_R), displacement, is_on_stack)
