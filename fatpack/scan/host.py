"""Find the fat binaries of a library, a program or an object."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from fatpack.formats import elf
from fatpack.formats.fatbin import cuda, hip, objects, offload
from fatpack.formats.fatbin.model import Fatbin
from fatpack.formats.host.hidden import FATBIN_SECTION, FATBIN_SECTIONS
from fatpack.formats.host.reader import FatbinSection, HostElf
from fatpack.formats.host.search import contains
from fatpack.formats.host.tables import ElfTables
from fatpack.formats.patchwork import whole
from fatpack.scan.model import MANIFEST_SECTION, FileKind, ScannedFile

if TYPE_CHECKING:
    from fatpack.formats.pe.headers import Headers
    from fatpack.formats.pe.reader import PeSection

_DEVICE_TRIPLE = b"amdgcn-amd-amdhsa"


def scan_host(host: HostElf) -> ScannedFile:
    source, tables = host.source, host.tables
    fatbins, carrier = read_sections(host.sections)
    if tables:
        fatbins += _other_fatbins(tables)
        carrier = own_carrier(tables) if host.is_object or not host.sections else carrier
    if not fatbins and not host.marker and host.unsupported and contains(whole(source), _DEVICE_TRIPLE):
        raise source.error(0, f"it holds AMDGPU code, and {host.unsupported}", "unsupported")
    return ScannedFile(source, FileKind.HOST, tuple(fatbins), carrier, host)


def read_sections(sections: Mapping[str, FatbinSection | PeSection]) -> tuple[list[Fatbin], Fatbin | None]:
    """The fat binaries, and apart from them the one that carries the manifest."""
    fatbins: list[Fatbin] = []
    carrier = None
    for name, section in sections.items():
        found = _read_section(name, section)
        carrier = carrier or _unregistered_carrier(found, section)
        fatbins += (fatbin for fatbin in found if fatbin is not carrier)
    return fatbins, carrier


def find_carrier(fatbins: Sequence[Fatbin]) -> Fatbin | None:
    return next((fatbin for fatbin in reversed(fatbins) if fatbin.manifest_entry), None)


def _read_section(name: str, section: FatbinSection | PeSection) -> tuple[Fatbin, ...]:
    region = section.content
    fatbins = tuple(hip.read_fatbins(region) if name == FATBIN_SECTION else cuda.read_fatbins(region))
    starts = {fatbin.stored.offset - region.offset for fatbin in fatbins}
    for offset in sorted(set(section.bundle_offsets) - starts):
        raise region.source.error(
            region.offset + offset, "the file registers a fat binary here, and there is none"
        )
    return fatbins


def _unregistered_carrier(fatbins: Sequence[Fatbin], section: FatbinSection | PeSection) -> Fatbin | None:
    """A bare bundle that fatpack had changed may be linked in. Its manifest is not this file's."""
    carrier = find_carrier(fatbins)
    is_own = carrier and len(carrier.entries) == 1 and not section.wrappers_of(carrier.stored)
    return carrier if is_own else None


def own_carrier(tables: ElfTables | Headers) -> Fatbin | None:
    """`ld -r` joins the manifests of its inputs, and then none of them describes the whole."""
    carriers = [fatbin for it in tables.contents_named(MANIFEST_SECTION) for fatbin in hip.read_fatbins(it)]
    return find_carrier(carriers) if len(carriers) == 1 else None


def _other_fatbins(tables: ElfTables) -> Iterator[Fatbin]:
    if fatbin := objects.bundled_sections(tables):
        yield fatbin
    yield from map(offload.read_fatbin, tables.contents_named(offload.SECTION))
    known = {index for name in (*FATBIN_SECTIONS, offload.SECTION) for index in tables.indices_named(name)}
    data = [
        tables.content(section)
        for index, section in enumerate(tables.sections)
        if section.type == elf.SHT_PROGBITS and section.size and index not in known
        if section.flags & (elf.SHF_ALLOC | elf.SHF_EXECINSTR) == elf.SHF_ALLOC
    ]
    if fatbin := objects.embedded_code_objects(
        tables.source, data if tables.sections else [whole(tables.source)]
    ):
        yield fatbin
