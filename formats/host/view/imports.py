"""Every way in which a library reaches the HIP functions that the view stands in for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from elftools.elf.enums import ENUM_RELOC_TYPE_x64 as X86_64

from fatpack.core.errors import RefusedError
from fatpack.formats import elf
from fatpack.formats.host import x86
from fatpack.formats.host.device_queries import QUERY
from fatpack.formats.host.loader_tables import relocation_sections
from fatpack.formats.host.relocations import relocation_rows
from fatpack.formats.host.tables import ElfTables
from fatpack.formats.host.view.code import Slot
from fatpack.formats.host.view.patches import Anchor, Patch
from fatpack.formats.host.view.source import WRAPPED

_CALL_THROUGH, _JUMP_THROUGH, _LOAD = b"\xff\x15", b"\xff\x25", 0x8B
_CALL, _JUMP, _LEA, _PADDED_CALL, _NOP = b"\xe8", b"\xe9", b"\x8d", b"\x67\xe8", b"\x90"
_SET_R11, _SET_R11_SIZE = b"\x41\xbb", 6  # mold's PLT tells the resolver in r11 which function it is.
_OPCODE_SIZE = 2


@dataclass(frozen=True)
class Use:
    """An instruction that ends in the distance to a slot or to a PLT entry."""

    address: int
    text: bytes
    is_in_plt: bool = False

    def redirected(self, entry: int) -> Patch:
        """As a linker relaxes it for a function of the file's own."""
        opcode = self.text[: -x86.DISTANCE.size]
        if opcode.endswith(_JUMP_THROUGH):
            new = x86.relative(_JUMP, self.address, entry).ljust(len(self.text), _NOP)
        elif opcode[0] == _LOAD:
            new = x86.relative(_LEA + opcode[1:], self.address, entry)
        else:
            new = x86.relative(_PADDED_CALL if opcode == _CALL_THROUGH else opcode, self.address, entry)
        return Patch(Anchor.ADDRESS, self.address, self.text, new)


@dataclass
class Import:
    name: str
    index: int
    symbol: elf.Symbol
    slot: Slot | None = None  # None if it is only ever stored in data.
    uses: list[Use] = field(default_factory=list)
    pointers: list[tuple[int, elf.Relocation]] = field(default_factory=list)  # By their offsets from DT_RELA.


def no_view(problem: str) -> RefusedError:
    """`problem` is a clause about the library."""
    return RefusedError(problem, "host-dispatch")


def find_imports(tables: ElfTables) -> list[Import]:
    imports = {}
    for index, name, symbol in tables.named_symbols(elf.SHT_DYNSYM, ("hipGetDevice", "hipDevice")):
        if symbol.section_index == elf.SHN_UNDEF and name in WRAPPED:
            imports[index] = Import(name, index, symbol)
        elif symbol.section_index == elf.SHN_UNDEF and name.startswith(QUERY.decode()):
            raise no_view(f"fatpack does not know the structure that {name[:64]!a} fills")
    if len({it.name for it in imports.values()}) < len(imports):
        raise no_view("it imports two versions of one HIP function")
    start = tables.dynamic_value(elf.DT_RELA) or 0
    for section in relocation_sections(tables):
        for row, (address, kind, index, addend) in enumerate(relocation_rows(tables, section)):
            if found := imports.get(index):
                offset = section.address + row * elf.Relocation.LAYOUT.size - start
                if kind == X86_64["R_X86_64_64"] and addend == 0:
                    found.pointers.append((offset, elf.Relocation(address, kind, index, addend)))
                else:
                    _add_slot(tables, found, address, kind)
    return [found for found in imports.values() if found.slot or found.pointers]


def callers(tables: ElfTables, found: Import) -> Iterator[Use]:
    """What looks like a branch to its PLT entry, or any other use of its slot. Only decoding can tell."""
    yield from (use for use in found.uses if not use.is_in_plt)
    entries = {use.address - size for use in found.uses if use.is_in_plt for size in x86.PLT_PRELUDE_SIZES}
    for entry in sorted(entries):
        distances = x86.distances_to(tables, x86.code_sections(tables), entry)
        yield from filter(None, (branch_to(entry, *it) for it in distances))


def branch_to(target: int, address: int, before: bytes) -> Use | None:
    """The distance to `target` lies at `address`, after the two bytes `before`."""
    opcode = before[-1:] if before[-1:] in (_CALL, _JUMP) else before
    if len(opcode) == 1 or (opcode[0] == 0x0F and opcode[1] >> 4 == 8):  # Or a conditional jump.
        return Use(address - len(opcode), x86.relative(opcode, address - len(opcode), target))
    return None


def use_of_slot(name: str, slot: int, address: int, opcode: bytes) -> Use | None:
    """The distance to `slot` lies at `address`. None if it is there by chance."""
    if not x86.is_rip_relative(opcode[1]):
        return None
    if opcode not in (_CALL_THROUGH, _JUMP_THROUGH) and opcode[0] != _LOAD:
        raise no_view(f"the instruction before address {address:#x} uses {name} in an unknown way")
    return Use(address - _OPCODE_SIZE, x86.relative(opcode, address - _OPCODE_SIZE, slot))


def _add_slot(tables: ElfTables, found: Import, slot: int, kind: int) -> None:
    if kind not in (X86_64["R_X86_64_JUMP_SLOT"], X86_64["R_X86_64_GLOB_DAT"]):
        raise no_view(f"it refers to {found.name} by a relocation of type {kind}")
    plt = [section for section in x86.code_sections(tables) if tables.name(section).startswith(".plt")]
    uses, is_lazy = [], kind == X86_64["R_X86_64_JUMP_SLOT"]
    for address, opcode in x86.distances_to(tables, plt if is_lazy else x86.code_sections(tables), slot):
        if use := use_of_slot(found.name, slot, address, opcode):
            uses.append(replace(use, is_in_plt=any(it.holds(use.address) for it in plt)))
    if not uses:
        raise no_view(f"no code that calls {found.name} can be found")
    found.uses += uses
    # In a fixed-address program the other slot may lead back to the PLT entry, and so to the view.
    if is_lazy:
        place = tables.loaded_at(uses[0].address - _SET_R11_SIZE, _SET_R11_SIZE)
        prelude = place.read() if place else b""
        found.slot = Slot(slot, prelude if prelude.startswith(_SET_R11) else b"")
    found.slot = found.slot or Slot(slot)
