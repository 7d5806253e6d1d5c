"""One bzip2 stream, made on several cores.

Joined streams would be simpler, but some readers of conda's packages, and `tarfile` on a pipe, stop after the
first. Blocks are independent, though they start at any bit.
"""

from __future__ import annotations

import bz2
from collections.abc import Iterator
from typing import NamedTuple

from fatpack.core.pool import map_in_order
from fatpack.formats.patchwork import Patchwork

_BYTES_A_LEVEL = 98_000  # A block holds 100,000 a level, after a coding of runs that may lengthen them a bit.
_HEADER_SIZE = 4
_FIRST_CRC = slice(10, 14)
_END, _END_BITS, _CRC_BITS = 0x177245385090, 48, 32
_CRC_MASK = (1 << _CRC_BITS) - 1


class _Block(NamedTuple):
    bits: int
    length: int
    crc: int


def compress(content: Patchwork, level: int, jobs: int | None) -> Iterator[bytes]:
    step = level * _BYTES_A_LEVEL

    def blocks_at(start: int) -> list[_Block]:
        return _blocks(content.read(start, min(start + step, content.size)), level)

    yield b"BZh%d" % level
    bits = length = crc = 0
    for blocks in map_in_order(blocks_at, range(0, content.size, step), jobs):
        for block in blocks:
            crc = (crc << 1 | crc >> _CRC_BITS - 1) & _CRC_MASK ^ block.crc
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
