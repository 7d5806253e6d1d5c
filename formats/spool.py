"""Room on disk for what a run unpacks and makes, so that memory holds one image at a time."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fatpack.formats.patchwork import Patchwork, part
from fatpack.formats.source import Extent, FileSource, Piece


class Spool:
    """Any thread may keep and read things. The file is made on first use, and has no name."""

    def __init__(self, beside: Path | None = None) -> None:
        """`beside` is a destination. Its file system needs the room anyway, and /tmp may be memory."""
        self._beside = beside
        self._source: FileSource | None = None
        self._lock = threading.Lock()

    def keep(self, data: bytes) -> Extent:
        return self.keep_sized([data], len(data))

    def keep_sized(self, chunks: Iterable[bytes], size: int) -> Extent:
        """The chunks must add up to `size`."""
        with self._lock:
            source = self._source = self._source or self._open()
            room = Extent(source, source.size, size)
            source.size = room.end
        at = room.offset
        for chunk in chunks:
            with source.lock:
                source.stream.seek(at)
                source.stream.write(chunk)
                source.stream.flush()
            at += len(chunk)
        return room

    def keep_all(self, chunks: Iterable[bytes]) -> Patchwork:
        pieces: list[Piece] = []
        size = 0
        for kept in map(self.keep, filter(None, chunks)):
            last = pieces[-1].content if pieces else None
            if isinstance(last, Extent) and last.end == kept.offset:
                pieces[-1] = Piece(pieces[-1].offset, part(last, 0, last.size + kept.size))
            else:
                pieces.append(Piece(size, kept))
            size += kept.size
        return Patchwork(tuple(pieces), size)

    def close(self) -> None:
        if self._source:
            with suppress(OSError):  # Closing retries a write that failed.
                self._source.stream.close()

    def _open(self) -> FileSource:
        import tempfile

        parents = self._beside.resolve().parents if self._beside else ()
        directory = next((parent for parent in parents if parent.is_dir()), None)
        try:
            return FileSource("the temporary file", tempfile.TemporaryFile(dir=directory))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(directory or tempfile.gettempdir())) from None
