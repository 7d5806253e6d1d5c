"""Give a library a host view, change whom it shows, or take it out again."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from elftools.elf.enums import ENUM_RELOC_TYPE_x64 as X86_64

from fatpack.core.errors import RefusedError
from fatpack.formats import elf
from fatpack.formats.host import frames
from fatpack.formats.host.device_queries import Tables
from fatpack.formats.host.layout import plan_extension
from fatpack.formats.host.loader_tables import entries_for
from fatpack.formats.host.reader import FatbinSection, HostElf
from fatpack.formats.host.tables import WORD, ElfTables, read_tables
from fatpack.formats.host.view import call_sites, code, patches, program, table
from fatpack.formats.host.view.imports import Import, Use, find_imports, no_view
from fatpack.formats.host.view.patches import Anchor, Patch
from fatpack.formats.host.view.source import PROPERTIES
from fatpack.formats.patchwork import Patchwork, part
from fatpack.formats.pe import headers as pe
from fatpack.formats.pe import layout as pe_layout
from fatpack.formats.pe import view as pe_view
from fatpack.formats.pe import view_imports
from fatpack.formats.pe.program import PeProgram
from fatpack.formats.pe.reader import PeFile
from fatpack.formats.source import Extent, Piece, sha256

# Their templates cache the GPU's name, and every library that uses them exports a copy.
_SHARED_TEMPLATES = re.compile(r"_Z(?!T[ISV]).*(rocprim|hipcub|6thrust)")
_STB_WEAK, _STB_GNU_UNIQUE, _STV_HIDDEN = 2, 10, 2
_SYMBOL_INFO, _SYMBOL_VALUE = 4, 8  # Offsets in a symbol.
_WRAPPER_SPARE_WORD = WORD.size  # From its pointer. HIP reads it only in a kpack wrapper.
_COUNT = struct.Struct("<I")
_Import = TypeVar("_Import", Import, view_imports.Import)
ONLY_LINKED = "only linked libraries and programs for x86-64 can have one"


@dataclass(frozen=True)
class Installed:
    """A library with a view whose table is empty."""

    content: Patchwork
    patches: tuple[Patch, ...]
    sites: call_sites.CallSites | None  # None if the whole library has the view.
    hidden_symbols: int


def install(host: HostElf | PeFile) -> Installed:
    """Raises `RefusedError` with the reason why it can have none."""
    return _install_in_elf(host) if isinstance(host, HostElf) else _install_in_pe(host)


def _install_in_elf(host: HostElf) -> Installed:
    tables = host.tables
    if tables is None or host.is_object or tables.header.machine != elf.EM_X86_64:
        raise no_view(ONLY_LINKED)
    if section_of(tables) or not 0 < tables.header.section_count < elf.SHN_LORESERVE - 1:
        raise no_view(f"it has a {table.SECTION} section that no manifest describes, or too many sections")
    imports = find_imports(tables)
    sites = program.dispatching_calls(tables, imports) if call_sites.uses_a_compiler(tables) else None
    return _installed(tables, imports, sites, partial(_with_code, host.anchor), list(_hidden_symbols(tables)))


def _install_in_pe(file: PeFile) -> Installed:
    """No symbol needs hiding: Windows never lets another DLL's copy of a template stand for this one's."""
    if file.headers.file.machine != pe.AMD64:
        raise no_view(ONLY_LINKED)
    if section_of(file.headers):
        raise no_view("it has a .fatpack section that no manifest describes")
    host = PeProgram(file)
    imports = view_imports.find_imports(host)
    sites = pe_view.dispatching_calls(host, imports) if call_sites.uses_a_compiler(file.headers) else None
    return _installed(file.headers, imports, sites, partial(pe_view.with_code, host), ())


def _installed(
    tables: Tables,
    imports: Sequence[_Import],
    sites: call_sites.CallSites | None,
    with_code: Callable[[list[_Import], Mapping[str, Sequence[Use]] | None], tuple[Patchwork, list[Patch]]],
    hidden: Sequence[Patch],
) -> Installed:
    imports = [it for it in imports if sites is None or it.name in sites.viewed]
    if not any(it.name in PROPERTIES for it in imports):
        raise no_view("it does not get the GPU's properties from a shared HIP runtime")
    redirections: list[Patch]
    try:
        content, redirections = with_code(imports, sites.viewed if sites else None)
    except RefusedError as error:
        raise no_view(error.message.rpartition("cannot be rewritten: ")[2]) from None
    except struct.error:
        raise no_view("it spans more than 2 GiB, so its calls could not reach the view") from None
    extended, made = reread(content, tables), (*redirections, *hidden)
    result = patches.patched(extended, made).resolved(extended.source, content)
    return Installed(result, made, sites, len(hidden))


def reread(content: Patchwork, old: Tables) -> Tables:
    """The tables of `content`, which was made from the file with the `old` ones."""
    if isinstance(old, ElfTables):
        return read_tables(content.as_source(old.source.name))
    return pe_layout.reread(content, old)


def section_of(tables: Tables) -> Extent | None:
    return next((it for it in tables.contents_named(table.SECTION) if it.size > table.SIZE), None)


def code_digest(section: Extent) -> str:
    return sha256(part(section, table.SIZE, section.size - table.SIZE).chunks())


def is_intact(tables: Tables, rows: bytes, digest: str, made: Sequence[Patch]) -> bool:
    section = section_of(tables)
    if section is None or part(section, 0, table.SIZE).read() != rows:
        return False
    return code_digest(section) == digest and all(patches.is_applied(tables, patch) for patch in made)


def showing(tables: Tables, rows: bytes) -> Patchwork:
    section = section_of(tables)
    assert section
    return patches.patched(tables, (), [Piece(section.offset, rows)])


def removed(tables: Tables, made: Sequence[Patch]) -> Patchwork:
    if isinstance(tables, ElfTables):
        return patches.patched(tables, map(patches.reverse, made), _blanked(tables))
    content = patches.patched(tables, map(patches.reverse, made))
    unpatched = pe_layout.reread(content, tables)
    return pe_view.without_code(unpatched).resolved(unpatched.source, content)


def _blanked(tables: ElfTables) -> list[Piece]:
    """Its segment stays, for the tables that moved into it, but is code no longer."""
    pieces = []
    for index in tables.indices_named(table.SECTION):
        section = tables.sections[index]
        blank = replace(section, name_offset=0, flags=elf.SHF_ALLOC)
        pieces += [
            Piece(section.offset, bytes(section.size)),
            Piece(tables.section_header_offset(index), blank.pack()),
        ]
        for number, load in enumerate(tables.segments):
            holds = [
                it for it in tables.sections if load.address <= it.address < load.address + load.memory_size
            ]
            if load.type == elf.PT_LOAD and [it for it in holds if it.flags & elf.SHF_EXECINSTR] == [section]:
                offset = tables.header.segments_offset + number * elf.Segment.LAYOUT.size
                pieces.append(Piece(offset, replace(load, flags=elf.PF_R).pack()))
    return pieces


def _with_code(
    hip: FatbinSection, imports: Sequence[Import], viewed: Mapping[str, Sequence[Use]] | None
) -> tuple[Patchwork, list[Patch]]:
    """The file with the view's code in it, unused, and the patches that put it to use."""
    tables, index = hip.tables, frames.read_frame_index(hip.tables)
    slots, extra = _slots(hip, imports)
    draft = code.link({name: replace(slot, address=0) for name, slot in slots.items()}, 0)
    growth = {}
    if index:
        growth[_section_at(tables, index.address)] = len(draft.frames) * frames.ROW.size
    if extra:
        relocations = _section_at(tables, tables.dynamic_value(elf.DT_RELA))
        if not entries_for(tables, tables.sections[relocations]):
            raise no_view("it needs one more relocation, and its table of them cannot move")
        growth[relocations] = elf.Relocation.LAYOUT.size
    layout, sections = plan_extension(hip, growth, table.SECTION, len(draft.content), code.ALIGNMENT)

    linked = code.link(slots, sections[-1].address)
    pieces = [*layout.pieces, Piece(sections[-1].offset, linked.content)]
    made = [patch for found in imports for patch in _redirections(found, linked.entries[found.name], viewed)]
    if index:
        moved = sections[_section_at(tables, index.address)]
        pieces.append(Piece(moved.offset, index.moved(moved.address, linked.frames)))
        counts = len(index.rows), len(index.rows) + len(linked.frames)
        made.append(Patch(Anchor.FRAME_INDEX, frames.COUNT_OFFSET, *map(_COUNT.pack, counts)))
    if extra:
        made.append(
            Patch(
                Anchor.RELOCATIONS, tables.sections[relocations].size, bytes(len(extra.pack())), extra.pack()
            )
        )
    return Patchwork.stack(pieces, layout.size), made


def _slots(
    hip: FatbinSection, imports: Sequence[Import]
) -> tuple[dict[str, code.Slot], elf.Relocation | None]:
    """A function that is only ever stored in data has no slot. A wrapper has a word to spare for one."""
    lacking = [found for found in imports if found.slot is None]
    if len(lacking) > 1:
        raise no_view(f"it keeps {lacking[0].name} and {lacking[1].name} only as pointers in its data")
    spare = hip.wrappers[0].pointer_address + _WRAPPER_SPARE_WORD if hip.wrappers else -1
    if lacking and not any(it.flags & elf.SHF_WRITE and it.holds(spare) for it in hip.tables.sections):
        raise no_view(f"it keeps {lacking[0].name} only as a pointer, and has no writable wrapper")
    slots = {found.name: found.slot or code.Slot(spare) for found in imports}
    return slots, elf.Relocation(spare, X86_64["R_X86_64_64"], lacking[0].index, 0) if lacking else None


def _section_at(tables: ElfTables, address: int | None) -> int:
    for index, section in enumerate(tables.sections):
        if section.address == address and section.holds(section.address):
            return index
    raise no_view("one of its loader's tables has no section header")


def _redirections(found: Import, entry: int, viewed: Mapping[str, Sequence[Use]] | None) -> Iterator[Patch]:
    yield from (use.redirected(entry) for use in (found.uses if viewed is None else viewed[found.name]))
    if viewed is not None:
        return
    for offset, old in found.pointers:
        yield Patch(
            Anchor.RELOCATIONS,
            offset,
            old.pack(),
            elf.Relocation(old.address, X86_64["R_X86_64_RELATIVE"], 0, entry).pack(),
        )
    if found.symbol.value:  # A fixed-address program offers its PLT entry to every library as the function.
        offset = found.index * elf.Symbol.LAYOUT.size + _SYMBOL_VALUE
        yield Patch(Anchor.SYMBOLS, offset, WORD.pack(found.symbol.value), bytes(WORD.size))


def _hidden_symbols(tables: ElfTables) -> Iterator[Patch]:
    """The loader binds a hidden symbol within its file, so no other library defeats or inherits the view."""
    for index, name, symbol in tables.named_symbols(elf.SHT_DYNSYM, ("_Z",)):
        is_shared = symbol.section_index and symbol.info >> 4 in (_STB_WEAK, _STB_GNU_UNIQUE)
        if is_shared and _SHARED_TEMPLATES.match(name):
            old, new = bytes([symbol.info, symbol.other]), bytes([_STB_WEAK << 4 | symbol.type, _STV_HIDDEN])
            yield Patch(Anchor.SYMBOLS, index * elf.Symbol.LAYOUT.size + _SYMBOL_INFO, old, new)
