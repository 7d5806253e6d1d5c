"""A directory as a package: a virtual environment, a ROCm prefix or a build root."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fatpack.formats.archives.package import HEAD_SIZE
from fatpack.formats.open_files import Reader
from fatpack.formats.source import Source

STAGED_PREFIX = ".fatpack-"
JOURNAL = f"{STAGED_PREFIX}journal"
STAGED_NAME = re.compile(rf"{re.escape(STAGED_PREFIX)}[0-9a-f]{{16}}")  # What a journal lists.
SCRATCH_PREFIX, SCRATCH_FOLDER_SUFFIX = f"{STAGED_PREFIX}tmp-", "-folder"
SCRATCH_NAME = re.compile(rf"{re.escape(SCRATCH_PREFIX)}[0-9a-f]{{16}}({SCRATCH_FOLDER_SUFFIX})?")
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


@dataclass(frozen=True)
class Tree:
    """Links are not followed: what one points at is either in the tree anyway, or not part of it."""

    root: Path
    files: tuple[str, ...]
    links: tuple[str, ...]
    directories: tuple[str, ...]  # Parents first.
    specials: tuple[str, ...]  # FIFOs, sockets and devices.
    journals: tuple[str, ...]  # Of runs that have not ended.
    leftovers: tuple[str, ...]  # The temporary files and folders of such runs.
    # With the reasons. A folder's name ends in a slash here, and it is not among the directories.
    unreadable: Mapping[str, str]
    opened: dict[str, os.stat_result] = field(default_factory=dict)  # Each file as it was then.
    _reader: Reader = field(default_factory=Reader)

    @cached_property
    def sizes(self) -> Mapping[str, int]:
        return _Sizes(self)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset((*self.files, *self.links, *self.directories, *self.specials))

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

        return self._reader.source(path, status.st_size)

    def close(self) -> None:
        self._reader.close()

    def stored_size(self, member: str, span: range) -> int:
        return len(span)

    def link_end(self, link: str) -> str:
        """One that leads out has an absolute path."""
        root = os.path.join(os.path.realpath(self.root), "")
        return os.path.realpath(self.title(link)).removeprefix(root).replace(os.sep, "/")

    def link_ends(self) -> dict[str, str]:
        return {link: self.link_end(link) for link in self.links}

    def file_at(self, name: str) -> str | None:
        return name if os.path.isfile(self.title(name)) else None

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
    files, links, directories, specials, journals, leftovers = (list[str]() for _ in range(6))
    unreadable, prefixes = dict[str, str](), [""]
    for prefix in prefixes:  # It grows on the way.
        try:
            # Listing `.` needs the right to enter the folder too.
            entries = list(os.scandir(os.path.join(root, prefix, os.curdir) if prefix else root))
        except OSError as error:
            if not prefix:
                raise
            unreadable[prefix] = error.strerror or str(error)
            continue
        directories += [prefix[:-1]] if prefix else []
        for entry in entries:
            name = prefix + entry.name
            if entry.name.startswith(STAGED_PREFIX) and _is_own(entry.name):
                (journals if entry.name == JOURNAL else leftovers).append(name)
            elif entry.is_file(follow_symlinks=False):
                files.append(name)
                if reason := _why_unreadable(entry.path):
                    unreadable[name] = reason
            elif entry.is_dir(follow_symlinks=False):
                prefixes.append(f"{name}/")
            else:
                (links if entry.is_symlink() else specials).append(name)
    return Tree(
        root,
        files=tuple(sorted(files)),
        links=tuple(sorted(links)),
        directories=tuple(sorted(directories)),
        specials=tuple(sorted(specials)),
        journals=tuple(sorted(journals)),
        leftovers=tuple(sorted(leftovers)),
        unreadable=dict(sorted(unreadable.items())),
    )


def outside(excluded: Container[str], own_files: Iterable[str]) -> list[str]:
    """Journals and leftovers are excluded with their folders, and not by their names."""
    return [name for name in own_files if "/" not in name or name.rpartition("/")[0] not in excluded]


def _is_own(name: str) -> bool:
    return bool(name == JOURNAL or STAGED_NAME.fullmatch(name) or SCRATCH_NAME.fullmatch(name))


def _why_unreadable(path: str) -> str | None:
    try:
        if not os.access(path, os.R_OK):  # Quicker than opening it, but gives no reason.
            os.close(os.open(path, _READ_ONLY))
    except OSError as error:
        return error.strerror
    return None
