"""What `--exclude` leaves out, and which of its patterns match nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Container, Iterable, Sequence
from fnmatch import fnmatch, translate
from pathlib import Path
from typing import TYPE_CHECKING

from fatpack.core.model import Problem

if TYPE_CHECKING:
    from fatpack.formats.archives.package import Members
    from fatpack.formats.archives.tree import Tree

UNUSED = "unused-exclude"
_SEPARATOR = re.compile(r"[,;\n](?![^[]*\])")  # Within brackets, a comma is one of a set of characters.


class Exclusions:
    """Of one package's members. A pattern may match a whole path, or any run of its names."""

    def __init__(self, expressions: Sequence[str] = (), names: Container[str] = ()) -> None:
        self._names = names
        self._pattern = re.compile("|".join(expressions)) if expressions else None

    def __contains__(self, path: object) -> bool:
        return path in self._names or bool(self._pattern and self._pattern.match(str(path)))


class Patterns:
    """Those of one command. One with commas is a list, unless it matches a name as it stands."""

    def __init__(self, given: str | Iterable[str] = ()) -> None:
        self._given = [it for it in ([given] if isinstance(given, str) else given) if it.strip()]
        self._used: set[str] = set()

    def without(self, paths: Sequence[Path]) -> list[Path]:
        """Of the paths that were named, those that no pattern matches."""
        self._used |= {it for it in self._given if any(_is_named(path, it) for path in paths)}
        hits = {it: [path for path in paths if _is_named(path, it)] for it in self._in_force()}
        self._used |= {it for it in hits if hits[it]}
        return [path for path in paths if not any(path in it for it in hits.values())]

    def among(
        self, names: Collection[str], root: Path | None = None, also: Container[str] = ()
    ) -> Exclusions:
        """For these members, and `also` others. A pattern may begin with the `root` that they are in."""

        def note(patterns: Iterable[str]) -> None:
            unused = (it for it in patterns if it not in self._used)
            self._used |= {it for it in unused if any(map(re.compile(_expression(it, root)).match, names))}

        note(self._given)
        note(self._in_force())
        return Exclusions([_expression(it, root) for it in self._in_force()], also)

    def in_tree(self, tree: Tree, also: Iterable[str] = ()) -> Exclusions:
        return self.of_members(tree, tree.unreadable, tree.root, also)

    def of_members(
        self, members: Members, unread: Iterable[str], root: Path | None = None, also: Iterable[str] = ()
    ) -> Exclusions:
        """Whoever excludes the link libfoo.so means the library, libfoo.so.1."""
        if not self._given:
            return Exclusions((), set(also))
        excluded = self.among([*members.names, *members.links, *unread], root)
        links = (it for it in members.links if it in excluded)
        linked = (end for link in links if (end := members.link_end(link)).startswith(f"{link}."))
        return self.among((), root, {*also, *linked})

    def warnings(self) -> list[Problem]:
        """Once every package has been opened."""
        unused = (part for it in self._given if it not in self._used for part in _parts(it))
        advice = "a pattern must match a whole name, as 'libfoo.so*' does"
        return [
            Problem(UNUSED, f"--exclude {it!r} matches nothing: {advice}")
            for it in dict.fromkeys(unused)
            if it not in self._used
        ]

    def _in_force(self) -> list[str]:
        parts = (part for it in self._given if it not in self._used for part in _parts(it))
        return list(dict.fromkeys([*self._given, *parts]))


def _parts(pattern: str) -> list[str]:
    return list(filter(None, map(str.strip, _SEPARATOR.split(pattern))))


def _is_named(path: Path, pattern: str) -> bool:
    is_same = os.path.abspath(pattern) == os.path.abspath(path)
    return is_same or fnmatch(path.name, pattern) or fnmatch(str(path), pattern)


def _expression(pattern: str, root: Path | None) -> str:
    bare = pattern.replace(os.sep, "/").removeprefix("./").strip("/")
    shapes = [bare, f"*/{bare}"]
    if (
        root
        and "/" in bare
        and (whole := Path(os.path.abspath(pattern))).is_relative_to(os.path.abspath(root))
    ):
        shapes.append(whole.relative_to(os.path.abspath(root)).as_posix())
    return "|".join(translate(it) for shape in shapes for it in (shape, f"{shape}/*"))
