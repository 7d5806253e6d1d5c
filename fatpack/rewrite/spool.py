"""Room on disk for what a run makes, so that memory holds one image at a time."""

from __future__ import annotations

import io
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fatpack.formats.source import Extent, Source


class Spool:
    """Any thread may keep things. They are read once no thread is keeping any."""

    def __init__(self, stream: BinaryIO) -> None:
        self._source = Source("the temporary file", stream)
        self._lock = threading.Lock()

    def keep(self, data: bytes) -> Extent:
        source = self._source
        with self._lock:
            offset = source.stream.seek(0, io.SEEK_END)
            source.stream.write(data)
            source.stream.flush()
            source.size = offset + len(data)
        return Extent(source, offset, len(data))


@contextmanager
def open_spool(destination: Path) -> Iterator[Spool]:
    """On the destination's file system, which needs the room anyway: /tmp may be memory."""
    directory = next(parent for parent in destination.resolve().parents if parent.is_dir())
    try:
        stream = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(directory)) from None
    with stream:
        yield Spool(stream)
