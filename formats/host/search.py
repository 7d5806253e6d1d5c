"""Searching sections that may be too large to read at once."""

from __future__ import annotations

from collections.abc import Iterator

from fatpack.formats.source import Extent


def search_windows(extent: Extent, overlap: int) -> Iterator[tuple[int, bytes]]:
    """Chunks with their positions in the extent. A match of up to `overlap` + 1 bytes is whole in one."""
    position, tail = 0, b""
    for chunk in extent.chunks():
        yield position - len(tail), tail + chunk
        position += len(chunk)
        tail = chunk[-overlap:]


def contains(extent: Extent, needle: bytes) -> bool:
    return any(needle in window for _, window in search_windows(extent, len(needle) - 1))
