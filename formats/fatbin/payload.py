"""Where an image's bytes are, and CUDA's two ways of compressing them."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from enum import StrEnum
from types import ModuleType

from fatpack.formats.patchwork import part, whole
from fatpack.formats.source import Extent, Source

# With these levels the bytes are those of NVIDIA's fatbinary.
_ZSTD_LEVEL, _LZ4_LEVEL = 5, 3


class PayloadCodec(StrEnum):
    LZ4 = "lz4"
    ZSTD = "zstd"


@dataclass(frozen=True)
class Payload:
    """`stored_size` bytes at `offset` expand to `plain_size`. The image is `size` of those, from `start`."""

    offset: int  # From the start of the fat binary.
    stored_size: int
    codec: PayloadCodec | None
    plain_size: int
    start: int
    size: int

    @classmethod
    def plain(cls, offset: int, size: int) -> Payload:
        return cls(offset, size, None, size, 0, size)


def expand(fatbin: Extent, payload: Payload) -> Extent:
    stored = part(fatbin, payload.offset, payload.stored_size)
    if payload.codec is not None:
        decompress = _decompress_zstd if payload.codec is PayloadCodec.ZSTD else _decompress_lz4
        plain = decompress(stored.read(), payload.plain_size)
        if plain is None or len(plain) != payload.plain_size:
            problem = (
                f"the {payload.codec} data does not expand to the {payload.plain_size} bytes that it claims"
            )
            raise stored.source.error(stored.offset, problem)
        stored = whole(Source.of_bytes(stored.source.name, plain))
    return part(stored, payload.start, payload.size)


def compress(plain: bytes, codec: PayloadCodec) -> bytes:
    if codec is PayloadCodec.ZSTD:
        return bytes(_zstd().compress(plain, _ZSTD_LEVEL))
    import lz4.block

    return bytes(lz4.block.compress(plain, "high_compression", compression=_LZ4_LEVEL, store_size=False))


def _decompress_zstd(stored: bytes, size: int) -> bytes | None:
    zstd = _zstd()
    try:
        return bytes(zstd.ZstdDecompressor().decompress(stored, size + 1))
    except zstd.ZstdError:
        return None


def _decompress_lz4(stored: bytes, size: int) -> bytes | None:
    import lz4.block

    try:
        return bytes(lz4.block.decompress(stored, size))
    except (lz4.block.LZ4BlockError, OverflowError):
        return None


def _zstd() -> ModuleType:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd
