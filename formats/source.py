"""Bounded reads from untrusted bytes, and output described as pieces of them."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from fatpack.core.errors import InputError
from fatpack.core.frozen import frozen

CHUNK_SIZE = 1 << 20
_LONGEST_PREAD = 1 << 30  # Linux cuts one short at 2 GiB.


class Source:
    """A named run of bytes. A read past its end is an `InputError` with the offset."""

    def __init__(self, name: str, size: int, read_at: Callable[[int, int], bytes]) -> None:
        self.name, self.size, self._read_at = name, size, read_at

    @staticmethod
    def of_bytes(name: str, data: bytes) -> Source:
        fixed = bytes(data)
        return Source(name, len(fixed), lambda offset, size: fixed[offset : offset + size])

    def error(self, offset: int, problem: str, code: str | None = None) -> InputError:
        return InputError(f"{self.name}: at offset {offset:#x}: {problem}", code)

    def extent(self, offset: int, size: int, what: str) -> Extent:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise self.error(offset, f"{what} ({size} bytes) runs past the end, at {self.size:#x}")
        return Extent(self, offset, size)

    def read(self, offset: int, size: int, what: str = "data") -> bytes:
        if not 0 <= offset <= offset + size <= self.size:
            self.extent(offset, size, what)
        data = self._read_at(offset, size)
        if len(data) != size:
            raise self.error(offset + len(data), "the file shrank while it was being read")
        return data

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))


class FileSource(Source):
    def __init__(self, name: str, stream: BinaryIO) -> None:
        super().__init__(name, stream.seek(0, os.SEEK_END), self._read_file)
        self.stream, self.lock = stream, threading.Lock()  # The lock is for whoever moves the stream.

    def _read_file(self, offset: int, size: int) -> bytes:
        if hasattr(os, "pread") and size <= _LONGEST_PREAD:  # So threads read side by side.
            return os.pread(self.stream.fileno(), size, offset)
        with self.lock:
            self.stream.seek(offset)
            return self.stream.read(size)


@frozen
class Extent:
    """Bytes that stay in their source until they are needed."""

    source: Source
    offset: int
    size: int

    def __len__(self) -> int:
        return self.size

    @property
    def end(self) -> int:
        return self.offset + self.size

    def read(self) -> bytes:
        return self.source.read(self.offset, self.size)

    def chunks(self) -> Iterator[bytes]:
        for start in range(self.offset, self.end, CHUNK_SIZE):
            yield self.source.read(start, min(CHUNK_SIZE, self.end - start))


@frozen
class Piece:
    """Content at an offset of an output. Later pieces overwrite earlier ones, and gaps are zero."""

    offset: int
    content: bytes | Extent

    @property
    def end(self) -> int:
        return self.offset + len(self.content)


def align_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment if alignment > 1 else value


def sha256(chunks: Iterable[bytes]) -> str:
    import hashlib

    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
