"""A tar in a stream that may be compressed, as several package formats hold one."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from fatpack.formats import bzip2, streams
from fatpack.formats.archives import tar
from fatpack.formats.budget import Budget, Quantity, over_budget
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool
from fatpack.formats.streams import Codec, Profile

_READ_SIZE = 1 << 16


@dataclass(frozen=True)
class PackedTar:
    stream: Source
    codec: Codec | None
    tar: tar.Tar
    profile: Profile

    def stored_size(self, member: str, span: range) -> int:
        start = self.tar.content(member).offset + span.start
        return len(self.profile.stored_between(start, start + len(span)) if self.codec else span)


def unpack(
    stream: Source, codec: Codec | None, spool: Spool, budget: Budget, *, lists_hard_links: bool = False
) -> PackedTar:
    profile, plain = Profile(), stream
    chunks = tar.charged(stream, expanded(stream, codec, profile), budget)
    if codec:
        plain = spool.keep_all(chunks).as_source(stream.name)
    else:
        deque(chunks, 0)
    return PackedTar(stream, codec, tar.read_tar(plain, budget, lists_hard_links=lists_hard_links), profile)


def expanded(stream: Source, codec: Codec | None, profile: Profile) -> Iterator[bytes]:
    """A stream claims no size, so each start of it must keep the limit by itself: the rest may be far off."""
    if codec is None:
        yield from whole(stream).chunks()
        return
    if codec is Codec.BZIP2 and (edges := bzip2.block_edges(stream)):
        chunks = bzip2.expand(stream, edges, profile)
    else:
        chunks = streams.expand(whole(stream), codec, profile, step=_READ_SIZE, is_padded=True)
    size = 0
    for chunk in chunks:
        size += len(chunk)
        read = profile.stored_size + _READ_SIZE
        if size > Quantity.EXPANDED.limit(read):
            raise over_budget(stream, 0, f"the start of the tar {Quantity.EXPANDED.excess(read)}")
        yield chunk
