"""The names in a package. Nothing is unpacked here, but whoever installs the result will."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from fatpack.core.errors import InputError
from fatpack.formats.budget import Budget, Quantity
from fatpack.formats.source import Source

MAX_NAME_SIZE, MAX_DEPTH = 4096, 256
_MAX_LINKS_FOLLOWED = 40
_END = "/"  # Each part of a path ends so, and the root is empty.
_DRIVE = re.compile(r"[A-Za-z]:")


@dataclass(frozen=True)
class Name:
    text: str
    offset: int
    link: str | None = None  # What a symlink points at.


def normal(name: str) -> str:
    return "/".join(_parts(name))


def is_inside(name: str) -> bool:
    is_absolute = name.startswith("/") or _DRIVE.match(name)
    return not is_absolute and "\0" not in name and ".." not in _parts(name)


def check_names(source: Source, names: Iterable[Name], budget: Budget, *, is_root: bool) -> dict[str, str]:
    """Returns what each link leads to. With `is_root`, an absolute link is read from the package's root."""
    seen: dict[str, Name] = {}
    for name in names:
        _check_size(source, name, budget)
        if not is_inside(name.text.replace("\\", "/")):  # As Windows reads it.
            raise source.error(
                name.offset, f"the member {name.text!r} lies outside the package", "unsafe-name"
            )
        if seen.setdefault("".join(part + _END for part in _parts(name.text)), name) is not name:
            raise source.error(name.offset, f"there are two members named {name.text!r}", "duplicate-member")

    links = _Links(source, {path: name for path, name in seen.items() if name.link is not None}, is_root)
    _check_none_is_under(source, links.named, seen)
    # Some file systems ignore case. Only an absolute link could lead a member out there.
    if absolute := {path.casefold() for path, it in links.named.items() if (it.link or "").startswith("/")}:
        _check_none_is_under(source, absolute, {path.casefold(): name for path, name in seen.items()})
    ends = {path: links.destination(path) for path in links.named}
    return {path.removesuffix(_END): end.removesuffix(_END) for path, end in ends.items() if end}


def _check_none_is_under(source: Source, links: Collection[str], members: Mapping[str, Name]) -> None:
    for path, following in pairwise(sorted(members)) if links else ():  # What is under a path comes next.
        if path in links and following.startswith(path):
            problem = f"the member {members[following].text!r} would be written through a link"
            raise source.error(members[following].offset, problem, "unsafe-name")


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]


def _check_size(source: Source, name: Name, budget: Budget) -> None:
    for text in (name.text, name.link or ""):
        if len(text) > MAX_NAME_SIZE or text.count("/") > MAX_DEPTH:
            limit = f"the limit of {MAX_NAME_SIZE} characters and {MAX_DEPTH} folders"
            raise source.error(name.offset, f"the name {text[:40]!r}... is beyond {limit}", "unsafe-name")
    if name.link:
        budget.spend(Quantity.NAMES, len(name.link), source, name.offset)


@dataclass(frozen=True)
class _Links:
    source: Source
    named: Mapping[str, Name]  # By their paths.
    is_root: bool
    _known: dict[str, str | None] = field(default_factory=dict)

    def destination(self, path: str, followed: int = 0) -> str | None:
        """None if it goes round in a circle. One that leads out of the package is an error."""
        if path not in self._known:
            self._known[path] = None
            self._known[path] = self._follow(path, self.named[path], followed + 1)
        return self._known[path]

    def _follow(self, path: str, name: Name, followed: int) -> str | None:
        """Links are followed on the way, since `..` after one leaves the place that it points at."""
        if followed > _MAX_LINKS_FOLLOWED:
            problem = f"the link {name.text!r} is in a chain of more than the limit of {_MAX_LINKS_FOLLOWED}"
            raise self.source.error(name.offset, problem, "unsafe-name")
        link = name.link or ""
        if link.startswith("/") and not self.is_root:
            raise self._escape(name)
        here = "" if link.startswith("/") else _parent(path)
        for step in _parts(link):
            if step == ".." and not here:
                raise self._escape(name)
            here = _parent(here) if step == ".." else here + step + _END
            if here in self.named:
                if (reached := self.destination(here, followed)) is None:
                    return None
                here = reached
        return here

    def _escape(self, name: Name) -> InputError:
        problem = f"the link {name.text!r} leads out of the package, to {name.link!r}"
        return self.source.error(name.offset, problem, "unsafe-name")


def _parent(path: str) -> str:
    return path[: path.rfind(_END, 0, -1) + 1]
