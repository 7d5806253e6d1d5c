"""Fat binaries of every format, and the images in them."""

from __future__ import annotations

from dataclasses import field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from fatpack.core.frozen import frozen
from fatpack.core.target import Target, Vendor
from fatpack.formats import elf
from fatpack.formats.fatbin.payload import Payload, expand
from fatpack.formats.patchwork import part, whole, window
from fatpack.formats.source import Extent, Source

if TYPE_CHECKING:
    from fatpack.formats.fatbin.compressed import Compression
    from fatpack.formats.streams import Profile

# Runtimes skip a kind that they do not know. clang-offload-bundler insists on six fields.
MANIFEST_ID = "fatpack-unknown-unknown-unknown--manifest"


class Format(StrEnum):
    BUNDLE = "bundle"  # An offload bundle, plain or compressed.
    CUDA = "cuda"  # A CUDA container.
    SECTIONS = "sections"  # An object with a section for each image, as clang's old driver writes it.
    OFFLOAD = "offload"  # The offload binaries of a .llvm.offloading section.
    EMBEDDED = "embedded"  # Code objects that lie in a program's own data.
    KPACK = "kpack"  # One key's code objects, from all of a library's kpack archives.


class ImageKind(StrEnum):
    CODE_OBJECT = "code-object"
    BITCODE = "bitcode"
    SPIRV = "spirv"
    CUBIN = "cubin"
    PTX = "ptx"
    LTO_IR = "lto-ir"
    UNKNOWN = "unknown"


_KIND_OF_MAGIC = {
    elf.ELF_MAGIC: ImageKind.CODE_OBJECT,
    b"BC\xc0\xde": ImageKind.BITCODE,
    b"\x03\x02\x23\x07": ImageKind.SPIRV,
}
_MAGIC_SIZE = 4


@frozen
class Entry:
    """The bytes of a fat binary that belong to one name."""

    id: str
    offset: int  # From the start of the fat binary.
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size


@frozen
class Label:
    """What a fat binary says about an image."""

    name: str  # The bare target ID as it is spelled, or the whole id if that has none.
    target: Target | None  # The devices for which the runtime or the linker picks the image.


@frozen
class Image:
    """Device code in an entry."""

    entry: Entry
    label: Label
    kind: ImageKind
    payload: Payload
    head: bytes = b""  # Its first bytes, enough for an ELF header. Only AMD's images have it.
    is_listed: bool = True  # Whether it is in the part of the table that the runtime reads.


@frozen
class Fatbin:
    """It keeps no content in memory: `open` gives that."""

    format: Format
    stored: Extent
    entries: tuple[Entry, ...]
    images: tuple[Image, ...]
    compression: Compression | None = None  # Of a whole bundle. CUDA compresses each payload.
    profile: Profile | None = field(default=None, compare=False)  # Of that compression.

    @property
    def name(self) -> str:
        return self.stored.source.name if self.format is Format.KPACK else fatbin_name(self.stored)

    @property
    def vendors(self) -> set[Vendor]:
        """Of its images. OpenMP may put both into one section."""
        return {image.label.target.vendor if image.label.target else Vendor.AMD for image in self.images}

    @property
    def manifest_entry(self) -> Entry | None:
        return next((entry for entry in self.entries if entry.id == MANIFEST_ID), None)

    def added_image(self, name: str) -> Image | None:
        """The one that a manifest means by `name`: a cubin may share it with the IR that it came from."""
        images = (it for it in reversed(self.images) if it.kind not in (ImageKind.PTX, ImageKind.LTO_IR))
        return next((image for image in images if image.label.name == name), None)

    def stored_span(self, image: Image) -> range:
        """About where in its file an image is stored. Images that are compressed together share the cost."""
        payload, start = image.payload, self.stored.offset
        if self.compression and self.profile:
            span = self.profile.stored_between(payload.offset, payload.offset + payload.size)
            start += self.compression.header_size
            return range(start + span.start, start + span.stop)
        edges = (payload.start, payload.start + payload.size)
        first, last = (payload.stored_size * edge // max(payload.plain_size, 1) for edge in edges)
        return range(start + payload.offset + first, start + payload.offset + last)

    def open(self) -> Contents:
        return Contents(self)


@frozen
class Contents:
    """A fat binary's bytes: in the file, or in memory once a compressed one is read."""

    fatbin: Fatbin

    @cached_property
    def plain(self) -> Extent:
        stored = self.fatbin.stored
        if self.fatbin.compression is None:
            return stored
        from fatpack.formats.fatbin import compressed

        plain, _ = compressed.decompress(stored, compressed.read_header(stored))
        return whole(Source.of_bytes(self.fatbin.name, plain))

    @cached_property
    def _expanded(self) -> dict[Payload, Extent]:
        """The last one, since all the images of a group share theirs."""
        return {}

    def extent(self, entry: Entry) -> Extent:
        return part(self.plain, entry.offset, entry.size)

    def stored(self, image: Image) -> Extent:
        """The image as it lies in its entry, without header and padding."""
        payload = image.payload
        return part(self.plain, payload.offset, payload.stored_size) if payload.codec else self.content(image)

    def content(self, image: Image) -> Extent:
        """The image itself, without an entry's header or compression."""
        payload = image.payload
        if not payload.codec:
            return expand(self.plain, payload)
        everything = replace(payload, start=0, size=payload.plain_size)
        plain = self._expanded.get(everything)
        if plain is None:
            self._expanded.clear()
            plain = self._expanded[everything] = expand(self.plain, everything)
        return part(plain, payload.start, payload.size)

    def source(self, image: Image) -> Source:
        where = f"at {self.plain.offset + image.payload.offset:#x}"
        where += ", decompressed" if self.fatbin.compression or image.payload.codec else ""
        where = f"in {image.entry.id}" if self.fatbin.format is Format.KPACK else where
        return window(f"{self.fatbin.name}: {image.label.name} ({where})", self.content(image))


def plain_image(fatbin: Extent, entry: Entry, label: Label, payload: Payload | None = None) -> Image:
    """An image that is not compressed by itself, and shows its kind. By default it fills its entry."""
    payload = payload or Payload.plain(entry.offset, entry.size)
    head = part(fatbin, payload.offset, min(payload.size, elf.Header.LAYOUT.size)).read()
    kind = kind_of_image(head)
    is_cubin = kind is ImageKind.CODE_OBJECT and label.target and label.target.vendor is Vendor.NVIDIA
    return Image(entry, label, ImageKind.CUBIN if is_cubin else kind, payload, head)


def kind_of_image(head: bytes) -> ImageKind:
    return _KIND_OF_MAGIC.get(head[:_MAGIC_SIZE], ImageKind.UNKNOWN)


def fatbin_name(stored: Extent) -> str:
    return f"{stored.source.name}: fat binary at {stored.offset:#x}"
