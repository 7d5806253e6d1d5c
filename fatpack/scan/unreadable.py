"""The parts of a directory that the user may not read."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from fatpack.core.errors import InputError, ToolError
from fatpack.core.model import Problem
from fatpack.formats.archives.tree import Tree
from fatpack.formats.wrapped import CODE_NAME
from fatpack.scan.members import TEXT_SUFFIXES

_NAME_OF_A_BINARY = re.compile(r"\.(so(\.[^/]*)?|dll|pyd|exe|a|o)$|" + CODE_NAME.pattern)


class Unreadable:
    """Those that are not excluded. A folder's name ends in a slash."""

    def __init__(self, tree: Tree, excluded: Container[str]) -> None:
        self._problems = {
            name: f"cannot read {tree.title(name)}: {reason}"
            for name, reason in tree.unreadable.items()
            if name not in excluded
        }

    def refuse(self, *, only_folders: bool = False) -> None:
        """A file with a text suffix would not be opened anyway."""
        for name, problem in self._problems.items():
            if name.endswith("/") or not (only_folders or name.endswith(TEXT_SUFFIXES)):
                raise ToolError(f"{problem}; --exclude leaves it out", "io")

    def notes(self) -> Iterator[Problem]:
        return (Problem("not-examined", f"{it}, so it was not checked") for it in self._problems.values())

    def binaries(self) -> Iterator[InputError]:
        """No verdict can be yes without what is named like a library or a kernel file."""
        for name in filter(_NAME_OF_A_BINARY.search, self._problems):
            yield InputError(f"{self._problems[name]}; --exclude leaves it out", "unreadable")
