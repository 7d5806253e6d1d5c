"""Charge a binary to its input's budget, by what its headers claim.

All of an input's binaries are charged before any is scanned, so one that asks too much is refused before
anything is expanded, and a scan can be repeated for nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from fatpack.formats import elf, kpack, wrapped
from fatpack.formats.archives import ar
from fatpack.formats.budget import Budget, Quantity, damage_left_to_the_scan
from fatpack.formats.fatbin import bundle, cuda, hip, offload
from fatpack.formats.host.hidden import CUDA_RELOCATABLE_SECTION, CUDA_SECTION, FATBIN_SECTION
from fatpack.formats.host.tables import read_tables
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Extent, Source
from fatpack.scan.inputs import Input, member_source
from fatpack.scan.model import MANIFEST_SECTION

if TYPE_CHECKING:
    from fatpack.formats.archives.package import Members

_COMPRESSED_TABLES = (b"\x78", b"\x28")  # How zlib and zstd start.
_CHARGE_OF_SECTION = {
    FATBIN_SECTION: hip.charge,
    CUDA_SECTION: cuda.charge,
    CUDA_RELOCATABLE_SECTION: cuda.charge,
    offload.SECTION: offload.charge,
    MANIFEST_SECTION: hip.charge,
}


def charge(source: Source, budget: Budget) -> None:
    with damage_left_to_the_scan():
        if _head(source).startswith(ar.MAGIC):
            ar.charge(source, budget)
            for member in ar.read_members(source):
                _charge_file(member_source(member), budget)
        elif codec := wrapped.codec_of(source):
            _charge_file(wrapped.unwrap(source, codec, budget), budget)
        else:
            _charge_file(source, budget)


def charge_tables(members: Members, names: Iterable[str], budget: Budget) -> None:
    """Tensile's, among those members."""
    tables = (it for it in names if "TensileLibrary" in it and it.endswith((".dat", ".dat.zlib")))
    if packed := [it for it in tables if members.head(it).startswith(_COMPRESSED_TABLES)]:
        from fatpack.formats import tensile

        tensile.charge(map(members.open, packed), budget)


def charge_manifests(input: Input, budget: Budget) -> None:
    """What undoing its changes would unpack. Only a scan finds the manifests."""
    for file in (it for it in input.files if it.carrier):
        from fatpack.manifests.undo import unpacked_size

        with damage_left_to_the_scan():
            size = unpacked_size(file.manifest, file.source.size) if file.manifest else 0
            budget.spend(Quantity.EXPANDED, size, file.source, 0)


def _charge_file(source: Source, budget: Budget) -> None:
    head = _head(source)
    with damage_left_to_the_scan():
        if hip.is_bundle(head):
            hip.charge(whole(source), budget)
        elif head.startswith(cuda.MAGIC):
            cuda.charge(whole(source), budget)
        elif head.startswith(kpack.MAGIC):
            from fatpack.formats.kpack import archive

            archive.charge(source, budget)
        for name, content in _sections(source, head):
            with damage_left_to_the_scan():
                _CHARGE_OF_SECTION[name](content, budget)


def _sections(source: Source, head: bytes) -> Iterator[tuple[str, Extent]]:
    if elf.machine_of(head) not in (None, elf.EM_AMDGPU, elf.EM_CUDA):
        tables = read_tables(source)
        yield from ((name, it) for name in _CHARGE_OF_SECTION for it in tables.contents_named(name))
    elif head.startswith(b"MZ"):
        from fatpack.formats.pe.headers import read_headers, short_name

        if headers := read_headers(source):
            for name in _CHARGE_OF_SECTION:
                for index in headers.indices_named(short_name(name)):
                    yield name, headers.content(headers.sections[index])


def _head(source: Source) -> bytes:
    return source.read(0, min(source.size, len(bundle.MAGIC)))
