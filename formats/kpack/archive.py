"""A kpack archive: a header, the code objects, and a MessagePack table that ends the file."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, TypeVar

import msgspec

from fatpack.formats import elf
from fatpack.formats.budget import Budget, Quantity
from fatpack.formats.fatbin.payload import Payload, PayloadCodec, compress, expand
from fatpack.formats.kpack import MAGIC
from fatpack.formats.patchwork import Patchwork, part
from fatpack.formats.source import Extent, Piece, Source
from fatpack.formats.spool import Spool
from fatpack.formats.streams import zstd

VERSION = 1
MAX_TABLE_SIZE = 32 << 20
MAX_DATA_SIZE = 4 << 30  # The loader opens no archive with more compressed data.
_HEADER = struct.Struct("<4sIQ")  # Magic, version, the table's offset.
_DATA_OFFSET = 64
_LENGTH = struct.Struct("<I")
_PLAIN, _COMPRESSED = "none", "zstd-per-kernel"
_MANIFEST = "fatpack_manifest"  # The loader looks its keys up by name, and so ignores this one.
_DATA_KEYS = ("blobs", "zstd_offset", "zstd_size")
_FIRST_BLOCK = 129 << 10  # Of a zstd frame, at most.
_LAST = 1 << 32

_Count = Annotated[int, msgspec.Meta(ge=0)]
_Decoded = TypeVar("_Decoded")
Name = tuple[str, str]  # A key, which is `kernel_name#number`, and a target ID.


class _Span(msgspec.Struct):
    offset: _Count
    size: _Count


class _Row(msgspec.Struct):
    ordinal: _Count
    original_size: _Count


class _Table(msgspec.Struct):
    gfx_arches: tuple[str, ...]
    toc: dict[str, dict[str, msgspec.Raw]]
    compression_scheme: str = _PLAIN
    blobs: tuple[_Span, ...] = ()
    zstd_offset: _Count = 0
    zstd_size: _Count = 0
    manifest: _Span | None = msgspec.field(default=None, name=_MANIFEST)


@dataclass(frozen=True)
class Slot:
    """One code object."""

    stored: Extent
    size: int
    codec: PayloadCodec | None
    ordinal: int = _LAST  # Its place among the data.
    row: bytes = msgspec.msgpack.encode({"type": "hsaco"})  # In the table, with whatever else that says.

    def payload(self, offset: int = 0) -> Payload:
        return Payload(offset, self.stored.size, self.codec, self.size, 0, self.size)

    def content(self) -> Extent:
        return expand(self.stored, self.payload())

    def head(self) -> bytes:
        """Enough for an ELF header."""
        size = min(self.size, elf.Header.LAYOUT.size)
        if self.codec is None:
            return part(self.stored, 0, size).read()
        with suppress(zstd().ZstdError):
            start = part(self.stored, 0, min(self.stored.size, _FIRST_BLOCK)).read()
            if len(head := bytes(zstd().ZstdDecompressor().decompress(start, size))) == size:
                return head
        return part(self.content(), 0, size).read()

    def stored_as(self, codec: PayloadCodec | None, spool: Spool, level: int | None = None) -> Slot:
        """A `level` compresses it anew."""
        if codec is self.codec and level is None:
            return self
        plain = self.content().read()
        return replace(
            self, stored=spool.keep(compress(plain, codec, level) if codec else plain), codec=codec
        )


@dataclass(frozen=True, eq=False)
class Archive:
    targets: tuple[str, ...]  # The loader looks only for these.
    slots: Mapping[Name, Slot]
    codec: PayloadCodec | None
    fields: Mapping[str, object] = field(default_factory=dict)  # The table's, in their order.
    manifest: Extent | None = None

    def emptied_for(self, processor: str) -> Archive:
        return Archive((), {}, self.codec, {**self.fields, "gfx_arch_family": processor})


def read_archive(source: Source) -> Archive:
    room, table = _read_table(source)
    if table.compression_scheme not in (_PLAIN, _COMPRESSED):
        problem = (
            f"fatpack does not know the compression {table.compression_scheme[:64]!r} of this kpack archive"
        )
        raise source.error(room.offset, problem, "unsupported")
    codec = PayloadCodec.ZSTD if table.compression_scheme == _COMPRESSED else None
    data = (
        _frames(source.extent(table.zstd_offset, table.zstd_size, "the compressed data"))
        if codec
        else [source.extent(it.offset, it.size, "a code object") for it in table.blobs]
    )
    slots = {}
    for key, rows in table.toc.items():
        if "\0" in key:
            raise source.error(room.offset, "the kpack table is damaged: a name in it has a zero byte")
        for target, text in rows.items():
            row = _decoded(room, text, _Row)
            if row.ordinal >= len(data):
                problem = f"{key!r} is said to be code object {row.ordinal}, and there are only {len(data)}"
                raise source.error(room.offset, f"the kpack table is damaged: {problem}")
            size = row.original_size if codec else data[row.ordinal].size
            slots[key, target] = Slot(data[row.ordinal], size, codec, row.ordinal, bytes(text))
    span = table.manifest
    manifest = source.extent(span.offset, span.size, "the manifest") if span else None
    fields = _decoded(room, room.read(), dict[str, msgspec.Raw])
    return Archive(table.gfx_arches, slots, codec, fields, manifest)


def charge(source: Source, budget: Budget) -> None:
    room, table = _read_table(source)
    rows = [text for each in table.toc.values() for text in each.values()]
    budget.spend(Quantity.ENTRIES, len(rows) + len(table.gfx_arches), source, room.offset)
    sizes = (_decoded(room, text, _Row).original_size for text in rows)
    budget.spend(Quantity.EXPANDED, sum(sizes), source, room.offset)


def lay_out(archive: Archive, manifest: bytes | None = None) -> Patchwork:
    """As AMD's tools do, so that taking out what was added gives their bytes back."""
    in_order = dict.fromkeys(it.stored for it in sorted(archive.slots.values(), key=lambda it: it.ordinal))
    pieces = [Piece(_DATA_OFFSET, _LENGTH.pack(len(in_order)) if archive.codec else b"")]
    blobs = []
    for stored in in_order:
        pieces.append(Piece(pieces[-1].end, _LENGTH.pack(stored.size) if archive.codec else b""))
        pieces.append(Piece(pieces[-1].end, stored))
        blobs.append(_Span(pieces[-1].offset, stored.size))
    ordinals = {stored: number for number, stored in enumerate(in_order)}
    toc: dict[str, dict[str, object]] = {}
    for (key, target), slot in archive.slots.items():
        row = msgspec.msgpack.decode(slot.row, type=dict[str, msgspec.Raw])
        toc.setdefault(key, {})[target] = {
            **row,
            "ordinal": ordinals[slot.stored],
            "original_size": slot.size,
        }
    own: dict[str, object] = {"gfx_arches": archive.targets, "toc": toc}
    if archive.codec:
        size = pieces[-1].end - _DATA_OFFSET
        own |= {"compression_scheme": _COMPRESSED, "zstd_offset": _DATA_OFFSET, "zstd_size": size}
    else:
        own |= {"compression_scheme": _PLAIN, "blobs": blobs}
    if manifest is not None:
        own[_MANIFEST] = _Span(pieces[-1].end, len(manifest))
        pieces.append(Piece(pieces[-1].end, manifest))
    kept = {
        key: it for key, it in archive.fields.items() if key in own or key not in (*_DATA_KEYS, _MANIFEST)
    }
    table = Piece(pieces[-1].end, msgspec.msgpack.encode(kept | own))
    return Patchwork.stack([Piece(0, _HEADER.pack(MAGIC, VERSION, table.offset)), *pieces, table], table.end)


def _read_table(source: Source) -> tuple[Extent, _Table]:
    magic, version, offset = source.unpack(_HEADER, 0, "the kpack header")
    if magic != MAGIC:
        raise source.error(0, "this is not a kpack archive")
    if version != VERSION:
        problem = f"this kpack archive has version {version}, and fatpack reads {VERSION}"
        raise source.error(len(MAGIC), problem, "unsupported")
    if not _HEADER.size <= offset < source.size:
        problem = f"the kpack table is said to be at {offset:#x}, and the file ends at {source.size:#x}"
        raise source.error(_HEADER.size - 8, problem)
    room = Extent(source, offset, source.size - offset)
    if room.size > MAX_TABLE_SIZE:
        raise source.error(offset, f"the kpack table is larger than the limit of {MAX_TABLE_SIZE >> 20} MiB")
    return room, _decoded(room, room.read(), _Table)


def _decoded(table: Extent, text: bytes | msgspec.Raw, kind: type[_Decoded]) -> _Decoded:
    try:
        return msgspec.msgpack.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise table.source.error(table.offset, f"the kpack table is damaged: {error}") from None


def _frames(data: Extent) -> Sequence[Extent]:
    def length_at(offset: int) -> int:
        if offset + _LENGTH.size > data.end:
            raise data.source.error(offset, f"the compressed data is cut short at {data.end:#x}")
        return int(data.source.unpack(_LENGTH, offset, "a length")[0])

    frames, at, count = [], data.offset + _LENGTH.size, length_at(data.offset)
    if count > (limit := 1 << 20):
        raise data.source.error(data.offset, f"it claims {count} code objects; the loader's limit is {limit}")
    for _ in range(count):
        frames.append(Extent(data.source, at + _LENGTH.size, length_at(at)))
        if frames[-1].end > data.end:
            raise data.source.error(at, f"a code object runs past the end of the data, at {data.end:#x}")
        at = frames[-1].end
    return frames
