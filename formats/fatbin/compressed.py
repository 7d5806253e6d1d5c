"""Compressed offload bundles (CCOB): a short header, then one plain bundle as a zstd or zlib stream."""

from __future__ import annotations

import hashlib
import io
import struct
import zlib
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from fatpack.core.errors import RefusedError
from fatpack.formats import streams
from fatpack.formats.patchwork import Patchwork, part
from fatpack.formats.source import Extent

_PREFIX = struct.Struct("<4sHH")  # Magic, version, codec.
# Then the size of the whole (from version 2), the plain size, and the start of the plain bundle's MD5.
_SIZES = {1: struct.Struct("<I8s"), 2: struct.Struct("<II8s"), 3: struct.Struct("<QQ8s")}
_MAGIC = b"CCOB"
_HASH_SIZE = 8
_READ_SIZE = 1 << 12  # Small, so that the cost of an image that resembles the one before can be seen.
_ZSTD_LEVEL = 9
_ZSTD_WINDOW_LOG = 27  # As clang's: wide enough to find an image's siblings, and what any decoder accepts.


class Codec(IntEnum):
    ZLIB = 0
    ZSTD = 1


@dataclass(frozen=True)
class Compression:
    """The format to keep: a runtime crashes on a version newer than itself."""

    version: int
    codec: Codec
    level: int = field(default=_ZSTD_LEVEL, compare=False)  # zstd's, for writing.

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


def decompress(room: Extent, header: Header) -> tuple[bytes, streams.Profile]:
    """The plain bundle, and the profile of the stream after the header. The caller bounds its size."""
    plain, profile, start = io.BytesIO(), streams.Profile(), header.compression.header_size
    stream = part(room, start, (header.stored_size or room.size) - start)
    codec = streams.Codec[header.compression.codec.name]
    for chunk in streams.expand(stream, codec, profile, header.plain_size, _READ_SIZE):
        plain.write(chunk)
        if plain.tell() > header.plain_size:
            break
    if plain.tell() != header.plain_size:
        problem = f"the compressed bundle does not expand to the {header.plain_size} bytes that it claims"
        raise room.source.error(room.offset, problem)
    return plain.getvalue(), profile


def matches_hash(plain: bytes, header: Header) -> bool:
    return hashlib.md5(plain, usedforsecurity=False).digest().startswith(header.hash)


def compress(plain: Patchwork, compression: Compression) -> bytes:
    digest = hashlib.md5(usedforsecurity=False)
    is_zlib = compression.codec is Codec.ZLIB
    encoder = zlib.compressobj() if is_zlib else _zstd_encoder(plain.size, compression.level)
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


def _zstd_encoder(size: int, level: int) -> Any:
    zstd = streams.zstd()
    parameter = zstd.CompressionParameter
    encoder = zstd.ZstdCompressor(
        options={
            parameter.compression_level: level,
            parameter.enable_long_distance_matching: 1,
            parameter.window_log: _ZSTD_WINDOW_LOG,
        }
    )
    encoder.set_pledged_input_size(size)
    return encoder
