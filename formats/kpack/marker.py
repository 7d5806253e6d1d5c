"""What a library has in place of its fat binaries: a name, and where to look for its archives."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec

from fatpack.core.frozen import frozen
from fatpack.formats.host.wrappers import Wrapper
from fatpack.formats.patchwork import part
from fatpack.formats.source import Extent, Source

MAX_SIZE = 64 << 10  # The loader reads no more.
MAX_PATHS = 64


class _Fields(msgspec.Struct):
    kernel_name: str
    kpack_search_paths: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=MAX_PATHS)]


@frozen
class Marker:
    kernel_name: str
    search_paths: tuple[str, ...]  # From the library's folder.
    numbers: tuple[int, ...]  # Of the fat binaries that it registers.


def read_marker(
    source: Source, wrappers: Sequence[Wrapper], sections: Iterable[tuple[int, Extent]]
) -> Marker:
    """One of the wrappers is kpack's. Each section comes with its address."""
    first = next(it for it in wrappers if it.kpack)
    for other in (it for it in wrappers if not it.kpack or it.target != first.target):
        problem = "only a part of its kernels is in one set of kpack archives, which fatpack cannot follow"
        raise source.error(other.offset, problem, "unsupported")
    places = ((first.target - address, content) for address, content in sections)
    room = next((part(it, at, it.size - at) for at, it in places if 0 <= at < it.size), None)
    if room is None:
        raise source.error(
            first.offset, f"a wrapper points at {first.target:#x}, where there is no kpack marker"
        )
    try:
        text = source.read(room.offset, min(room.size, MAX_SIZE)).rstrip(b"\0")
        fields = msgspec.msgpack.decode(text, type=_Fields)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise source.error(room.offset, f"the kpack marker is damaged: {error}") from None
    if any("\0" in it for it in (fields.kernel_name, *fields.kpack_search_paths)):
        raise source.error(room.offset, "the kpack marker is damaged: a name in it has a zero byte")
    return Marker(
        fields.kernel_name, fields.kpack_search_paths, tuple(sorted({it.number for it in wrappers}))
    )
