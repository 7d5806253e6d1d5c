"""Plain offload bundles: a table of named entries, then their contents."""

from __future__ import annotations

import struct
from collections.abc import Sequence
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


def read_entries(room: Extent) -> tuple[Entry, ...]:
    """The table of the bundle that starts `room` and must fit in it."""
    source, at = room.source, room.offset

    def take(size: int, what: str) -> bytes:
        nonlocal at
        if at + size > room.end:
            raise source.error(at, f"{what} is cut short at {room.end:#x}")
        at += size
        return source.read(at - size, size)

    magic, count = _HEADER.unpack(take(_HEADER.size, "the bundle header"))
    if magic != MAGIC:
        raise source.error(room.offset, "this is not an offload bundle")
    if count > MAX_ENTRIES:
        raise source.error(room.offset, f"the bundle claims {count} entries; the limit is {MAX_ENTRIES}")
    entries = []
    for _ in range(count):
        start = at
        offset, size, id_size = _ENTRY.unpack(take(_ENTRY.size, "a bundle entry"))
        if id_size > MAX_ID_SIZE:
            raise source.error(start, f"an entry's id claims {id_size} bytes; the limit is {MAX_ID_SIZE}")
        entry = Entry(take(id_size, "an entry's id").decode(_ID_ENCODING), offset, size)
        if entry.end > room.size:
            where = f"{size} bytes at {room.offset + offset:#x}"
            raise source.error(start, f"entry {entry.id!r} ({where}) runs past the end, at {room.end:#x}")
        entries.append(entry)

    taken = at - room.offset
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


def close_up(plain: Extent, kept: Sequence[Entry], added: Sequence[tuple[str, bytes | Extent]]) -> Patchwork:
    """The same without the gaps that removed entries leave, and aligned no more than `plain` is."""
    entries = [*((it.id, part(plain, it.offset, it.size)) for it in kept), *added]
    alignment = gcd(ALIGNMENT, *(entry.offset for entry in kept if entry.size))
    return _followed_by([], entries, table_size([entry_id for entry_id, _ in entries]), alignment)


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
