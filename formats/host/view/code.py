"""The view's section: its table, a jump to each of HIP's functions, its own code and its unwind records."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from fatpack.formats import elf
from fatpack.formats.host import x86
from fatpack.formats.host.tables import ElfTables, read_tables
from fatpack.formats.host.view import source, table
from fatpack.formats.source import Source, align_up

ALIGNMENT = 16
_THUNK_SIZE = 16
_RECORD = struct.Struct("<IIi")  # Of .eh_frame: length, distance to the CIE (0 in one), start of the code.
_END_OF_RECORDS = bytes(4)


@dataclass(frozen=True)
class Slot:
    """A word that the loader fills with the address of one of HIP's functions."""

    address: int
    prelude: bytes = b""  # What the PLT does before it jumps through it.


@dataclass(frozen=True)
class Code:
    content: bytes
    entries: Mapping[str, int]  # The address that stands for each function.
    frames: tuple[tuple[int, int], ...]  # Of each function, and of its unwind record.


def link(slots: Mapping[str, Slot], address: int) -> Code:
    """With an empty table. Its size does not depend on the addresses."""
    tables = _compile(tuple(slots))
    image, names = bytearray(table.SIZE), {"table": address}
    for name, slot in slots.items():
        names[f"real.{name}"] = start = address + len(image)
        jump = x86.relative(b"\xff\x25", start + len(slot.prelude), slot.address)
        image += (slot.prelude + jump).ljust(_THUNK_SIZE, b"\xcc")
    starts = {}
    for index in (*tables.indices_named(".text"), *tables.indices_named(".eh_frame")):
        starts[index] = align_up(len(image), ALIGNMENT)
        image = image.ljust(starts[index], b"\xcc") + tables.content(tables.sections[index]).read()

    (symbols,) = tables.of_type(elf.SHT_SYMTAB)
    strings, values = tables.content(tables.sections[symbols.link]).read(), []
    for symbol in (elf.Symbol(*row) for row in tables.rows(symbols, elf.Symbol.LAYOUT)):
        name = elf.string_at(strings, symbol.name_offset) or ""
        if symbol.section_index in starts:
            names[name] = address + starts[symbol.section_index] + symbol.value
        values.append(names.get(name, 0))
    for section in tables.of_type(elf.SHT_RELA):  # In position-independent code, each is a 32-bit distance.
        for offset, _, number, addend in tables.rows(section, elf.Relocation.LAYOUT):
            at = starts[section.info] + offset
            x86.DISTANCE.pack_into(image, at, values[number] + addend - address - at)
    frames = _frames(image, max(starts.values()), address)
    return Code(bytes(image) + _END_OF_RECORDS, {name: names[f"view.{name}"] for name in slots}, frames)


def _frames(image: bytearray, at: int, address: int) -> tuple[tuple[int, int], ...]:
    frames = []
    while at < len(image):
        length, parent, distance = _RECORD.unpack_from(image, at)
        frames += (
            [(address + at + _RECORD.size - x86.DISTANCE.size + distance, address + at)] if parent else []
        )
        at += 4 + length
    return tuple(sorted(frames))


@cache
def _compile(functions: tuple[str, ...]) -> ElfTables:
    """The IR is fatpack's own, so LLVM may run in this process."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("x86_64-unknown-linux-gnu")
    machine = target.create_target_machine("x86-64", reloc="pic", codemodel="small")
    module = llvm.parse_assembly(source.module(functions))
    module.verify()
    return read_tables(Source.of_bytes("the host view", machine.emit_object(module)))
