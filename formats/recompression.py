"""Compress new content with the settings of the stream that it replaces, or old content to its old bytes."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import msgspec

from fatpack.core.pool import job_count
from fatpack.formats import streams
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.spool import Spool
from fatpack.formats.streams import Codec

_HEAD_SIZE = 1 << 10
_FIRST_MARK, _MARK_RATIO = 1 << 12, 4
# With no optional field but a name. The others describe the old bytes.
_GZIP_HEADER = re.compile(rb"\x1f\x8b\x08(\0.{6}|\x08.{6}[^\0]*\0)", re.DOTALL)
_GZIP_EFFORT, _LEVEL_OF_EFFORT = 8, {2: 9, 4: 1}
_HAS_SIZE, _IS_ONE_SEGMENT, _HAS_CHECKSUM = 0xE0, 0x20, 0x04
# A frame records no level, but each level has its window.
_LEVEL_OF_WINDOW = {19: 1, 20: 2, 21: 3, 22: 12, 23: 19}
_ZSTD_DEFAULT, _ZSTD_BEST = 3, 19
_WIDEST_PLAIN_WINDOW, _WIDEST_WINDOW = 23, 27  # Logarithms. zstd reads no wider one without an option.
_MAX_ZSTD_JOBS = 8


class Trace(msgspec.Struct, frozen=True):
    """Enough of a stream to tell early whether an encoder is making it again."""

    plain_size: int
    marks: list[int]  # The CRC-32s of ever longer starts of it.
    crc: int

    @classmethod
    def of(cls, stored: Patchwork, plain_size: int) -> Trace:
        marker = _Marker()
        for chunk in stored.chunks():
            marker.add(chunk)
        return cls(plain_size, marker.marks, marker.crc)


@dataclass(frozen=True)
class Model:
    """The stream to take after."""

    codec: Codec
    head: bytes

    @classmethod
    def of(cls, codec: Codec, stored: Patchwork) -> Model:
        return cls(codec, stored.read(0, min(stored.size, _HEAD_SIZE)))

    def compress(self, content: Patchwork, spool: Spool, jobs: int | None, past: Trace | None) -> Patchwork:
        """With the bytes that left the trace `past`, if one of the usual encoders makes them.

        The result is known to expand to `content`.
        """
        if past and past.plain_size == content.size:
            for attempt in self._usual_ways(content, jobs):
                if stored := _if_traced(streams.checked(attempt, self.codec, content), past, spool):
                    return stored
        return spool.keep_all(streams.checked(self._quickest_way(content, jobs), self.codec, content))

    def _quickest_way(self, content: Patchwork, jobs: int | None) -> Iterator[bytes]:
        if self.codec is Codec.GZIP:
            return streams.gzip(content, streams.deflate(content, jobs, self._gzip_level), self._gzip_header)
        if self.codec is Codec.BZIP2:
            from fatpack.formats import bzip2

            return bzip2.compress(content, self._bzip2_level, jobs)
        if self.codec is Codec.ZSTD:
            return self._zstd(content, None, min(job_count(jobs), _MAX_ZSTD_JOBS))
        return streams.compress(content, self.codec, jobs)

    def _usual_ways(self, content: Patchwork, jobs: int | None) -> Iterator[Iterator[bytes]]:
        if self.codec is Codec.DEFLATE:
            yield from (streams.deflate_as_one(content, level) for level in (6, 9, 1))
        elif self.codec is Codec.GZIP:
            yield streams.gzip(content, streams.deflate_as_one(content, self._gzip_level), self._gzip_header)
        elif self.codec is Codec.BZIP2:
            import bz2

            yield streams.run(bz2.BZ2Compressor(self._bzip2_level), content)
        elif self.codec is Codec.XZ:
            import lzma

            yield from (streams.run(lzma.LZMACompressor(preset=preset), content) for preset in (6, 9))
        elif self.codec is Codec.ZSTD:
            is_small = content.size <= 1 << _WIDEST_PLAIN_WINDOW  # Then its window tells nothing.
            for level in (_ZSTD_DEFAULT, _ZSTD_BEST) if is_small else (None,):
                for workers in (min(job_count(jobs), _MAX_ZSTD_JOBS), 0):
                    yield self._zstd(content, level, workers)

    @property
    def _gzip_header(self) -> bytes:
        match = _GZIP_HEADER.match(self.head)
        return match[0] if match else streams.GZIP_HEADER

    @property
    def _gzip_level(self) -> int:
        return _LEVEL_OF_EFFORT.get(self._gzip_header[_GZIP_EFFORT], streams.DEFLATE_LEVEL)

    @property
    def _bzip2_level(self) -> int:
        return int(self.head[3:4])

    def _zstd(self, content: Patchwork, level: int | None, workers: int) -> Iterator[bytes]:
        """The bytes are the same for any number of workers but none."""
        zstd = streams.zstd()
        flags, window = _zstd_frame(self.head)
        option = zstd.CompressionParameter
        options: dict[Any, int] = {
            option.compression_level: level or _LEVEL_OF_WINDOW.get(window, _ZSTD_BEST),
            option.checksum_flag: bool(flags & _HAS_CHECKSUM),
            option.nb_workers: workers,
        }
        if window > _WIDEST_PLAIN_WINDOW:
            options[option.window_log] = min(window, _WIDEST_WINDOW)
            options[option.enable_long_distance_matching] = True
        encoder = zstd.ZstdCompressor(options=options)
        if flags & _HAS_SIZE:
            encoder.set_pledged_input_size(content.size)
        return streams.run(encoder, content)


def _zstd_frame(head: bytes) -> tuple[int, int]:
    """The flags of the first frame with content, and the logarithm of its window, or 0 if it states none."""
    fields = head.partition(streams.ZSTD_MAGIC)[2]
    if len(fields) < 2:
        return _HAS_CHECKSUM, 0
    return fields[0], 0 if fields[0] & _IS_ONE_SEGMENT else 10 + (fields[1] >> 3)


class _Marker:
    def __init__(self) -> None:
        self.marks: list[int] = []
        self.crc = 0
        self._passed, self._next = 0, _FIRST_MARK

    def add(self, chunk: bytes) -> None:
        while self._next <= self._passed + len(chunk):
            self.marks.append(zlib.crc32(chunk[: self._next - self._passed], self.crc))
            self._next *= _MARK_RATIO
        self.crc, self._passed = zlib.crc32(chunk, self.crc), self._passed + len(chunk)


def _if_traced(chunks: Iterator[bytes], trace: Trace, spool: Spool) -> Patchwork | None:
    """It gives up at the first mark that differs."""
    marker = _Marker()

    def agrees(chunk: bytes) -> bool:
        marker.add(chunk)
        return marker.marks == trace.marks[: len(marker.marks)]

    stored = spool.keep_all(takewhile(agrees, chunks))
    return stored if (marker.marks, marker.crc) == (trace.marks, trace.crc) else None
