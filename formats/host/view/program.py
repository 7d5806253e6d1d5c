"""The host code of an ELF file, as far as its calls are followed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from fatpack.formats import elf
from fatpack.formats.host import x86
from fatpack.formats.host.device_queries import RDI
from fatpack.formats.host.frames import FrameIndex, read_frame_index
from fatpack.formats.host.loader_tables import relocation_sections
from fatpack.formats.host.relocations import relocation_rows
from fatpack.formats.host.tables import WORD, ElfTables
from fatpack.formats.host.view import call_sites
from fatpack.formats.host.view.imports import Import, callers, no_view
from fatpack.formats.host.view.source import PROPERTIES


def dispatching_calls(tables: ElfTables, imports: Sequence[Import]) -> call_sites.CallSites:
    frames = read_frame_index(tables)
    if frames is None:
        raise no_view(
            "it also compiles at run time, and without unwind tables its functions cannot be told apart"
        )
    pointers = sum(len(found.pointers) for found in imports if found.name in PROPERTIES)
    calls = {found.name: callers(tables, found) for found in imports}
    return call_sites.dispatching_calls(_ElfProgram(tables, frames), calls, pointers)


class _ElfProgram:
    first_argument = RDI

    def __init__(self, tables: ElfTables, frames: FrameIndex) -> None:
        self._tables, self.loaded_at, self.function_at = tables, tables.loaded_at, frames.function_at
        self._plt = [it for it in x86.code_sections(tables) if tables.name(it).startswith(".plt")]

    def is_stub(self, address: int) -> bool:
        return any(section.holds(address) for section in self._plt)

    @cached_property
    def pointers(self) -> dict[int, int]:
        symbols = {index: it.value for index, _, it in self._tables.named_symbols(elf.SHT_DYNSYM)}
        pointers = {}
        for section in relocation_sections(self._tables):
            for address, _, index, addend in relocation_rows(self._tables, section):
                if addend is None and (place := self._tables.loaded_at(address, WORD.size)):
                    (addend,) = WORD.unpack(place.read())
                if target := symbols.get(index, 0) + (addend or 0):
                    pointers[address] = target
        return pointers

    @cached_property
    def names(self) -> dict[int, str]:
        tables = self._tables
        dynamic = {index: name for index, name, _ in tables.named_symbols(elf.SHT_DYNSYM)}
        kinds = (elf.SHT_DYNSYM, elf.SHT_SYMTAB)
        names = {it.value: name for kind in kinds for _, name, it in tables.named_symbols(kind) if it.size}
        rows = (row for section in relocation_sections(tables) for row in relocation_rows(tables, section))
        return names | {address: dynamic.get(index, "") for address, _, index, _ in rows if index}
