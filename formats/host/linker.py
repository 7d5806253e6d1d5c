"""Link one x86-64 object of fatpack's own into a shared library.

The object must be position-independent, call its imports through the GOT, and keep no address in its data.
A variable that it exports is unique: all libraries that have one of that name use the first, however they
were loaded.
"""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_D_TAG, ENUM_DT_FLAGS_1, ENUM_P_TYPE_BASE, ENUM_RELOC_TYPE_x64

from fatpack.formats import elf, linking
from fatpack.formats.host import frames, x86
from fatpack.formats.host.tables import DYNAMIC_ENTRY
from fatpack.formats.linking import PAGE_SIZE, READ, WORD, Output

_DIRECT = (ENUM_RELOC_TYPE_x64["R_X86_64_PC32"], ENUM_RELOC_TYPE_x64["R_X86_64_PLT32"])
_THROUGH_GOT = (
    ENUM_RELOC_TYPE_x64["R_X86_64_GOTPCREL"],
    41,
    42,
)  # The others are GOTPCRELX and REX_GOTPCRELX.
_FILL_SLOT = ENUM_RELOC_TYPE_x64["R_X86_64_GLOB_DAT"]
_GLOBAL, _UNIQUE = 1 << 4, 10 << 4  # In a symbol's `info`.
_GNU_ABI = 3  # The one that has unique symbols.
_FLAGS = ENUM_DT_FLAGS_1["DF_1_NOW"] | ENUM_DT_FLAGS_1["DF_1_NODELETE"]
_END_OF_RECORDS = bytes(4)
_MORE_SEGMENTS = 3


def link(unlinked: bytes, soname: str, needed: Sequence[str], initialiser: str) -> bytes:
    """The loader calls the function `initialiser`, and never unloads the library."""
    return _Linker(unlinked).run(soname, needed, initialiser)


class _Linker:
    def __init__(self, unlinked: bytes) -> None:
        self._header = elf.Header.of(unlinked)
        self._input: Any = ELFFile(io.BytesIO(unlinked))
        self._out = linking.outputs(
            Output(".eh_frame_hdr", elf.SHT_PROGBITS, READ, 4), Output(".eh_frame", elf.SHT_PROGBITS, READ)
        )
        self._places: dict[int, tuple[Output, int]] = {}  # By input section.
        table: Any = self._input.get_section_by_name(".symtab")
        self._symbols = list(map(elf.Symbol.of, _records(table)))
        self._names = [table.stringtable.get_string(it.name_offset) for it in self._symbols]
        numbers = range(1, len(self._symbols))
        self._global = [number for number in numbers if self._symbols[number].info >= _GLOBAL]
        self._imports = [it for it in self._global if self._symbols[it].section_index == elf.SHN_UNDEF]
        self._unique = [it for it in self._global if self._symbols[it].info == _GLOBAL | elf.STT_OBJECT]
        self._in_got = [*self._imports, *self._unique]

    def run(self, soname: str, needed: Sequence[str], initialiser: str) -> bytes:
        self._gather_sections()
        for _ in range(3):  # To learn which sections there are, then their sizes, and then their addresses.
            self._write_symbols()
            self._relocate()
            self._write_dynamic(soname, needed, initialiser)
            linking.assign_addresses(self._sections(), _MORE_SEGMENTS)
        linked = bytearray(linking.file(self._header, self._sections(), self._more_segments()))
        linked[elf.EI_OSABI] = _GNU_ABI
        return bytes(linked)

    def _gather_sections(self) -> None:
        for index, found in enumerate(self._input.iter_sections()):
            section = elf.Section.of(self._input.structs.Elf_Shdr.build(found.header))
            if section.flags & elf.SHF_ALLOC:
                output = self._out[found.name if found.name == ".eh_frame" else linking.output_name(section)]
                content = section.size if section.type == elf.SHT_NOBITS else found.data()
                self._places[index] = output, output.take(content, section.alignment)
        self._out[".eh_frame"].take(_END_OF_RECORDS, 1)
        self._out[".got"].take(bytes(WORD * len(self._in_got)), WORD)
        self._out[".bss"].take(0, PAGE_SIZE)  # The pages before it become read-only.

    def _sections(self) -> list[Output]:
        return [each for each in self._out.values() if each.size or not each.flags]

    def _value(self, number: int) -> int:
        symbol = self._symbols[number]
        output, offset = self._places[symbol.section_index]
        return output.address + offset + symbol.value

    def _write_symbols(self) -> None:
        local = [n for n, it in enumerate(self._symbols) if it.info == elf.STT_FUNC]
        self._write_table(".dynsym", self._global)
        self._write_table(".symtab", [*local, *self._global])
        self._out[".symtab"].info = len(local) + 1
        self._out[".hash"].data = bytearray(linking.hash_table([self._names[it] for it in self._global]))

    def _write_table(self, name: str, numbers: Sequence[int]) -> None:
        table, sections = self._out[name], self._sections()
        strings = self._out[table.link or ""]
        table.data, strings.data = bytearray(elf.Symbol.LAYOUT.size), bytearray(1)
        for number in numbers:
            symbol = self._symbols[number]
            if number not in self._imports:
                index = sections.index(self._places[symbol.section_index][0]) + 1
                symbol = replace(symbol, section_index=index, value=self._value(number))
            if number in self._unique:
                symbol = replace(symbol, info=_UNIQUE | elf.STT_OBJECT)
            table.data += replace(symbol, name_offset=strings.take(_text(self._names[number]), 1)).pack()

    def _relocate(self) -> None:
        slots = {number: self._out[".got"].address + WORD * n for n, number in enumerate(self._in_got)}
        records, index, rows = self._out[".eh_frame"], self._out[".eh_frame_hdr"], []
        for table in self._input.iter_sections("SHT_RELA"):
            output, start = self._places[table["sh_info"]]
            for each in map(elf.Relocation.of, _records(table)):
                number, place = each.symbol_index, output.address + start + each.address
                assert each.type in (_THROUGH_GOT if number in slots else _DIRECT), self._names[number]
                value = (slots[number] if number in slots else self._value(number)) + each.addend
                x86.DISTANCE.pack_into(output.data, start + each.address, value - place)
                if output is records:  # Each record names one place: the start of its function.
                    rows.append((value, place - frames.COUNT_OFFSET))
        index.data = bytearray(frames.pack_index(index.address, records.address, sorted(rows)))
        fills = (elf.Relocation(at, _FILL_SLOT, self._global.index(n) + 1, 0) for n, at in slots.items())
        self._out[".rela.dyn"].data = bytearray(elf.pack_table(fills))

    def _write_dynamic(self, soname: str, needed: Sequence[str], initialiser: str) -> None:
        names = [*(("DT_NEEDED", name) for name in needed), ("DT_SONAME", soname)]
        entries = [(tag, self._out[".dynstr"].take(_text(name), 1)) for tag, name in names]
        entries += [("DT_INIT", self._value(self._names.index(initialiser))), ("DT_FLAGS_1", _FLAGS)]
        own = b"".join(DYNAMIC_ENTRY.pack(ENUM_D_TAG[tag], value) for tag, value in entries)
        end = DYNAMIC_ENTRY.pack(elf.DT_NULL, 0)
        self._out[".dynamic"].data = bytearray(own + linking.dynamic_entries(self._out) + end)

    def _more_segments(self) -> list[elf.Segment]:
        index, start = self._out[".eh_frame_hdr"], self._out[".dynamic"].address
        fixed = self._out[".bss"].address - start
        stack, relro = ENUM_P_TYPE_BASE["PT_GNU_STACK"], ENUM_P_TYPE_BASE["PT_GNU_RELRO"]
        return [
            linking.segment(frames.PT_GNU_EH_FRAME, [index], index.address, index.alignment),
            elf.Segment(stack, elf.PF_R | elf.PF_W, 0, 0, 0, 0, 0, 0),
            elf.Segment(relro, elf.PF_R, start, start, start, 0, fixed, 1),
        ]


def _records(table: Any) -> list[bytes]:
    data, size = table.data(), table["sh_entsize"]
    return [data[at : at + size] for at in range(0, len(data), size)]


def _text(name: str) -> bytes:
    return name.encode() + b"\0"
