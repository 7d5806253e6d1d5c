"""GPU code that is compressed as a whole file, which its program expands before it loads it."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakKeyDictionary

from fatpack.core.errors import InputError
from fatpack.formats import elf
from fatpack.formats.budget import Budget, Quantity
from fatpack.formats.fatbin import cuda, hip
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source

if TYPE_CHECKING:
    from fatpack.formats.streams import Codec

# The end of a name that promises GPU code. In an archive, a bracket follows it.
CODE_NAME = re.compile(r"\.(co|hsaco|hipfb|fatbin|cubin|ptx)(\.(zstd?|gz|xz|bz2|lz4|zlib|zz?))?\)?$")
_CODEC_OF_MAGIC = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ\0": "xz",
    b"BZh": "bzip2",
    b"\x04\x22\x4d\x18": "lz4",
    **dict.fromkeys((b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"), "zlib"),
}
MAGICS = tuple(_CODEC_OF_MAGIC)
_PEEK_SIZE, _PEEK_STEP = 64, 2048
MOST_PEEKED = 5 << 20  # Some codecs give nothing before the end of a block, and LZ4's may have 4 MiB.
_HEAD_SIZE = 1 << 13  # It has a bundle's table and the header of its first image.
_MOST_HELD = 4


class Deferred(Source):
    """Bytes that are made when they are read. Only the last few of all such sources stay in memory."""

    _held: ClassVar = WeakKeyDictionary[Source, bytes]()
    _lock = threading.RLock()

    def __init__(self, name: str, size: int, make: Callable[[], bytes], head: bytes = b"") -> None:
        self.name, self.size, self._make, self._head = name, size, make, head

    def hold(self, content: bytes) -> None:
        with self._lock:
            self._held[self] = content
            for oldest in list(self._held)[:-_MOST_HELD]:
                del self._held[oldest]

    def _read_at(self, offset: int, size: int) -> bytes:
        if offset + size <= len(self._head):
            return self._head[offset : offset + size]
        with self._lock:
            content = self._held.pop(self, None) or self._make()
            self.hold(content)
        return content[offset : offset + size]


def codec_of(source: Source) -> Codec | None:
    """None unless it is compressed GPU code. Any other compressed file costs only a peek."""
    head = source.read(0, min(source.size, max(map(len, MAGICS))))
    if not head.startswith(MAGICS):
        return None
    from fatpack.formats.streams import Codec

    codec = Codec(next(name for magic, name in _CODEC_OF_MAGIC.items() if head.startswith(magic)))
    # PTX has no magic, and damage may hide that of the others. But text can start as these two codecs do.
    if (named := CODE_NAME.search(source.name)) and (named[2] or codec not in (Codec.ZLIB, Codec.BZIP2)):
        return codec
    plain = _peek(source, codec)
    is_image = elf.machine_of(plain) in (elf.EM_AMDGPU, elf.EM_CUDA)
    return codec if is_image or hip.is_bundle(plain) or plain.startswith(cuda.MAGIC) else None


def unwrap(source: Source, codec: Codec, budget: Budget | None = None) -> Source:
    """All of it is expanded once, so that damage shows. While it is being charged, nothing is kept."""
    head, size, kept = b"", 0, []
    for chunk in _expanded(source, codec):
        head, size = head + chunk[: _HEAD_SIZE - len(head)], size + len(chunk)
        if budget:
            budget.spend(Quantity.EXPANDED, len(chunk), source, 0)
        else:
            kept.append(chunk)
    plain = Deferred(source.name, size, lambda: b"".join(_expanded(source, codec)), head)
    if kept:
        plain.hold(b"".join(kept))
    return plain


def wrap(content: Patchwork, codec: Codec) -> bytes:
    from fatpack.formats import streams

    if codec is streams.Codec.ZSTD:  # In one call, for a frame that states its size. Blender reads no other.
        return bytes(streams.zstd().compress(content.read(0, content.size), streams.ZSTD_LEVEL))
    return b"".join(streams.compress(content, codec, jobs=1))


def _expanded(source: Source, codec: Codec) -> Iterator[bytes]:
    from fatpack.formats import streams

    return streams.expand(whole(source), codec, streams.Profile())


def _peek(source: Source, codec: Codec) -> bytes:
    from fatpack.formats import streams

    start, head = source.extent(0, min(source.size, MOST_PEEKED), "its start"), b""
    with suppress(InputError):
        for chunk in streams.expand(start, codec, streams.Profile(), step=_PEEK_STEP):
            if len(head := head + chunk[:_PEEK_SIZE]) >= _PEEK_SIZE:
                break
    return head
