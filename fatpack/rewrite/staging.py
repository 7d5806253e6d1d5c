"""Files that appear whole or not at all.

A new file is written beside its destination and renamed over it, so a hard link's other names keep the old
content. On Linux it has no name until then, so a kill leaves nothing behind.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fatpack.core.errors import ToolError
from fatpack.core.model import Problem
from fatpack.formats.archives.tree import STAGED_PREFIX
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import FileSource, Source
from fatpack.rewrite.writer import write

PRIVATE, ORDINARY = 0o600, 0o666
_OPEN_FILES = "/proc/self/fd"
_SET_ID = stat.S_ISUID | stat.S_ISGID
_INHERITED_ACL = "system.posix_acl_access"
# These sign the old content, and would be false of the new.
_CONTENT_SIGNATURES = ("security.ima", "security.evm")


class StagedFile:
    """The future content of `destination`. Unless it is committed, `close` leaves no trace."""

    def __init__(self, destination: Path, mode: int, temporary: Path | None = None) -> None:
        self.destination = destination
        self._temporary = temporary or destination.with_name(STAGED_PREFIX + os.urandom(8).hex())
        with self._errors():
            unnamed = _open_unnamed(destination.parent, mode)
            self._is_named = unnamed is None
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
            descriptor = os.open(self._temporary, flags, mode) if unnamed is None else unnamed
        self._stream: BinaryIO = os.fdopen(descriptor, "r+b")

    def write(self, content: Patchwork, start: int = 0, end: int | None = None) -> None:
        with self._errors():
            write(content, self._stream, start, content.size if end is None else end)

    def sync(self) -> None:
        with self._errors():
            os.fsync(self._stream.fileno())

    @contextmanager
    def read_back(self) -> Iterator[Source]:
        with open(self._stream.fileno(), "rb", closefd=False) as stream:
            yield FileSource(f"the new {self.destination}", stream)

    def adopt_metadata(self, model: int, *, same_file: bool) -> list[Problem]:
        """Take mode and attributes from the open file `model`, and its owner if this file replaces it."""
        descriptor, status = self._stream.fileno(), os.fstat(model)
        mode, lost = stat.S_IMODE(status.st_mode), []
        if not same_file:
            mode &= ~_SET_ID
        elif not _copy_owner(status, descriptor):  # First: it clears set-id bits and capabilities.
            mode &= ~_SET_ID
            lost.append("owner")
        lost += _copy_attributes(model, descriptor)
        try:
            os.chmod(self._temporary if self._is_named else descriptor, mode)
        except OSError:
            lost.append("mode")
        message = f"{self.destination} could not be given its old {', '.join(lost)}"
        return [Problem("metadata-lost", message)] if lost else []

    def park(self) -> None:
        """Leave it under its temporary name, for someone else to rename or delete."""
        self._finish()
        self._is_named = False

    def commit(self) -> None:
        self._finish()
        with self._errors():
            os.replace(self._temporary, self.destination)
        self._is_named = False

    def _finish(self) -> None:
        with self._errors():
            if not self._is_named:
                _give_name(self._stream.fileno(), self._temporary)
                self._is_named = True
            self._stream.close()

    def close(self) -> None:
        with suppress(OSError):  # Closing retries a write that failed.
            self._stream.close()
        if self._is_named:
            self._temporary.unlink(missing_ok=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ToolError(f"cannot write {self.destination}: {error.strerror}", "io") from error


def sync_directory(directory: Path) -> None:
    """Make a rename last. Not every system can."""
    with suppress(OSError), _opened_directory(directory) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened_directory(directory: str | Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _open_unnamed(directory: Path, mode: int) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return os.open(directory, os.O_TMPFILE | os.O_RDWR, mode)
    return None


def _give_name(descriptor: int, path: Path) -> None:
    # Only with a directory descriptor does Python ask link to follow the magic symlink.
    with _opened_directory(_OPEN_FILES) as open_files:
        os.link(str(descriptor), path, src_dir_fd=open_files)


def _copy_owner(status: os.stat_result, descriptor: int) -> bool:
    own = os.fstat(descriptor)
    if (own.st_uid, own.st_gid) == (status.st_uid, status.st_gid):
        return True
    try:
        os.fchown(descriptor, -1, status.st_gid)  # A member of the group may do this much.
        os.fchown(descriptor, status.st_uid, -1)
    except OSError:
        return False
    return True


def _copy_attributes(model: int, descriptor: int) -> list[str]:
    """Returns what could not be copied."""
    try:
        names = os.listxattr(model)
    except (AttributeError, OSError):
        return []
    with suppress(OSError):
        os.removexattr(descriptor, _INHERITED_ACL)
    lost = []
    for name in names:
        try:
            if name not in _CONTENT_SIGNATURES:
                os.setxattr(descriptor, name, os.getxattr(model, name))
        except OSError:
            lost.append(f"attribute {name}")
    return lost
