"""The offload binaries of .llvm.offloading, from clang's new driver: a few strings and one image each."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from fatpack.core.target import Target
from fatpack.formats.elf import Record, string_at
from fatpack.formats.fatbin.model import Entry, Fatbin, Format, Image, Label, plain_image
from fatpack.formats.fatbin.payload import Payload
from fatpack.formats.fatbin.walk import MAX_FILE_ENTRIES, skip_zeros
from fatpack.formats.patchwork import Patchwork, part
from fatpack.formats.source import Extent, Piece, align_up

SECTION = ".llvm.offloading"
MAGIC = b"\x10\xff\x10\xad"
ALIGNMENT = 8
_VERSION = 1
_MAX_TABLES_SIZE = 1 << 16
_STRING = struct.Struct("<QQ")  # The offsets of a key and its value.
_TRIPLES = ("amdgcn-amd-amdhsa", "nvptx64-nvidia-cuda")


@dataclass(frozen=True)
class _Header(Record):
    LAYOUT = struct.Struct("<4sIQQQ")
    magic: bytes
    version: int
    size: int
    entry_offset: int
    entry_size: int


@dataclass(frozen=True)
class _Description(Record):
    LAYOUT = struct.Struct("<HHIQQQQ")
    image_kind: int
    offload_kind: int  # HIP, OpenMP or another. The numbers differ between releases.
    flags: int
    strings_offset: int
    string_count: int
    image_offset: int
    image_size: int


def read_fatbin(section: Extent) -> Fatbin:
    at = section.offset
    images: list[Image] = []
    while (at := skip_zeros(section.source, at, section.end)) < section.end:
        if len(images) == MAX_FILE_ENTRIES:
            raise section.source.error(at, f"a file may hold {MAX_FILE_ENTRIES} entries")
        size, description, strings = _read(Extent(section.source, at, section.end - at))
        triple, name = strings.get("triple", ""), strings.get("arch", "")
        entry = Entry(f"{description.offload_kind}-{triple}--{name}", at - section.offset, size)
        payload = Payload.plain(entry.offset + description.image_offset, description.image_size)
        images.append(plain_image(section, entry, _label(triple, name), payload))
        at += size
    return Fatbin(Format.OFFLOAD, section, tuple(image.entry for image in images), tuple(images))


def language_of(image: Image) -> str:
    """Images of different languages are linked apart, and cannot serve one another."""
    return image.entry.id.partition("-")[0]


def entry_like(donor: Extent, target: Target, image: bytes) -> bytes:
    """An offload binary with the donor's kinds and strings, for another target."""
    _, description, strings = _read(donor)
    features = target.llvm_features
    strings = {key: value for key, value in strings.items() if key != "feature"} | {"arch": str(target)}
    strings |= {"feature": ",".join(features)} if features else {}

    strings_offset = _Header.LAYOUT.size + _Description.LAYOUT.size
    text_offset, rows, text = strings_offset + len(strings) * _STRING.size, b"", b"\0"
    for key, value in strings.items():
        key_at, text = text_offset + len(text), text + key.encode() + b"\0"
        value_at, text = text_offset + len(text), text + value.encode() + b"\0"
        rows += _STRING.pack(key_at, value_at)
    image_offset = align_up(text_offset + len(text), ALIGNMENT)
    size = align_up(image_offset + len(image), ALIGNMENT)
    header = _Header(MAGIC, _VERSION, size, _Header.LAYOUT.size, _Description.LAYOUT.size)
    places = {"strings_offset": strings_offset, "image_offset": image_offset}
    description = replace(description, string_count=len(strings), image_size=len(image), **places)
    return ((header.pack() + description.pack() + rows + text).ljust(image_offset, b"\0") + image).ljust(
        size, b"\0"
    )


def lay_out(entries: Sequence[bytes | Extent]) -> Patchwork:
    pieces, end = [], 0
    for entry in entries:
        pieces.append(Piece(align_up(end, ALIGNMENT), entry))
        end = pieces[-1].end
    return Patchwork.stack(pieces, end)


def _read(room: Extent) -> tuple[int, _Description, Mapping[str, str]]:
    """The size of the offload binary that starts `room`, its description and its strings."""
    source, at = room.source, room.offset
    header = _Header.read(source, at, "an offload binary's header")
    if header.magic != MAGIC:
        raise source.error(at, f"expected an offload binary or padding, and found {header.magic!r}")
    if header.version != _VERSION:
        raise source.error(at, f"an offload binary of version {header.version} cannot be read", "unsupported")
    if not header.entry_offset + _Description.LAYOUT.size <= header.size <= room.size:
        raise source.error(at, "an offload binary does not fit its section")
    description = _Description.read(source, at + header.entry_offset, "an offload binary's entry")
    tables = part(room, 0, min(header.size, _MAX_TABLES_SIZE)).read()
    end = description.strings_offset + description.string_count * _STRING.size
    if end > len(tables) or description.image_offset + description.image_size > header.size:
        raise source.error(at, "an offload binary does not hold its strings and its image")
    strings = {}
    for offsets in _STRING.iter_unpack(tables[description.strings_offset : end]):
        key, value = (string_at(tables, min(offset, len(tables))) for offset in offsets)
        if key is None or value is None:
            raise source.error(at, "an offload binary's string has no end")
        strings[key] = value
    return header.size, description, strings


def _label(triple: str, name: str) -> Label:
    with suppress(ValueError):
        return Label(name, Target.from_id(name) if triple.startswith(_TRIPLES) else None)
    return Label(name or triple, None)
