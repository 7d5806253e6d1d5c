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
from contextlib import suppress
from enum import StrEnum
from types import ModuleType
from typing import Any

from fatpack.core.errors import InputError, ToolError
from fatpack.formats.fatbin.walk import skip_zeros
from fatpack.formats.patchwork import Patchwork, part, whole
from fatpack.formats.source import CHUNK_SIZE, Extent, Source

DEFLATE_LEVEL = 6
READ_SIZE = 1 << 14
_RAW_DEFLATE, _GZIP = -zlib.MAX_WBITS, zlib.MAX_WBITS + 16
_DEFLATE_WINDOW = 1 << zlib.MAX_WBITS
GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\x03"  # No name and no time.
_GZIP_TRAILER = struct.Struct("<II")  # CRC-32, size.
# Twice what the highest levels of xz and zstd need. Content of a known size fills no more than that.
_MAX_WINDOW_LOG, _ZSTD_WIDEST_WINDOW_LOG = 28, 31
ZSTD_LEVEL = 12
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Codec(StrEnum):
    DEFLATE = "deflate"
    ZLIB = "zlib"
    GZIP = "gzip"
    BZIP2 = "bzip2"
    XZ = "xz"
    LZ4 = "lz4"
    LZMA = "lzma"
    ZSTD = "zstd"


# The last is a frame to skip, with which pzstd begins.
_CODEC_OF_MAGIC = {
    b"\x1f\x8b": Codec.GZIP,
    b"BZh": Codec.BZIP2,
    b"\xfd7zXZ": Codec.XZ,
    ZSTD_MAGIC: Codec.ZSTD,
    b"\x50\x2a\x4d\x18": Codec.ZSTD,
}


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


def codec_of(source: Source) -> Codec | None:
    head = source.read(0, min(source.size, max(map(len, _CODEC_OF_MAGIC))))
    return next((codec for magic, codec in _CODEC_OF_MAGIC.items() if head.startswith(magic)), None)


def start_of(source: Source, size: int) -> bytes:
    """Of what a compressed file holds. It is shorter if the file is damaged, or is not compressed."""
    start = b""
    if codec := codec_of(source):
        with suppress(InputError):
            for chunk in expand(whole(source), codec, Profile()):
                if len(start := start + chunk[:size]) >= size:
                    break
    return start[:size]


def expand(
    room: Extent,
    codec: Codec,
    profile: Profile,
    size: int | None = None,
    step: int = READ_SIZE,
    *,
    is_padded: bool = False,
) -> Iterator[bytes]:
    """The content of the streams that fill `room`, or of as many as it takes to make `size` bytes.

    The caller must stop reading when there is too much. `is_padded` allows zeros after a stream.
    """
    at = made = 0
    while at < room.size and (size is None or made < size):
        (decoder, errors), start = _decoder(codec, is_sized=size is not None), at
        try:
            while not decoder.eof:
                block = part(room, at, min(step, room.size - at)).read()
                if not block:
                    raise EOFError("it is cut short")
                at += len(block)
                for output in _outputs(decoder, block):
                    made += len(output)
                    yield output
                at -= len(decoder.unused_data or b"") if decoder.eof else 0
                profile.mark(made, at)
        except (errors, EOFError) as error:
            place = room.offset + max(at - step, start)
            raise room.source.error(place, f"the {codec} stream is damaged: {error}") from None
        if is_padded:
            at = skip_zeros(room.source, room.offset + at, room.end) - room.offset


def compress(content: Patchwork, codec: Codec, jobs: int | None) -> Iterator[bytes]:
    if codec is Codec.DEFLATE:
        yield from deflate(content, jobs)
    elif codec is Codec.GZIP:
        yield from gzip(content, deflate(content, jobs))
    elif codec is Codec.XZ:
        from fatpack.formats import xz

        yield from xz.compress(content, jobs)
    elif codec is Codec.LZ4:
        import lz4.frame

        yield (encoder := lz4.frame.LZ4FrameCompressor()).begin(content.size)
        yield from run(encoder, content)
    else:
        yield from run(_encoder(codec), content)


def checked(chunks: Iterator[bytes], codec: Codec, content: Patchwork) -> Iterator[bytes]:
    """Those of one stream. They are expanded as they pass, while the encoder's threads work ahead."""
    (decoder, errors), at = _decoder(codec, is_sized=False), 0
    fault = ToolError(f"nothing was changed, because a new {codec} stream is faulty", "staged-check")
    for chunk in filter(None, chunks):  # zstd gives up after a few calls with no input.
        try:
            for output in _outputs(decoder, chunk):
                if output != content.read(at, min(at + len(output), content.size)):
                    raise fault
                at += len(output)
        except errors:
            raise fault from None
        yield chunk
    if not decoder.eof or at != content.size:
        raise fault


def gzip(content: Patchwork, deflated: Iterator[bytes], header: bytes = GZIP_HEADER) -> Iterator[bytes]:
    yield header
    yield from deflated
    yield _GZIP_TRAILER.pack(crc32(content.chunks()), content.size % (1 << 32))


def deflate_as_one(content: Patchwork, level: int) -> Iterator[bytes]:
    """On one core, with the bytes that other users of zlib get."""
    return run(zlib.compressobj(level, wbits=_RAW_DEFLATE), content)


def crc32(chunks: Iterator[bytes], start: int = 0) -> int:
    for chunk in chunks:
        start = zlib.crc32(chunk, start)
    return start


def _outputs(decoder: Any, block: bytes) -> Iterator[bytes]:
    while not decoder.eof and (output := decoder.decompress(block, CHUNK_SIZE)):
        yield output
        block = getattr(decoder, "unconsumed_tail", b"")  # Only zlib hands it back.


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


def run(encoder: Any, content: Patchwork) -> Iterator[bytes]:
    """On another thread, since one call may take seconds."""
    from fatpack.core.pool import thread_pool

    with thread_pool(1) as pool:
        for chunk in content.chunks():
            yield pool.submit(encoder.compress, chunk).result()
        yield pool.submit(encoder.flush).result()


def deflate(content: Patchwork, jobs: int | None, level: int = DEFLATE_LEVEL) -> Iterator[bytes]:
    """Each block is primed with the end of the one before, and ends on a byte, so they join into one."""
    from fatpack.core.pool import map_in_order

    def block(start: int) -> bytes:
        end = min(start + CHUNK_SIZE, content.size)
        primer = content.read(max(0, start - _DEFLATE_WINDOW), start)
        encoder = zlib.compressobj(level, wbits=_RAW_DEFLATE, zdict=primer)
        data = encoder.compress(content.read(start, end))
        return data + encoder.flush(zlib.Z_FINISH if end == content.size else zlib.Z_SYNC_FLUSH)

    return map_in_order(block, range(0, max(content.size, 1), CHUNK_SIZE), jobs)
