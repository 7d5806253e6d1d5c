"""Searching sections that may be too large to read at once."""

from __future__ import annotations

from collections.abc import Iterator

from fatpack.formats.source import CHUNK_SIZE, Extent


def search_windows(extent: Extent, overlap: int) -> Iterator[tuple[int, bytes]]:
    """Chunks with their positions in the extent. A match of up to `overlap` + 1 bytes is whole in one."""
    for position in range(0, extent.size, CHUNK_SIZE):
        start, end = max(position - overlap, 0), min(position + CHUNK_SIZE, extent.size)
        yield start, extent.source.read(extent.offset + start, end - start)


def find_all(extent: Extent, needle: bytes) -> Iterator[int]:
    for position, window in search_windows(extent, len(needle) - 1):
        at = -1
        while (at := window.find(needle, at + 1)) >= 0:
            yield position + at


def contains(extent: Extent, needle: bytes) -> bool:
    return next(find_all(extent, needle), None) is not None
