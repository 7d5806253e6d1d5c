"""The view's section: its table, a jump to each of HIP's functions, its own code and its unwind records."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from fatpack.formats.host import x86
from fatpack.formats.host.view import source, table
from fatpack.formats.pe import unwinding
from fatpack.formats.source import align_up

ALIGNMENT = source.ENTRY_ALIGNMENT
_THUNK_SIZE = 16
_END_OF_RECORDS = bytes(4)
_Frame = TypeVar("_Frame")


@dataclass(frozen=True)
class Slot:
    """A word that the loader fills with the address of one of HIP's functions."""

    address: int
    prelude: bytes = b""  # What the PLT does before it jumps through it.


@dataclass(frozen=True)
class Code(Generic[_Frame]):
    content: bytes
    entries: Mapping[str, int]  # The address that stands for each function.
    # Of each function, and of its unwind record. For Windows, the function's end stands between them.
    frames: tuple[_Frame, ...]


def link(slots: Mapping[str, Slot], address: int) -> Code[tuple[int, int]]:
    """With an empty table. Its size does not depend on the addresses."""
    from elftools.elf.elffile import ELFFile

    compiled: Any = ELFFile(io.BytesIO(_compile(tuple(slots), "x86_64-unknown-linux-gnu")))
    image, names = _start(slots, address)
    starts = {}
    for name in (".text", ".eh_frame"):
        starts[index := compiled.get_section_index(name)] = align_up(len(image), ALIGNMENT)
        image = image.ljust(starts[index], b"\xcc") + compiled.get_section(index).data()

    values = []
    for symbol in compiled.get_section_by_name(".symtab").iter_symbols():
        if symbol["st_shndx"] in starts:
            names[symbol.name] = address + starts[symbol["st_shndx"]] + symbol["st_value"]
        values.append(names.get(symbol.name, 0))
    for section in compiled.iter_sections("SHT_RELA"):  # In position-independent code, each is a distance.
        for each in section.iter_relocations():
            at = starts[section["sh_info"]] + each["r_offset"]
            x86.DISTANCE.pack_into(image, at, values[each["r_info_sym"]] + each["r_addend"] - address - at)
    frames = _frames(image[starts[index] :], address + starts[index])
    return Code(bytes(image) + _END_OF_RECORDS, {name: names[f"view.{name}"] for name in slots}, frames)


def link_for_windows(slots: Mapping[str, Slot], address: int) -> Code[tuple[int, int, int]]:
    """The same, with Windows' way to pass arguments and to unwind. No address has the image's base."""
    import lief

    compiled: Any = lief.COFF.parse(_compile(tuple(slots), "x86_64-pc-windows-msvc"))
    image, names = _start(slots, address)
    starts = {}
    for section in (it for it in compiled.sections if it.sizeof_raw_data):  # The last has the rows of frames.
        starts[section.name] = align_up(len(image), ALIGNMENT)
        image = image.ljust(starts[section.name], b"\xcc") + section.content
    for symbol in (it for it in compiled.symbols if it.section and it.section.name in starts):
        names[symbol.name] = address + starts[symbol.section.name] + symbol.value
    for section in compiled.sections:
        for each in section.relocations:
            at = starts[section.name] + each.address
            value = names[each.symbol.name] + x86.DISTANCE.unpack_from(image, at)[0]
            is_distance = each.type == lief.COFF.Relocation.TYPE.AMD64_REL32
            x86.DISTANCE.pack_into(image, at, value - is_distance * (address + at + x86.DISTANCE.size))
    frames = tuple(unwinding.ROW.iter_unpack(image[starts[".pdata"] :]))
    return Code(bytes(image[: starts[".pdata"]]), {name: names[f"view.{name}"] for name in slots}, frames)


def _start(slots: Mapping[str, Slot], address: int) -> tuple[bytearray, dict[str, int]]:
    """The table and the jumps, and the addresses by which the code knows them."""
    image, names = bytearray(table.SIZE), {"table": address}
    for name, slot in slots.items():
        names[f"real.{name}"] = start = address + len(image)
        jump = x86.relative(b"\xff\x25", start + len(slot.prelude), slot.address)
        image += (slot.prelude + jump).ljust(_THUNK_SIZE, b"\xcc")
    return image, names


def _frames(records: bytearray, address: int) -> tuple[tuple[int, int], ...]:
    from elftools.dwarf.callframe import FDE, CallFrameInfo
    from elftools.dwarf.structs import DWARFStructs

    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
    section = CallFrameInfo(io.BytesIO(records), len(records), address, structs, for_eh_frame=True)
    functions = (it for it in section.get_entries() if isinstance(it, FDE))
    return tuple(sorted((it["initial_location"], address + it.offset) for it in functions))


@cache
def _compile(functions: tuple[str, ...], triple: str) -> bytes:
    """The IR is fatpack's own, so LLVM may run in this process."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine("x86-64", reloc="pic", codemodel="small")
    module = llvm.parse_assembly(source.module(functions))
    module.verify()
    return bytes(machine.emit_object(module))
