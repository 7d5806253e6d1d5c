"""A file that exists only as pieces of other files, until it is written or hashed."""

from __future__ import annotations

import io
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from operator import attrgetter
from typing import BinaryIO, cast

from fatpack.core.frozen import frozen
from fatpack.formats.source import CHUNK_SIZE, Extent, Piece, Source

_START = attrgetter("offset")


@frozen
class Patchwork:
    """`size` bytes: `pieces` in order and without overlap, and zeros between them."""

    pieces: tuple[Piece, ...]
    size: int

    @classmethod
    def of(cls, content: bytes | Extent) -> Patchwork:
        return cls((Piece(0, content),) if len(content) else (), len(content))

    @classmethod
    def stack(cls, pieces: Iterable[Piece], size: int) -> Patchwork:
        """What shows when each piece is laid over those before it."""
        shown: list[Piece] = []
        for piece in pieces:
            if len(piece.content):
                hidden = _touching(shown, piece.offset, piece.end)
                before = [_clip(old, 0, piece.offset) for old in shown[hidden] if old.offset < piece.offset]
                after = [_clip(old, piece.end, old.end) for old in shown[hidden] if old.end > piece.end]
                shown[hidden] = [*before, piece, *after]
        return cls(tuple(shown), size)

    @classmethod
    def joining(cls, pieces: Iterable[Piece], size: int) -> Patchwork:
        """Pieces that are neighbours in their source too become one, which is then copied in one call."""
        joined: list[Piece] = []
        for piece in pieces:
            last, new = (
                joined[-1].content if joined and joined[-1].end == piece.offset else b"",
                piece.content,
            )
            if (
                isinstance(last, Extent)
                and isinstance(new, Extent)
                and part(last, last.size, new.size) == new
            ):
                joined[-1] = Piece(joined[-1].offset, part(last, 0, last.size + new.size))
            else:
                joined.append(piece)
        return cls(tuple(joined), size)

    def at(self, offset: int) -> list[Piece]:
        """The pieces, for a larger patchwork that holds this one at `offset`."""
        return [Piece(offset + piece.offset, piece.content) for piece in self.pieces]

    def between(self, start: int, end: int) -> list[Piece]:
        return [_clip(piece, start, end) for piece in self.pieces[_touching(self.pieces, start, end)]]

    def gaps(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The start and end of each run that no piece fills."""
        for piece in self.between(start, end):
            if piece.offset > start:
                yield start, piece.offset
            start = piece.end
        if end > start:
            yield start, end

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        end = self.size if end is None else end
        for piece in [*self.between(start, end), Piece(end, b"")]:
            for at in range(start, piece.offset, CHUNK_SIZE):
                yield bytes(min(CHUNK_SIZE, piece.offset - at))
            yield from piece.content.chunks() if isinstance(piece.content, Extent) else [piece.content]
            start = piece.end

    def read(self, start: int, end: int) -> bytes:
        return b"".join(self.chunks(start, end))

    def as_source(self, name: str) -> Source:
        only = self.pieces[0].content if len(self.pieces) == 1 else None
        if isinstance(only, Extent) and only.size == self.size:
            return window(name, only)
        return Source(name, self.size, lambda at, size: self.read(at, at + size))

    def resolved(self, source: Source, content: Patchwork) -> Patchwork:
        """The same bytes without `source`, which is `content.as_source()`."""
        pieces: list[Piece] = []
        for piece in self.pieces:
            if isinstance(piece.content, Extent) and piece.content.source is source:
                shift = piece.offset - piece.content.offset
                inner = content.between(piece.content.offset, piece.content.end)
                pieces += (Piece(each.offset + shift, each.content) for each in inner)
            else:
                pieces.append(piece)
        return Patchwork(tuple(pieces), self.size)

    def has_same_bytes(self, other: Patchwork) -> bool:
        from fatpack.core.pool import thread_pool

        def same_between(start: int, end: int) -> bool:
            # Cut where the pieces end, so that each side is one read and nothing is joined.
            pieces = (*self.between(start, end), *other.between(start, end))
            edges = {edge for piece in pieces for edge in (piece.offset, piece.end)}
            spans = pairwise(sorted({*range(start, end, CHUNK_SIZE), *edges, end}))
            return all(list(self.chunks(*span)) == list(other.chunks(*span)) for span in spans)

        middle = self.size // 2
        with thread_pool(2) as pool:
            return self.size == other.size and all(pool.map(same_between, (0, middle), (middle, self.size)))


def whole(source: Source) -> Extent:
    return Extent(source, 0, source.size)


def part(extent: Extent, offset: int, size: int) -> Extent:
    return Extent(extent.source, extent.offset + offset, size)


def window(name: str, extent: Extent) -> Source:
    """`extent` as a source of its own, read in place."""
    return Source(name, extent.size, lambda at, size: extent.source.read(extent.offset + at, size))


def as_file(extent: Extent, before_reading: Callable[[Extent], None] = lambda _: None) -> BinaryIO:
    """For a library that wants a file object. `before_reading` may refuse what that asks for."""
    return cast(BinaryIO, _Stream(extent, before_reading))


class _Stream:
    """As much of a stream as `zipfile` and `tarfile` use."""

    def __init__(self, extent: Extent, before_reading: Callable[[Extent], None]) -> None:
        self._extent, self._position, self._before_reading = extent, 0, before_reading

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._extent.size}[whence]
        if base + offset < 0:
            raise OSError("a position before the start")
        self._position = base + offset
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self._extent.size - self._position, 0)
        if not left:
            return b""
        wanted = part(self._extent, self._position, left if size < 0 else min(size, left))
        self._before_reading(wanted)
        self._position += wanted.size
        return wanted.read()


def _touching(pieces: list[Piece] | tuple[Piece, ...], start: int, end: int) -> slice:
    first = bisect_right(pieces, start, key=_START)
    first -= first > 0 and pieces[first - 1].end > start
    return slice(first, bisect_left(pieces, end, key=_START) if end > start else first)


def _clip(piece: Piece, start: int, end: int) -> Piece:
    if start <= piece.offset and piece.end <= end:
        return piece
    start, end = max(start, piece.offset), min(end, piece.end)
    if isinstance(piece.content, Extent):
        return Piece(start, part(piece.content, start - piece.offset, end - start))
    return Piece(start, piece.content[start - piece.offset : end - piece.offset])
