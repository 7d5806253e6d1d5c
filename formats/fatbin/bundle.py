"""Plain offload bundles: a table of named entries, then their contents."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import gcd

from fatpack.formats.fatbin.model import MANIFEST_ID, Entry
from fatpack.formats.patchwork import Patchwork, part
from fatpack.formats.source import Extent, Piece, align_up

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
ALIGNMENT = 4096  # Of bundles in a section and of images in a bundle, as clang lays them out for HIP.
RUNTIME_HEADER_LIMIT = 4096  # HIP 6 reads no more of a plain bundle's table than this.
_MANIFEST_ALIGNMENT = 8
MAX_ENTRIES = 4096
MAX_ID_SIZE = 1024

_HEADER = struct.Struct("<24sQ")  # Magic, entry count.
_ENTRY = struct.Struct("<QQQ")  # Content offset, content size, id size. The id follows.
_ID_ENCODING = "latin-1"  # Any bytes survive it, one character each.


def table_size(ids: Sequence[str]) -> int:
    return _HEADER.size + sum(_ENTRY.size + len(entry_id) for entry_id in ids)


def bundle_size(entries: Sequence[Entry]) -> int:
    return max([table_size([entry.id for entry in entries]), *(entry.end for entry in entries)])


def entry_count(room: Extent) -> int:
    """Of the bundle that starts `room`."""
    if room.size < _HEADER.size:
        raise room.source.error(room.offset, f"the bundle header is cut short at {room.end:#x}")
    magic, count = room.source.unpack(_HEADER, room.offset, "the bundle header")
    if magic != MAGIC:
        raise room.source.error(room.offset, "this is not an offload bundle")
    if count > MAX_ENTRIES:
        raise room.source.error(room.offset, f"the bundle claims {count} entries; the limit is {MAX_ENTRIES}")
    return int(count)


def measure(room: Extent, count: int) -> int:
    """The size of the bundle that starts `room`, at a small part of the cost of its entries."""
    size = table_end = _HEADER.size
    for entry_id, offset, length in _rows(room, count):
        size, table_end = max(size, offset + length), table_end + _ENTRY.size + len(entry_id)
    return max(size, table_end)


def read_entries(room: Extent) -> tuple[Entry, ...]:
    """The table of the bundle that starts `room` and must fit in it."""
    source, entries = room.source, [Entry(*row) for row in _rows(room, entry_count(room))]
    taken = table_size([entry.id for entry in entries])
    for entry in sorted((entry for entry in entries if entry.size), key=lambda entry: entry.offset):
        if entry.offset < taken:
            problem = f"entry {entry.id!r} overlaps the bundle's table or another entry"
            raise source.error(room.offset + entry.offset, problem)
        taken = entry.end
    return tuple(entries)


def lay_out(plain: Extent, kept: Sequence[Entry], added: Sequence[tuple[str, bytes | Extent]]) -> Patchwork:
    """A bundle of the `kept` entries of `plain`, which move only to make room for the table, then `added`.

    The last entry added also ends the bundle: runtimes and roc-obj-ls take the bundle's size from it.
    """
    needed = table_size([*(entry.id for entry in kept), *(entry_id for entry_id, _ in added)])
    available = min((entry.offset for entry in kept if entry.size), default=needed)
    shift = align_up(max(0, needed - available), ALIGNMENT)
    placed = [(replace(it, offset=it.offset + shift), part(plain, it.offset, it.size)) for it in kept]
    return _followed_by(placed, added, needed, ALIGNMENT)


def of_entries(entries: Sequence[tuple[str, bytes | Extent]]) -> Patchwork:
    return _followed_by([], entries, table_size([entry_id for entry_id, _ in entries]), ALIGNMENT)


def close_up(plain: Extent, kept: Sequence[Entry], added: Sequence[tuple[str, bytes | Extent]]) -> Patchwork:
    """The same without the gaps that removed entries leave, and aligned no more than `plain` is."""
    entries = [*((it.id, part(plain, it.offset, it.size)) for it in kept), *added]
    alignment = gcd(ALIGNMENT, *(entry.offset for entry in kept if entry.size))
    return _followed_by([], entries, table_size([entry_id for entry_id, _ in entries]), alignment)


def _rows(room: Extent, count: int) -> Iterator[tuple[str, int, int]]:
    """Each entry's id, offset and size."""
    table = part(room, 0, min(room.size, _HEADER.size + count * (_ENTRY.size + MAX_ID_SIZE))).read()
    source, at = room.source, _HEADER.size
    for _ in range(count):
        start, text = room.offset + at, at + _ENTRY.size
        if text > len(table):
            raise source.error(start, f"a bundle entry is cut short at {room.end:#x}")
        offset, size, id_size = _ENTRY.unpack_from(table, at)
        if id_size > MAX_ID_SIZE:
            raise source.error(start, f"an entry's id claims {id_size} bytes; the limit is {MAX_ID_SIZE}")
        if (at := text + id_size) > len(table):
            raise source.error(room.offset + text, f"an entry's id is cut short at {room.end:#x}")
        entry_id = table[text:at].decode(_ID_ENCODING)
        if offset + size > room.size:
            where = f"{size} bytes at {room.offset + offset:#x}"
            raise source.error(start, f"entry {entry_id!r} ({where}) runs past the end, at {room.end:#x}")
        yield entry_id, offset, size


def _followed_by(
    placed: Sequence[tuple[Entry, Extent]],
    added: Sequence[tuple[str, bytes | Extent]],
    table_end: int,
    alignment: int,
) -> Patchwork:
    entries = [entry for entry, _ in placed]
    contents: list[bytes | Extent] = [content for _, content in placed]
    end = max(table_end, bundle_size(entries))
    for entry_id, content in added:
        offset = align_up(end, _MANIFEST_ALIGNMENT if entry_id == MANIFEST_ID else alignment)
        entries.append(Entry(entry_id, offset, len(content)))
        contents.append(content)
        end = entries[-1].end

    rows = (
        _ENTRY.pack(each.offset, each.size, len(each.id)) + each.id.encode(_ID_ENCODING) for each in entries
    )
    table = Piece(0, _HEADER.pack(MAGIC, len(entries)) + b"".join(rows))
    pieces = (Piece(entry.offset, content) for entry, content in zip(entries, contents, strict=True))
    return Patchwork.stack([table, *pieces], end)
