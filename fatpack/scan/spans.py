"""The parts of a file that depend on its manifest: the sections of it and of the fat binaries."""

from __future__ import annotations

from fatpack.formats import elf
from fatpack.formats.host.hidden import FATBIN_SECTIONS
from fatpack.formats.host.tables import read_tables
from fatpack.formats.pe import headers as pe
from fatpack.formats.source import Source
from fatpack.scan.model import MANIFEST_SECTION


def changeable_spans(source: Source) -> list[range]:
    names = (*FATBIN_SECTIONS, MANIFEST_SECTION)
    head = source.read(0, len(elf.ELF_MAGIC))
    if head == elf.ELF_MAGIC:
        tables = read_tables(source)
        return [range(it.offset, it.end) for name in names for it in tables.contents_named(name)]
    if head.startswith(pe.MAGIC) and (headers := pe.read_headers(source)):
        indices = (index for name in names for index in headers.indices_named(pe.short_name(name)))
        spans = [
            range(it.offset, it.offset + it.file_size) for it in map(headers.sections.__getitem__, indices)
        ]
        return [range(headers.checksum_offset, headers.checksum_offset + pe.WORD.size), *spans]
    return [range(source.size)]
