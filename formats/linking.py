"""What the linkers of code objects and of host libraries share: laying sections out as a shared object."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from elftools.elf.enums import ENUM_D_TAG
from elftools.elf.hash import ELFHashTable

from fatpack.formats import elf
from fatpack.formats.host.tables import DYNAMIC_ENTRY
from fatpack.formats.source import align_up

PAGE_SIZE, WORD = 4096, 8
READ, WRITE, EXECUTE = elf.SHF_ALLOC, elf.SHF_ALLOC | elf.SHF_WRITE, elf.SHF_ALLOC | elf.SHF_EXECINSTR
_SEGMENT_FLAGS = {READ: elf.PF_R, EXECUTE: elf.PF_R | elf.PF_X, WRITE: elf.PF_R | elf.PF_W}


@dataclass(eq=False)
class Output:
    name: str
    type: int
    flags: int
    alignment: int = 1
    entry_size: int = 0
    link: str | None = None
    info: int = 0
    data: bytearray = field(default_factory=bytearray)
    zeros: int = 0  # The size of .bss.
    address: int = 0  # A loaded section's file offset is the same.

    @property
    def size(self) -> int:
        return len(self.data) + self.zeros

    def take(self, content: bytes | int, alignment: int) -> int:
        """Append bytes, or that many zeros to .bss. Returns their offset."""
        self.alignment, offset = max(self.alignment, alignment), align_up(self.size, alignment)
        if isinstance(content, int):
            self.zeros = offset + content
        else:
            self.data += bytes(offset - self.size) + content
        return offset


def outputs(*read_only: Output) -> dict[str, Output]:
    """The empty sections of a shared object, in their order."""
    symbol_size = elf.Symbol.LAYOUT.size
    sections = (
        Output(".note", elf.SHT_NOTE, READ, 4),
        Output(".dynsym", elf.SHT_DYNSYM, READ, WORD, symbol_size, ".dynstr", 1),
        Output(".hash", elf.SHT_HASH, READ, 4, 4, ".dynsym"),
        Output(".dynstr", elf.SHT_STRTAB, READ),
        Output(".rela.dyn", elf.SHT_RELA, READ, WORD, elf.Relocation.LAYOUT.size, ".dynsym"),
        Output(".rodata", elf.SHT_PROGBITS, READ),
        *read_only,
        Output(".text", elf.SHT_PROGBITS, EXECUTE),
        Output(".dynamic", elf.SHT_DYNAMIC, WRITE, WORD, DYNAMIC_ENTRY.size, ".dynstr"),
        Output(".got", elf.SHT_PROGBITS, WRITE, WORD),
        Output(".data", elf.SHT_PROGBITS, WRITE),
        Output(".bss", elf.SHT_NOBITS, WRITE),
        Output(".symtab", elf.SHT_SYMTAB, 0, WORD, symbol_size, ".strtab"),
        Output(".strtab", elf.SHT_STRTAB, 0),
        Output(".shstrtab", elf.SHT_STRTAB, 0),
    )
    return {output.name: output for output in sections}


def output_name(section: elf.Section) -> str:
    """Where a loaded section of an object goes."""
    by_type = {elf.SHT_NOTE: ".note", elf.SHT_NOBITS: ".bss"}
    by_flags = {EXECUTE: ".text", WRITE: ".data"}
    return by_type.get(section.type) or by_flags.get(section.flags & (WRITE | EXECUTE), ".rodata")


def assign_addresses(sections: Sequence[Output], more_segments: int = 0) -> None:
    count = len(_SEGMENT_FLAGS) + 2 + more_segments
    end, flags = elf.Header.LAYOUT.size + count * elf.Segment.LAYOUT.size, READ
    for output in filter(lambda each: each.flags, sections):
        output.address = align_up(align_up(end, 1 if output.flags == flags else PAGE_SIZE), output.alignment)
        end, flags = output.address + output.size, output.flags


def dynamic_entries(out: Mapping[str, Output]) -> bytes:
    """Those that lead to the symbols and the relocations."""
    relocations = out[".rela.dyn"]
    entries = {"DT_SYMTAB": out[".dynsym"].address, "DT_SYMENT": elf.Symbol.LAYOUT.size}
    entries |= {"DT_HASH": out[".hash"].address}
    entries |= {"DT_STRTAB": out[".dynstr"].address, "DT_STRSZ": out[".dynstr"].size}
    if relocations.size:
        entries |= {"DT_RELA": relocations.address, "DT_RELASZ": relocations.size}
        entries |= {"DT_RELAENT": relocations.entry_size}
    return b"".join(DYNAMIC_ENTRY.pack(ENUM_D_TAG[tag], value) for tag, value in entries.items())


def hash_table(names: Sequence[str]) -> bytes:
    """System V's: buckets and chains of symbol numbers."""
    count = len(names) + 1
    buckets, chains = [0] * count, [0] * count
    for number, name in enumerate(names, 1):
        digest = ELFHashTable.elf_hash(name) % (1 << 32)  # It lets a carry out of the word.
        chains[number], buckets[digest % count] = buckets[digest % count], number
    return struct.pack(f"<{2 + 2 * count}I", count, count, *buckets, *chains)


def file(header: elf.Header, sections: Sequence[Output], more_segments: Sequence[elf.Segment] = ()) -> bytes:
    """`header` is the object's. The last section is to hold the sections' names."""
    names, numbers = sections[-1], {each.name: number for number, each in enumerate(sections, 1)}
    names.take(b"\0", 1)
    name_offsets = [names.take(each.name.encode() + b"\0", 1) for each in sections]
    image, headers = bytearray(), [elf.Section(*[0] * 10)]
    for each, name_offset in zip(sections, name_offsets, strict=True):
        offset = each.address or align_up(len(image), each.alignment)
        if each.type != elf.SHT_NOBITS:
            image += bytes(offset - len(image)) + each.data
        shape = (
            each.size,
            numbers[each.link] if each.link else 0,
            each.info,
            each.alignment,
            each.entry_size,
        )
        headers.append(elf.Section(name_offset, each.type, each.flags, each.address, offset, *shape))
    segments, at = [*_segments(sections), *more_segments], align_up(len(image), WORD)
    header = replace(
        header,
        type=elf.ET_DYN,
        segments_offset=elf.Header.LAYOUT.size,
        segment_entry_size=elf.Segment.LAYOUT.size,
        segment_count=len(segments),
        sections_offset=at,
        section_count=len(headers),
        section_names_index=len(headers) - 1,
    )
    start = header.pack() + elf.pack_table(segments)
    return start + bytes(image[len(start) :]).ljust(at - len(start), b"\0") + elf.pack_table(headers)


def segment(kind: int, group: Sequence[Output], start: int, alignment: int) -> elf.Segment:
    file_end = max(each.address + each.size for each in group if each.type != elf.SHT_NOBITS)
    sizes = file_end - start, group[-1].address + group[-1].size - start
    return elf.Segment(kind, _SEGMENT_FLAGS[group[0].flags], start, start, start, *sizes, alignment)


def _segments(sections: Sequence[Output]) -> list[elf.Segment]:
    groups = [[each for each in sections if each.flags == flags] for flags in _SEGMENT_FLAGS]
    loads = [
        segment(elf.PT_LOAD, it, 0 if it is groups[0] else it[0].address, PAGE_SIZE) for it in groups if it
    ]
    kinds = {elf.SHT_DYNAMIC: elf.PT_DYNAMIC, elf.SHT_NOTE: elf.PT_NOTE}
    return loads + [
        segment(kinds[it.type], [it], it.address, it.alignment) for it in sections if it.type in kinds
    ]
