"""Link one amdgcn object into a code object. Nothing may be undefined, and debug sections are left out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from elftools.elf.constants import SHN_INDICES
from elftools.elf.enums import ENUM_ST_INFO_BIND

from fatpack.core.errors import RefusedError
from fatpack.formats import elf, linking
from fatpack.formats.device.code_object import CodeObject
from fatpack.formats.host.tables import DYNAMIC_ENTRY
from fatpack.formats.linking import WORD, Output

_STB_LOCAL, _STB_WEAK = ENUM_ST_INFO_BIND["STB_LOCAL"], ENUM_ST_INFO_BIND["STB_WEAK"]
_HIDDEN_VISIBILITIES, _VISIBILITY_MASK = (1, 2), 3
_DYNAMIC_ENTRIES = 9


@dataclass(frozen=True)
class _Kind:
    """Of a relocation: which bits of what it stores."""

    size: int
    shift: int = 0
    is_relative: bool = False
    through_got: bool = False


_KINDS = {
    1: _Kind(4),  # R_AMDGPU_ABS32_LO
    2: _Kind(4, 32),  # R_AMDGPU_ABS32_HI
    elf.R_AMDGPU_ABS64: _Kind(8),
    4: _Kind(4, is_relative=True),  # R_AMDGPU_REL32
    5: _Kind(8, is_relative=True),  # R_AMDGPU_REL64
    6: _Kind(4),  # R_AMDGPU_ABS32
    7: _Kind(4, is_relative=True, through_got=True),  # R_AMDGPU_GOTPCREL
    8: _Kind(4, is_relative=True, through_got=True),  # R_AMDGPU_GOTPCREL32_LO
    9: _Kind(4, 32, is_relative=True, through_got=True),  # R_AMDGPU_GOTPCREL32_HI
    10: _Kind(4, is_relative=True),  # R_AMDGPU_REL32_LO
    11: _Kind(4, 32, is_relative=True),  # R_AMDGPU_REL32_HI
}


def link(unlinked: CodeObject) -> bytes:
    return _Linker(unlinked).run()


class _Linker:
    def __init__(self, unlinked: CodeObject) -> None:
        self._input = unlinked
        self._out = linking.outputs()
        self._places: dict[int, tuple[Output, int]] = {}  # By input section.
        (table,) = unlinked.sections_of_type(elf.SHT_SYMTAB)
        names = unlinked.content(unlinked.sections[table.link]).read()
        self._symbols = tuple(unlinked.symbol_table(table))
        self._names = [elf.string_at(names, symbol.name_offset) or "" for symbol in self._symbols]

    def run(self) -> bytes:
        self._gather_sections()
        relocations = [
            (table.info, relocation)
            for table in self._input.sections_of_type(elf.SHT_RELA)
            if table.info in self._places
            for relocation in self._input.relocation_table(table)
        ]
        self._check(relocation for _, relocation in relocations)
        slots = list(dict.fromkeys(it.symbol_index for _, it in relocations if _KINDS[it.type].through_got))
        pointers = [*slots, *(it.symbol_index for _, it in relocations if it.type == elf.R_AMDGPU_ABS64)]
        kept = [
            n
            for n, it in enumerate(self._symbols)
            if self._names[n] and self._moves(n) and it.type != elf.STT_SECTION
        ]
        exported = [number for number in kept if not self._is_local(number)]

        # The tables are made twice: first for their sizes, and again once there are addresses.
        self._out[".got"].data = bytearray(WORD * len(slots))
        self._out[".rela.dyn"].data = bytearray(elf.Relocation.LAYOUT.size * sum(map(self._moves, pointers)))
        self._out[".dynamic"].data = bytearray(DYNAMIC_ENTRY.size * _DYNAMIC_ENTRIES)
        self._write_symbols(kept, exported)
        linking.assign_addresses(self._sections())
        self._write_symbols(kept, exported)
        self._relocate(relocations, slots)
        entries = linking.dynamic_entries(self._out)
        self._out[".dynamic"].data[: len(entries)] = entries
        return linking.file(self._input.header, self._sections())

    def _gather_sections(self) -> None:
        for index, section in enumerate(self._input.sections):
            if not section.flags & elf.SHF_ALLOC:
                continue
            if section.type not in (elf.SHT_PROGBITS, elf.SHT_NOTE, elf.SHT_NOBITS):
                name = self._input.section_name(section)
                raise RefusedError(f"it has a section {name}, which fatpack does not link", "link")
            output = self._out[linking.output_name(section)]
            content = section.size if section.type == elf.SHT_NOBITS else self._input.content(section).read()
            self._places[index] = output, output.take(content, max(section.alignment, 1))

    def _check(self, relocations: Iterable[elf.Relocation]) -> None:
        for relocation in relocations:
            number, kind = relocation.symbol_index, _KINDS.get(relocation.type)
            symbol, name = self._symbols[number], self._names[number]
            is_weak = symbol.section_index == elf.SHN_UNDEF and symbol.info >> 4 == _STB_WEAK
            if not (self._moves(number) or is_weak or symbol.section_index == SHN_INDICES.SHN_ABS):
                raise RefusedError(f"it uses {name}, which it does not define", "undefined-symbol")
            is_sound = kind and (
                kind.through_got
                or relocation.type == elf.R_AMDGPU_ABS64
                or kind.is_relative == self._moves(number)
            )
            if not is_sound:
                raise RefusedError(f"it has a relocation of type {relocation.type} against {name}", "link")

    def _moves(self, number: int) -> bool:
        """Whether the symbol's value depends on where the image is loaded."""
        return self._symbols[number].section_index in self._places

    def _is_local(self, number: int) -> bool:
        symbol = self._symbols[number]
        return symbol.info >> 4 == _STB_LOCAL or symbol.other & _VISIBILITY_MASK in _HIDDEN_VISIBILITIES

    def _value(self, number: int) -> int:
        symbol = self._symbols[number]
        output, offset = self._places.get(symbol.section_index, (None, 0))
        return (output.address if output else 0) + offset + symbol.value

    def _sections(self) -> list[Output]:
        used = {output for output, _ in self._places.values()}
        return [each for each in self._out.values() if each.size or each in used or not each.flags]

    def _write_symbols(self, kept: Sequence[int], exported: Sequence[int]) -> None:
        local = [number for number in kept if self._is_local(number)]
        self._write_table(".dynsym", exported)
        self._write_table(".symtab", [*local, *exported])
        self._out[".symtab"].info = len(local) + 1
        self._out[".hash"].data = bytearray(linking.hash_table([self._names[number] for number in exported]))

    def _write_table(self, name: str, numbers: Sequence[int]) -> None:
        table, sections = self._out[name], self._sections()
        strings = self._out[table.link or ""]
        table.data, strings.data = bytearray(elf.Symbol.LAYOUT.size), bytearray(1)
        for number in numbers:
            old = self._symbols[number]
            info = old.type if self._is_local(number) else old.info
            index = sections.index(self._places[old.section_index][0]) + 1
            name_offset = strings.take(self._names[number].encode() + b"\0", 1)
            table.data += elf.Symbol(
                name_offset, info, old.other, index, self._value(number), old.size
            ).pack()

    def _relocate(self, relocations: Sequence[tuple[int, elf.Relocation]], slots: Sequence[int]) -> None:
        got, for_loader = self._out[".got"], []
        slot_of = {number: WORD * slot for slot, number in enumerate(slots)}
        work = [
            (got, offset, elf.Relocation(0, elf.R_AMDGPU_ABS64, number, 0))
            for number, offset in slot_of.items()
        ]
        work += (
            (self._places[index][0], self._places[index][1] + it.address, it) for index, it in relocations
        )
        for output, offset, relocation in work:
            kind, number, place = _KINDS[relocation.type], relocation.symbol_index, output.address + offset
            value = (
                got.address + slot_of[number] if kind.through_got else self._value(number)
            ) + relocation.addend
            if relocation.type == elf.R_AMDGPU_ABS64 and self._moves(number):
                for_loader.append(elf.Relocation(place, elf.R_AMDGPU_RELATIVE64, 0, value))
            else:
                bits = (value - place * kind.is_relative >> kind.shift) % (1 << 8 * kind.size)
                output.data[offset : offset + kind.size] = bits.to_bytes(kind.size, "little")
        self._out[".rela.dyn"].data = bytearray(
            elf.pack_table(sorted(for_loader, key=lambda each: each.address))
        )
