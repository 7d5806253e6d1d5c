"""The parts of a directory that the user may not read, and the members that an archive cannot give."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from functools import partial

from fatpack.core.errors import InputError, ToolError
from fatpack.core.model import Problem
from fatpack.formats.archives.package import Archive
from fatpack.formats.archives.tree import Tree
from fatpack.formats.wrapped import CODE_NAME
from fatpack.scan.members import TEXT_SUFFIXES

_NAME_OF_A_BINARY = re.compile(r"\.(so(\.[^/]*)?|dll|pyd|exe|a|o)$|" + CODE_NAME.pattern)


class Unreadable:
    """Those that are not excluded. A folder's name ends in a slash."""

    def __init__(self, members: Tree | Archive, excluded: Container[str]) -> None:
        is_tree = isinstance(members, Tree)
        self._failure = partial(ToolError, code="io") if is_tree else partial(InputError, code="unsupported")
        self._problems = {
            name: f"cannot read {members.title(name)}: {reason}"
            for name, reason in (members.unreadable if isinstance(members, Tree) else members.closed).items()
            if name not in excluded
        }

    def refuse(self, *, only_folders: bool = False) -> None:
        """A file with a text suffix would not be opened anyway."""
        for name, problem in self._problems.items():
            if name.endswith("/") or not (only_folders or name.endswith(TEXT_SUFFIXES)):
                raise self._failure(f"{problem}; --exclude leaves it out")

    def notes(self) -> Iterator[Problem]:
        return (Problem("not-examined", f"{it}, so it was not checked") for it in self._problems.values())

    def binaries(self) -> Iterator[InputError]:
        """No verdict can be yes without what is named like a library or a kernel file."""
        for name in filter(_NAME_OF_A_BINARY.search, self._problems):
            yield InputError(f"{self._problems[name]}; --exclude leaves it out", "unreadable")
