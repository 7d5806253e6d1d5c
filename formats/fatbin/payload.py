"""Where an image's bytes are, and CUDA's two ways of compressing them."""

from __future__ import annotations

from contextlib import suppress
from enum import StrEnum

from fatpack.core.frozen import frozen
from fatpack.formats.patchwork import part, whole
from fatpack.formats.source import Extent, Source

# With these levels the bytes are those of NVIDIA's fatbinary.
_ZSTD_LEVEL, _LZ4_LEVEL = 5, 3
_LZ4_MAX_LEVEL = 12


class PayloadCodec(StrEnum):
    LZ4 = "lz4"
    ZSTD = "zstd"


@frozen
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
        plain = _decompress(stored.read(), payload.codec, payload.plain_size)
        if plain is None or len(plain) != payload.plain_size:
            problem = (
                f"the {payload.codec} data does not expand to the {payload.plain_size} bytes that it claims"
            )
            raise stored.source.error(stored.offset, problem)
        stored = whole(Source.of_bytes(stored.source.name, plain))
    return part(stored, payload.start, payload.size)


def compress(plain: bytes, codec: PayloadCodec, level: int | None = None) -> bytes:
    if codec is PayloadCodec.ZSTD:
        from fatpack.formats.streams import zstd

        return bytes(zstd().compress(plain, level or _ZSTD_LEVEL))
    import lz4.block

    level = min(level or _LZ4_LEVEL, _LZ4_MAX_LEVEL)
    return bytes(lz4.block.compress(plain, "high_compression", compression=level, store_size=False))


def _decompress(stored: bytes, codec: PayloadCodec, size: int) -> bytes | None:
    if codec is PayloadCodec.ZSTD:
        from fatpack.formats.streams import zstd

        with suppress(zstd().ZstdError):
            return bytes(zstd().ZstdDecompressor().decompress(stored, size + 1))
    else:
        import lz4.block

        with suppress(lz4.block.LZ4BlockError, OverflowError):
            return bytes(lz4.block.decompress(stored, size))
    return None
