"""One bzip2 stream, made and expanded on several cores.

Joined streams would be simpler, but some readers of conda's packages, and `tarfile` on a pipe, stop after the
first. Blocks are independent, though they start at any bit.
"""

from __future__ import annotations

import bz2
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice, pairwise
from typing import NamedTuple

from fatpack.core.pool import map_in_order
from fatpack.formats.host.search import find_all
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source
from fatpack.formats.streams import Profile

_BYTES_A_LEVEL = 98_000  # A block holds 100,000 a level, after a coding of runs that may lengthen them a bit.
_HEADER_SIZE = 4
_FIRST_CRC = slice(10, 14)
_END, _END_BITS, _CRC_BITS = 0x177245385090, 48, 32
_START = 0x314159265359  # Of a block. It is as long as the mark of the end, and a checksum follows both.
_LEAST_AVERAGE_BLOCK, _LARGEST_BLOCK = 1 << 10, 2 << 20
_LARGEST_CONTENT = 48 << 20  # Of a block that is all runs.
_EXPANDERS = 2
_CRC_MASK = (1 << _CRC_BITS) - 1


class _Block(NamedTuple):
    bits: int
    length: int
    crc: int


def compress(content: Patchwork, level: int, jobs: int | None) -> Iterator[bytes]:
    step = level * _BYTES_A_LEVEL

    def blocks_at(start: int) -> list[_Block]:
        return _blocks(content.read(start, min(start + step, content.size)), level)

    blocks = map_in_order(blocks_at, range(0, content.size, step), jobs)
    return _stream(b"BZh%d" % level, (block for each in blocks for block in each))


def block_edges(source: Source) -> Sequence[int]:
    """The bit at which each block starts, and then the end. Empty unless it is one sound, ordinary stream."""
    most = source.size // _LEAST_AVERAGE_BLOCK
    starts = sorted(it for shift in range(8) for it in _bits_with(source, _START, shift, most))
    last = 8 * source.size - _END_BITS - _CRC_BITS
    ends = [at for at in range(max(last - 7, 0), last + 1) if _bits(source, at, _END_BITS) == _END]
    edges = [*starts, *ends]
    if starts[:1] != [8 * _HEADER_SIZE] or len(ends) != 1 or len(starts) > most:
        return ()
    if not all(_END_BITS + _CRC_BITS < end - start < 8 * _LARGEST_BLOCK for start, end in pairwise(edges)):
        return ()
    *crcs, total = (_bits(source, at + _END_BITS, _CRC_BITS) for at in edges)
    return edges if reduce(_combined, crcs, 0) == total else ()  # So no block is missing, or imagined.


def expand(source: Source, edges: Sequence[int], profile: Profile) -> Iterator[bytes]:
    """Each block as a stream of its own."""
    header = source.read(0, _HEADER_SIZE)

    def content(span: tuple[int, int]) -> bytes:
        start, length = span[0], span[1] - span[0]
        block = _Block(_bits(source, start, length), length, _bits(source, start + _END_BITS, _CRC_BITS))
        decoder = bz2.BZ2Decompressor()
        with suppress(OSError):
            plain = decoder.decompress(b"".join(_stream(header, [block])), _LARGEST_CONTENT)
            if decoder.eof and not decoder.unused_data:
                return plain
        raise source.error(start // 8, "the bzip2 stream is damaged: this block does not expand")

    made = 0
    for end, chunk in zip(edges[1:], map_in_order(content, pairwise(edges), _EXPANDERS), strict=True):
        profile.mark(made := made + len(chunk), end // 8)
        yield chunk


def _bits(source: Source, start: int, length: int) -> int:
    end = start + length
    data = source.read(start // 8, (end + 7) // 8 - start // 8)
    return int.from_bytes(data) >> -end % 8 & (1 << length) - 1


def _bits_with(source: Source, mark: int, shift: int, most: int) -> Iterator[int]:
    """Where it starts that far into a byte. The five bytes after that one are then wholly its own."""
    middle = (mark << 8 - shift).to_bytes(7)[1:6]
    for at in (8 * (it - 1) + shift for it in islice(find_all(whole(source), middle), most + 1)):
        if 0 <= at <= 8 * source.size - _END_BITS and _bits(source, at, _END_BITS) == mark:
            yield at


def _combined(total: int, crc: int) -> int:
    return (total << 1 | total >> _CRC_BITS - 1) & _CRC_MASK ^ crc


def _stream(header: bytes, blocks: Iterable[_Block]) -> Iterator[bytes]:
    yield header
    bits = length = crc = 0
    for block in blocks:
        crc = _combined(crc, block.crc)
        bits, (whole_bytes, length) = bits << block.length | block.bits, divmod(length + block.length, 8)
        yield (bits >> length).to_bytes(whole_bytes)
        bits &= (1 << length) - 1
    bits, length = (bits << _END_BITS | _END) << _CRC_BITS | crc, length + _END_BITS + _CRC_BITS
    yield (bits << -length % 8).to_bytes((length + 7) // 8)


def _blocks(data: bytes, level: int) -> list[_Block]:
    """A stream has just one block if it ends with that block's checksum."""
    stream = bz2.compress(data, level)
    crc, bits = int.from_bytes(stream[_FIRST_CRC]), int.from_bytes(stream[_HEADER_SIZE:])
    tail = int.from_bytes(stream[-(_END_BITS + _CRC_BITS) // 8 - 1 :])
    for padding in range(8):
        if tail >> padding & (1 << _END_BITS + _CRC_BITS) - 1 == _END << _CRC_BITS | crc:
            cut = padding + _END_BITS + _CRC_BITS
            return [_Block(bits >> cut, 8 * (len(stream) - _HEADER_SIZE) - cut, crc)]
    middle = len(data) // 2
    return _blocks(data[:middle], level) + _blocks(data[middle:], level)
