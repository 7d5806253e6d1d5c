"""One xz stream of independent blocks, laid out as liblzma's threaded encoder, and so dpkg-deb, does it.

Python has only the one-core encoder, and dpkg reads only the first of several streams.
"""

from __future__ import annotations

import lzma
import struct
import zlib
from collections.abc import Iterator

from fatpack.core.pool import job_count, map_in_order
from fatpack.formats.patchwork import Patchwork

_BLOCK_SIZE = 24 << 20  # Three dictionaries of the default preset.
_MAX_JOBS = 8  # Each takes 150 MB.
_STREAM_HEADER_SIZE = _STREAM_FOOTER_SIZE = 12
_FLAGS = bytes([0, lzma.CHECK_CRC64])
_CHECK_SIZE = 8
_BLOCK_HEADER_SIZE = 20  # With room for the sizes of the largest block.
_HAS_BOTH_SIZES = 0xC0
_LZMA2_FILTER = b"\x21\x01\x16"  # Its id, one byte of properties, and an 8 MiB dictionary.
_WORD = struct.Struct("<I")


def compress(content: Patchwork, jobs: int | None) -> Iterator[bytes]:
    starts = range(0, content.size, _BLOCK_SIZE)
    plain = (range(start, min(start + _BLOCK_SIZE, content.size)) for start in starts)
    yield b"\xfd7zXZ\0" + _sealed(_FLAGS)
    index = b"\0" + _number(len(starts))
    for block, record in map_in_order(lambda it: _block(content, it), plain, min(job_count(jobs), _MAX_JOBS)):
        index += record
        yield block
    index = _sealed(_padded(index))
    footer = _WORD.pack(len(index) // _WORD.size - 1) + _FLAGS
    yield index + _WORD.pack(zlib.crc32(footer)) + footer + b"YZ"


def _block(content: Patchwork, span: range) -> tuple[bytes, bytes]:
    """The block of a stream of its own, under a header that has its sizes, and its record for the index."""
    stream = lzma.compress(content.read(span.start, span.stop), check=lzma.CHECK_CRC64)
    (index_words,) = _WORD.unpack_from(stream, len(stream) - _STREAM_FOOTER_SIZE + _WORD.size)
    index_start = len(stream) - _STREAM_FOOTER_SIZE - (index_words + 1) * _WORD.size
    header_size = (stream[_STREAM_HEADER_SIZE] + 1) * _WORD.size
    body = stream[_STREAM_HEADER_SIZE + header_size : index_start]
    stored = _read_number(stream[index_start + 2 :]) - header_size - _CHECK_SIZE
    fields = (
        bytes([_BLOCK_HEADER_SIZE // _WORD.size - 1, _HAS_BOTH_SIZES]) + _number(stored) + _number(len(span))
    )
    header = _sealed((fields + _LZMA2_FILTER).ljust(_BLOCK_HEADER_SIZE - _WORD.size, b"\0"))
    return header + body, _number(len(header) + stored + _CHECK_SIZE) + _number(len(span))


def _sealed(data: bytes) -> bytes:
    return data + _WORD.pack(zlib.crc32(data))


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % _WORD.size)


def _number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)


def _read_number(data: bytes) -> int:
    return data[0] if data[0] < 0x80 else data[0] & 0x7F | _read_number(data[1:]) << 7
