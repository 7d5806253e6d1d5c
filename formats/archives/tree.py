"""A directory as a package: a virtual environment, a ROCm prefix or a build root."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

from fatpack.formats.archives.package import HEAD_SIZE
from fatpack.formats.source import Source

STAGED_PREFIX = ".fatpack-"
JOURNAL = f"{STAGED_PREFIX}journal"
_OPEN_FILES = 8
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class _Reader:
    """Keeps the few files open that were read last."""

    def __init__(self) -> None:
        self._streams: dict[str, BinaryIO] = {}
        self._lock = threading.Lock()

    def read_at(self, path: str, offset: int, size: int) -> bytes:
        with self._lock:
            stream = self._streams.pop(path) if path in self._streams else open(path, "rb")  # noqa: SIM115
            self._streams[path] = stream
            if len(self._streams) > _OPEN_FILES:
                self._streams.pop(next(iter(self._streams))).close()
            stream.seek(offset)
            return stream.read(size)

    def close(self) -> None:
        with self._lock:
            while self._streams:
                self._streams.popitem()[1].close()


@dataclass(frozen=True)
class Tree:
    """Links are not followed: what one points at is either in the tree anyway, or not part of it."""

    root: Path
    files: tuple[str, ...]
    links: tuple[str, ...]
    directories: tuple[str, ...]  # Parents first.
    journals: tuple[str, ...]  # Of runs that have not ended.
    opened: dict[str, os.stat_result] = field(default_factory=dict)  # Each file as it was then.
    _reader: _Reader = field(default_factory=_Reader)

    @cached_property
    def sizes(self) -> Mapping[str, int]:
        return _Sizes(self)

    @cached_property
    def _prefix(self) -> str:
        return os.path.join(self.root, "")

    def title(self, member: str) -> str:
        return self._prefix + member

    def head(self, member: str) -> bytes:
        descriptor = os.open(self.title(member), _READ_ONLY)
        try:
            return os.read(descriptor, HEAD_SIZE)
        finally:
            os.close(descriptor)

    def open(self, member: str) -> Source:
        """It holds no descriptor of its own, since a tree may have thousands of kernel files."""
        path = self.title(member)
        status = self.opened.setdefault(member, os.stat(path))

        return Source(path, status.st_size, partial(self._reader.read_at, path))

    def close(self) -> None:
        self._reader.close()

    def stored_size(self, member: str, span: range) -> int:
        return len(span)

    def leads_out(self, link: str) -> bool:
        return not Path(os.path.realpath(self.title(link))).is_relative_to(os.path.realpath(self.root))


class _Sizes(Mapping[str, int]):
    """Asked for one at a time: most of a large tree is never looked at."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._names = frozenset(tree.files)

    def __getitem__(self, name: str) -> int:
        if name not in self._names:
            raise KeyError(name)
        return os.path.getsize(self._tree.title(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._tree.files)

    def __len__(self) -> int:
        return len(self._names)


def read_tree(root: Path) -> Tree:
    files, links, journals, directories = list[str](), list[str](), list[str](), [""]
    for directory in directories:  # It grows on the way.
        prefix = f"{directory}/" if directory else ""
        with os.scandir(os.path.join(root, directory)) as entries:
            for entry in entries:
                if entry.name.startswith(STAGED_PREFIX):
                    journals += [prefix + JOURNAL] if entry.name == JOURNAL else []
                elif entry.is_file(follow_symlinks=False):
                    files.append(prefix + entry.name)
                elif entry.is_dir(follow_symlinks=False):
                    directories.append(prefix + entry.name)
                elif entry.is_symlink():
                    links.append(prefix + entry.name)
    for names in (files, links, directories, journals):
        names.sort()
    return Tree(root, tuple(files), tuple(links), tuple(directories[1:]), tuple(journals))
