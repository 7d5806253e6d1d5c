"""Compressed streams, expanded a little at a time and made on several cores.

What is made depends only on the content: work is split at fixed offsets, whatever the number of jobs.
"""

from __future__ import annotations

import struct
import sys
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from enum import StrEnum
from types import ModuleType
from typing import Any

from fatpack.formats.patchwork import Patchwork, part
from fatpack.formats.source import CHUNK_SIZE, Extent

DEFLATE_LEVEL = 6
READ_SIZE = 1 << 14
_RAW_DEFLATE, _GZIP = -zlib.MAX_WBITS, zlib.MAX_WBITS + 16
_DEFLATE_WINDOW = 1 << zlib.MAX_WBITS
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\x03"  # No name and no time.
_GZIP_TRAILER = struct.Struct("<II")  # CRC-32, size.
# Twice what the highest levels of xz and zstd need. Content of a known size fills no more than that.
_MAX_WINDOW_LOG, _ZSTD_WIDEST_WINDOW_LOG = 28, 31
ZSTD_LEVEL = 12


class Codec(StrEnum):
    DEFLATE = "deflate"
    ZLIB = "zlib"
    GZIP = "gzip"
    BZIP2 = "bzip2"
    XZ = "xz"
    LZ4 = "lz4"
    LZMA = "lzma"
    ZSTD = "zstd"


class Profile:
    """How much of a stream had been read as each part of its content came out."""

    def __init__(self) -> None:
        self._plain, self._stored = array("Q", [0]), array("Q", [0])

    @property
    def stored_size(self) -> int:
        return self._stored[-1]

    def mark(self, plain: int, stored: int) -> None:
        if plain == self._plain[-1] and plain:
            self._stored[-1] = stored
        elif plain:
            self._plain.append(plain)
            self._stored.append(stored)

    def stored_between(self, start: int, end: int) -> range:
        """About where that content lies in the stream."""
        return range(self._stored_at(start), self._stored_at(end))

    def _stored_at(self, offset: int) -> int:
        after = bisect_right(self._plain, offset)
        if after == len(self._plain):
            return self.stored_size
        (plain, plain_end), (stored, stored_end) = (
            it[after - 1 : after + 1] for it in (self._plain, self._stored)
        )
        return stored + (stored_end - stored) * (offset - plain) // (plain_end - plain)


def zstd() -> ModuleType:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def expand(
    room: Extent, codec: Codec, profile: Profile, size: int | None = None, step: int = READ_SIZE
) -> Iterator[bytes]:
    """The content of the streams that fill `room`, or of as many as it takes to make `size` bytes.

    The caller must stop reading when there is too much.
    """
    at = made = 0
    while at < room.size and (size is None or made < size):
        decoder, errors = _decoder(codec, is_sized=size is not None)
        try:
            while not decoder.eof:
                block = part(room, at, min(step, room.size - at)).read()
                if not block:
                    raise EOFError("it is cut short")
                at += len(block)
                while not decoder.eof and (output := decoder.decompress(block, CHUNK_SIZE)):
                    made += len(output)
                    yield output
                    block = getattr(decoder, "unconsumed_tail", b"")  # Only zlib hands it back.
                at -= len(decoder.unused_data or b"") if decoder.eof else 0
                profile.mark(made, at)
        except (errors, EOFError) as error:
            raise room.source.error(room.offset, f"the {codec} stream is damaged: {error}") from None


def compress(content: Patchwork, codec: Codec, jobs: int | None) -> Iterator[bytes]:
    if codec is Codec.DEFLATE:
        yield from _deflate(content, jobs)
    elif codec is Codec.GZIP:
        yield _GZIP_HEADER
        yield from _deflate(content, jobs)
        yield _GZIP_TRAILER.pack(crc32(content.chunks()), content.size % (1 << 32))
    elif codec is Codec.XZ:
        from fatpack.formats import xz

        yield from xz.compress(content, jobs)
    elif codec is Codec.LZ4:
        import lz4.frame

        yield (encoder := lz4.frame.LZ4FrameCompressor()).begin(content.size)
        yield from _run(encoder, content)
    else:
        yield from _run(_encoder(codec), content)


def deflate_as_one(content: Patchwork, level: int) -> Iterator[bytes]:
    """On one core, with the bytes that other users of zlib get."""
    return _run(zlib.compressobj(level, wbits=_RAW_DEFLATE), content)


def crc32(chunks: Iterator[bytes], start: int = 0) -> int:
    for chunk in chunks:
        start = zlib.crc32(chunk, start)
    return start


def _decoder(codec: Codec, *, is_sized: bool) -> tuple[Any, type[Exception]]:
    if codec is Codec.ZSTD:
        window_log = _ZSTD_WIDEST_WINDOW_LOG if is_sized else _MAX_WINDOW_LOG
        options = {zstd().DecompressionParameter.window_log_max: window_log}
        return zstd().ZstdDecompressor(options=options), zstd().ZstdError
    if codec is Codec.BZIP2:
        import bz2

        return bz2.BZ2Decompressor(), OSError
    if codec is Codec.LZ4:
        import lz4.frame

        return lz4.frame.LZ4FrameDecompressor(), RuntimeError
    if codec in (Codec.XZ, Codec.LZMA):
        import lzma

        return lzma.LZMADecompressor(memlimit=1 << _MAX_WINDOW_LOG), lzma.LZMAError
    bits = {Codec.DEFLATE: _RAW_DEFLATE, Codec.GZIP: _GZIP, Codec.ZLIB: zlib.MAX_WBITS}[codec]
    return zlib.decompressobj(bits), zlib.error


def _encoder(codec: Codec) -> Any:
    if codec is Codec.ZSTD:
        return zstd().ZstdCompressor(ZSTD_LEVEL)
    if codec is Codec.BZIP2:
        import bz2

        return bz2.BZ2Compressor()
    if codec is Codec.LZMA:
        import lzma

        return lzma.LZMACompressor(lzma.FORMAT_ALONE)
    return zlib.compressobj()


def _run(encoder: Any, content: Patchwork) -> Iterator[bytes]:
    yield from map(encoder.compress, content.chunks())
    yield encoder.flush()


def _deflate(content: Patchwork, jobs: int | None) -> Iterator[bytes]:
    """Each block is primed with the end of the one before, and ends on a byte, so they join into one."""
    from fatpack.core.pool import map_in_order

    def block(start: int) -> bytes:
        end = min(start + CHUNK_SIZE, content.size)
        primer = content.read(max(0, start - _DEFLATE_WINDOW), start)
        encoder = zlib.compressobj(DEFLATE_LEVEL, wbits=_RAW_DEFLATE, zdict=primer)
        data = encoder.compress(content.read(start, end))
        return data + encoder.flush(zlib.Z_FINISH if end == content.size else zlib.Z_SYNC_FLUSH)

    return map_in_order(block, range(0, max(content.size, 1), CHUNK_SIZE), jobs)
