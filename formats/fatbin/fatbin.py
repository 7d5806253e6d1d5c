"""HIP fat binaries, plain or compressed, and the images in them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from fatpack.formats import elf
from fatpack.formats.fatbin import bundle
from fatpack.formats.fatbin.bundle import Entry
from fatpack.formats.fatbin.entry_id import MANIFEST_ID, Label, is_host_id, read_label
from fatpack.formats.patchwork import part, whole, window
from fatpack.formats.source import CHUNK_SIZE, Extent, Source

if TYPE_CHECKING:
    from fatpack.formats.fatbin.compressed import Compression

COMPRESSED_MAGIC = b"CCOB"
MAX_FATBINS = 1 << 16
MAX_FILE_ENTRIES = 1 << 18
# A file's compressed bundles may together expand to the allowance, plus this many times their stored size.
MAX_EXPANSION = 256
EXPANSION_ALLOWANCE = 256 << 20


class ImageKind(StrEnum):
    CODE_OBJECT = "code-object"
    BITCODE = "bitcode"
    SPIRV = "spirv"
    UNKNOWN = "unknown"


_KIND_OF_MAGIC = {
    elf.ELF_MAGIC: ImageKind.CODE_OBJECT,
    b"BC\xc0\xde": ImageKind.BITCODE,
    b"\x03\x02\x23\x07": ImageKind.SPIRV,
}
_MAGIC_SIZE = 4


@dataclass(frozen=True)
class Image:
    """An entry that holds device code."""

    entry: Entry
    label: Label
    head: bytes  # Its first bytes, enough for an ELF header.
    is_listed: bool  # Whether it is in the part of the table that the runtime reads.

    @property
    def kind(self) -> ImageKind:
        return _KIND_OF_MAGIC.get(self.head[:_MAGIC_SIZE], ImageKind.UNKNOWN)


@dataclass(frozen=True)
class Fatbin:
    """One bundle. It keeps no content in memory: `open` gives that."""

    stored: Extent
    compression: Compression | None
    entries: tuple[Entry, ...]
    images: tuple[Image, ...]

    @property
    def name(self) -> str:
        return _bundle_name(self.stored)

    @property
    def manifest_entry(self) -> Entry | None:
        return next((entry for entry in self.entries if entry.id == MANIFEST_ID), None)

    def image_named(self, name: str) -> Image | None:
        return next((image for image in self.images if image.label.name == name), None)

    def open(self) -> Contents:
        if self.compression is None:
            return Contents(self, self.stored)
        from fatpack.formats.fatbin import compressed

        plain, _ = compressed.decompress(self.stored, compressed.read_header(self.stored))
        return Contents(self, whole(Source(self.name, plain)))


@dataclass(frozen=True)
class Contents:
    """A fat binary's plain bytes: in the file, or in memory if it is compressed."""

    fatbin: Fatbin
    plain: Extent

    def extent(self, entry: Entry) -> Extent:
        return part(self.plain, entry.offset, entry.size)

    def source(self, image: Image) -> Source:
        extent = self.extent(image.entry)
        where = f"at {extent.offset:#x}" + (", decompressed" if self.fatbin.compression else "")
        return window(f"{self.fatbin.name}: {image.label.name} ({where})", extent)


def is_bundle(head: bytes) -> bool:
    return head.startswith((bundle.MAGIC, COMPRESSED_MAGIC))


def read_fatbins(region: Extent) -> Iterator[Fatbin]:
    """Every bundle in a section or a file. Only zeros may lie between them."""
    source = region.source
    at, allowance, fatbin_count, entry_count = region.offset, EXPANSION_ALLOWANCE, 0, 0
    while (at := _skip_zeros(source, at, region.end)) < region.end:
        room = Extent(source, at, region.end - at)
        head = source.read(at, min(room.size, len(bundle.MAGIC)))
        if head.startswith(COMPRESSED_MAGIC):
            fatbin, allowance = _read_compressed(room, allowance)
        elif head == bundle.MAGIC:
            entries = bundle.read_entries(room)
            fatbin = describe(part(room, 0, bundle.bundle_size(entries)), entries)
        else:
            raise source.error(at, f"expected an offload bundle or padding, and found {head[:8]!r}")
        fatbin_count, entry_count = fatbin_count + 1, entry_count + len(fatbin.entries)
        if fatbin_count > MAX_FATBINS or entry_count > MAX_FILE_ENTRIES:
            raise source.error(at, f"a file may hold {MAX_FATBINS} bundles and {MAX_FILE_ENTRIES} entries")
        yield fatbin
        at = fatbin.stored.end


def describe(plain: Extent, entries: tuple[Entry, ...]) -> Fatbin:
    return Fatbin(plain, None, entries, _read_images(plain, entries, bundle.RUNTIME_HEADER_LIMIT))


def _read_compressed(room: Extent, allowance: int) -> tuple[Fatbin, int]:
    """The bundle, and what is left of the file's allowance."""
    from fatpack.formats.fatbin import compressed

    header = compressed.read_header(room)

    def spend(stored_size: int) -> int:
        left = allowance + MAX_EXPANSION * stored_size - header.plain_size
        if left < 0:
            claim = f"a compressed bundle of {stored_size} bytes claims to expand to {header.plain_size}"
            limit = f"{EXPANSION_ALLOWANCE >> 20} MiB a file plus {MAX_EXPANSION} times the stored size"
            raise room.source.error(room.offset, f"{claim}; the limit is {limit}", "decompression-bomb")
        return left

    spend(header.stored_size or room.size)
    data, stored_size = compressed.decompress(room, header)
    if not compressed.matches_hash(data, header):
        raise room.source.error(room.offset, "the compressed bundle does not match the hash in its header")
    plain = whole(Source(f"{_bundle_name(room)}, decompressed", data))
    entries = bundle.read_entries(plain)
    images = _read_images(plain, entries, plain.size)  # The runtime reads all of this table.
    return Fatbin(part(room, 0, stored_size), header.compression, entries, images), spend(stored_size)


def _read_images(plain: Extent, entries: tuple[Entry, ...], table_limit: int) -> tuple[Image, ...]:
    images, table_end = [], bundle.table_size([])
    for entry in entries:
        table_end += bundle.table_size([entry.id]) - bundle.table_size([])
        if entry.id != MANIFEST_ID and not is_host_id(entry.id):
            head = part(plain, entry.offset, min(entry.size, elf.Header.LAYOUT.size)).read()
            images.append(Image(entry, read_label(entry.id), head, table_end <= table_limit))
    return tuple(images)


def _skip_zeros(source: Source, at: int, end: int) -> int:
    step = bundle.ALIGNMENT
    while at < end:
        block = source.read(at, min(step, end - at))
        if block != bytes(len(block)):
            return at + len(block) - len(block.lstrip(b"\0"))
        at, step = at + len(block), min(2 * step, CHUNK_SIZE)
    return end


def _bundle_name(stored: Extent) -> str:
    return f"{stored.source.name}: bundle at {stored.offset:#x}"
