"""Make a HIP file of a CUDA one: its wrappers point at bundles, and its sections take HIP's names.

The host code still passes each wrapper to what it takes for CUDA's runtime.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from fatpack.formats import elf
from fatpack.formats.fatbin.bundle import ALIGNMENT
from fatpack.formats.host.hidden import CUDA_RELOCATABLE_SECTION, CUDA_SECTION, FATBIN_SECTION
from fatpack.formats.host.layout import plan_rewrite
from fatpack.formats.host.linkage import patched
from fatpack.formats.host.loader_tables import relocation_sections
from fatpack.formats.host.machines import MACHINES
from fatpack.formats.host.placement import refusal
from fatpack.formats.host.reader import HostElf, read_host
from fatpack.formats.host.relocations import RELR_BITMAP_WORDS, relocation_rows
from fatpack.formats.host.tables import WORD, ElfTables
from fatpack.formats.host.wrappers import CUDA_WRAPPER_SECTION, WRAPPER_SECTION, WRAPPER_SIGNATURE, Wrapper
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Piece

_NEW_NAMES = {
    CUDA_WRAPPER_SECTION: WRAPPER_SECTION,
    CUDA_SECTION: FATBIN_SECTION,
    CUDA_RELOCATABLE_SECTION: ".fatpack.emptied",
}
_LAST_WORD = 2 * WORD.size  # Of a wrapper. HIP does not read it.


def rewrapped(host: HostElf, bundles: Patchwork, places: Mapping[int, tuple[int, int]]) -> Patchwork:
    """`places` has, by the address of a wrapper's pointer, its offset in `bundles` and its last word.

    Any other wrapper gets the first bundle.
    """
    content = None
    if relocatable := host.sections.get(CUDA_RELOCATABLE_SECTION):
        moved = dict.fromkeys(relocatable.bundle_offsets, 0)
        content = _with_section(host, CUDA_RELOCATABLE_SECTION, Patchwork((), WORD.size), moved, content)
        host = read_host(content.as_source(host.source.name))

    # The section may stay where it is, and CUDA's is less aligned than bundles are.
    code, size = host.sections[CUDA_SECTION], bundles.size + ALIGNMENT
    first = dict.fromkeys(code.bundle_offsets, 0)
    padding = -plan_rewrite(host, size, first, CUDA_SECTION).fatbin_offset % ALIGNMENT
    section = Patchwork(tuple(bundles.at(padding)), size)
    content = _with_section(host, CUDA_SECTION, section, dict.fromkeys(first, padding), content)

    host = read_host(content.as_source(host.source.name))
    code = host.sections[CUDA_SECTION]
    wrappers = [wrapper for each in host.sections.values() for wrapper in each.wrappers]
    patches = [*_unrelocated(code.tables, wrappers), *_renamed_sections(code.tables)]
    for wrapper in wrappers:
        offset, word = places.get(wrapper.pointer_address, (0, 0))
        patches += _as_hip(wrapper, code.section.address + padding + offset, word)
    return patched(code.tables, patches).resolved(host.source, content)


def _with_section(
    host: HostElf, name: str, section: Patchwork, moved: Mapping[int, int], content: Patchwork | None
) -> Patchwork:
    """`content` is what the host is made of, unless that is the input."""
    layout = plan_rewrite(host, section.size, moved, name)
    new = layout.around(section, layout.fatbin_offset)
    return new.resolved(host.source, content) if content else new


def _as_hip(wrapper: Wrapper, target: int, last_word: int) -> Iterator[Piece]:
    yield Piece(wrapper.offset, WRAPPER_SIGNATURE)
    addend = target - (wrapper.symbol.value if wrapper.symbol else 0)
    yield from (Piece(offset, WORD.pack(addend % (1 << 64))) for offset in wrapper.stored_at)
    yield Piece(wrapper.offset + _LAST_WORD, WORD.pack(last_word))


def _renamed_sections(tables: ElfTables) -> Iterator[Piece]:
    """The table of names grows, and so starts anew at the end of the file."""
    names, end = tables.names, tables.source.size
    for old, new in _NEW_NAMES.items():
        for index in tables.indices_named(old):
            section = replace(tables.sections[index], name_offset=len(names))
            yield Piece(tables.section_header_offset(index), section.pack())
        names += new.encode() + b"\0"
    index = tables.header.names_index(tables.sections[0])
    yield Piece(end, names)
    yield Piece(
        tables.section_header_offset(index),
        replace(tables.sections[index], offset=end, size=len(names)).pack(),
    )


def _unrelocated(tables: ElfTables, wrappers: Collection[Wrapper]) -> Iterator[Piece]:
    """A device link leaves a pointer in its wrapper's last word, which the loader must now leave alone."""
    pointers = {wrapper.pointer_address for wrapper in wrappers}
    words = {address + WORD.size for address in pointers}
    for section in relocation_sections(tables):
        if section.type == elf.SHT_RELR:
            yield from _without_bits(tables, section, words)
        elif rows := [n for n, row in enumerate(relocation_rows(tables, section)) if row[0] in words]:
            harmless = _repeatable(tables, section, pointers | words)
            yield from (Piece(section.offset + n * len(harmless), harmless) for n in rows)


def _repeatable(tables: ElfTables, section: elf.Section, avoided: Collection[int]) -> bytes:
    """A relocation that may be done twice. It cannot be a null one where DT_RELACOUNT promises others."""
    relative = MACHINES[tables.header.machine].relative_relocation
    for address, kind, symbol, addend in relocation_rows(tables, section):
        if kind == relative and addend is not None and address not in avoided:
            return elf.Relocation(address, kind, symbol, addend).pack()
    raise refusal(tables.source, "the relocation of a wrapper's last word cannot be taken out")


def _without_bits(tables: ElfTables, section: elf.Section, words: Collection[int]) -> Iterator[Piece]:
    following = 0
    for row, (entry,) in enumerate(tables.rows(section, WORD)):
        if entry & 1:
            numbers = ((address - following) // WORD.size for address in words)
            if bits := sum(2 << n for n in numbers if 0 <= n < RELR_BITMAP_WORDS):
                yield Piece(section.offset + row * WORD.size, WORD.pack(entry & ~bits))
            following += RELR_BITMAP_WORDS * WORD.size
        elif entry in words:
            raise refusal(tables.source, "the relocation of a wrapper's last word cannot be taken out")
        else:
            following = entry + WORD.size
