"""Write a patchwork to a file, leaving the copying to the kernel where it can."""

from __future__ import annotations

import errno
import os
from typing import BinaryIO

from fatpack.formats.patchwork import Patchwork, part
from fatpack.formats.source import Extent, FileSource

_CANNOT_COPY = {errno.EXDEV, errno.ENOSYS, errno.EINVAL, errno.EOPNOTSUPP, errno.EPERM, errno.EBADF}


def write(content: Patchwork, stream: BinaryIO, start: int, end: int) -> None:
    """Append a part of `content` to a file that holds all before it. Gaps between pieces become holes."""
    for piece in content.between(start, end):
        if isinstance(piece.content, Extent):
            copied = _copy_in_kernel(piece.content, stream, piece.offset)
            chunks = part(piece.content, copied, piece.content.size - copied).chunks()
        else:
            copied, chunks = 0, iter([piece.content])
        stream.seek(piece.offset + copied)
        stream.writelines(chunks)
    stream.truncate(end)
    stream.flush()


def _copy_in_kernel(extent: Extent, stream: BinaryIO, offset: int) -> int:
    """How many bytes were copied."""
    if not hasattr(os, "copy_file_range") or not isinstance(extent.source, FileSource):
        return 0
    copy, source = os.copy_file_range, extent.source.stream.fileno()
    done = 0
    try:
        while done < extent.size:
            count = copy(source, stream.fileno(), extent.size - done, extent.offset + done, offset + done)
            if not count:
                break
            done += count
    except OSError as error:
        if error.errno not in _CANNOT_COPY:
            raise
    return done
