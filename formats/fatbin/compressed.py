"""Compressed offload bundles (CCOB): a short header, then one plain bundle as a zstd or zlib stream."""

from __future__ import annotations

import hashlib
import io
import struct
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from fatpack.core.errors import RefusedError
from fatpack.formats.patchwork import Patchwork, part
from fatpack.formats.source import CHUNK_SIZE, Extent

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PREFIX = struct.Struct("<4sHH")  # Magic, version, codec.
# Then the size of the whole (from version 2), the plain size, and the start of the plain bundle's MD5.
_SIZES = {1: struct.Struct("<I8s"), 2: struct.Struct("<II8s"), 3: struct.Struct("<QQ8s")}
_MAGIC = b"CCOB"
_HASH_SIZE = 8
_READ_SIZE = 1 << 16
_ZSTD_LEVEL = 9
_ZSTD_WINDOW_LOG = 27  # As clang's: wide enough to find an image's siblings, and what any decoder accepts.
_ZSTD_MAX_WINDOW_LOG = 31


class Codec(IntEnum):
    ZLIB = 0
    ZSTD = 1


@dataclass(frozen=True)
class Compression:
    """The format to keep: a runtime crashes on a version newer than itself."""

    version: int
    codec: Codec

    def __str__(self) -> str:
        return f"CCOB v{self.version} {self.codec.name.lower()}"

    @property
    def header_size(self) -> int:
        return _PREFIX.size + _SIZES[self.version].size


@dataclass(frozen=True)
class Header:
    compression: Compression
    stored_size: int | None  # Header included. Version 1 ends wherever its stream does.
    plain_size: int
    hash: bytes


def read_header(room: Extent) -> Header:
    source = room.source
    head = part(room, 0, min(room.size, _PREFIX.size + max(each.size for each in _SIZES.values()))).read()
    try:
        _, version, codec = _PREFIX.unpack_from(head)
        if version not in _SIZES or codec not in list(Codec):
            problem = f"compressed bundle version {version}, method {codec} is not one that fatpack reads"
            raise source.error(room.offset, f"{problem} (versions 1 to 3; zlib or zstd)", "unsupported")
        *stored, plain_size, digest = _SIZES[version].unpack_from(head, _PREFIX.size)
    except struct.error:
        raise source.error(room.offset, "the compressed bundle's header is cut short") from None
    compression = Compression(version, Codec(codec))
    if stored and not compression.header_size < stored[0] <= room.size:
        problem = f"the compressed bundle claims {stored[0]} bytes, and there is room for {room.size}"
        raise source.error(room.offset, problem)
    return Header(compression, stored[0] if stored else None, plain_size, digest)


def decompress(room: Extent, header: Header) -> tuple[io.BytesIO, int]:
    """The plain bundle, and how much of `room` held it. The caller bounds `header.plain_size`."""
    source, plain = room.source, io.BytesIO()
    at, end = header.compression.header_size, header.stored_size or room.size
    try:
        while plain.tell() < header.plain_size and at < end:  # zstd allows several frames.
            at += _expand_stream(part(room, at, end - at), header, plain)
    except (zlib.error, zstd.ZstdError, EOFError) as error:
        raise source.error(room.offset, f"the compressed bundle is damaged: {error}") from None
    if plain.tell() != header.plain_size:
        problem = f"the compressed bundle does not expand to the {header.plain_size} bytes that it claims"
        raise source.error(room.offset, problem)
    return plain, header.stored_size or at


def matches_hash(plain: io.BytesIO, header: Header) -> bool:
    with plain.getbuffer() as view:
        return hashlib.md5(view, usedforsecurity=False).digest().startswith(header.hash)


def compress(plain: Patchwork, compression: Compression) -> bytes:
    digest = hashlib.md5(usedforsecurity=False)
    encoder = zlib.compressobj() if compression.codec is Codec.ZLIB else _zstd_encoder(plain.size)
    blocks = []
    for chunk in plain.chunks():
        digest.update(chunk)
        blocks.append(encoder.compress(chunk))
    blocks.append(encoder.flush())
    stored = [compression.header_size + sum(map(len, blocks))] if compression.version > 1 else []
    try:
        sizes = _SIZES[compression.version].pack(*stored, plain.size, digest.digest()[:_HASH_SIZE])
    except struct.error:
        raise RefusedError(
            f"{compression} cannot hold {plain.size} bytes, and a newer version would need a newer runtime",
            "bundle-too-large",
        ) from None
    return b"".join([_PREFIX.pack(_MAGIC, compression.version, compression.codec), sizes, *blocks])


def _zstd_encoder(size: int) -> zstd.ZstdCompressor:
    parameter = zstd.CompressionParameter
    encoder = zstd.ZstdCompressor(
        options={
            parameter.compression_level: _ZSTD_LEVEL,
            parameter.enable_long_distance_matching: 1,
            parameter.window_log: _ZSTD_WINDOW_LOG,
        }
    )
    encoder.set_pledged_input_size(size)
    return encoder


def _expand_stream(room: Extent, header: Header, plain: io.BytesIO) -> int:
    """Append one stream to `plain`, stopping once that is too long. Returns the bytes consumed."""
    decoder = (
        zlib.decompressobj()
        if header.compression.codec is Codec.ZLIB
        else zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: _ZSTD_MAX_WINDOW_LOG})
    )

    def expand(block: bytes) -> Iterator[bytes]:
        while not decoder.eof and (output := decoder.decompress(block, CHUNK_SIZE)):
            yield output
            block = getattr(decoder, "unconsumed_tail", b"")  # zstd keeps its own.

    for start in range(0, room.size, _READ_SIZE):
        block = part(room, start, min(_READ_SIZE, room.size - start)).read()
        for output in expand(block):
            plain.write(output)
            if plain.tell() > header.plain_size:
                return room.size
        if decoder.eof:
            return start + len(block) - len(decoder.unused_data)
    raise EOFError("its stream is cut short")
