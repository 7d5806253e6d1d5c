"""Keep conda's lists of files true: those of a package, packed or not, and those of an environment."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem
from fatpack.formats.archives.conda_records import (
    FILES,
    HAS_PREFIX,
    NO_LINK,
    PATHS,
    Facts,
    PathLines,
    PathsDocument,
    Placeholder,
    Revision,
)
from fatpack.formats.archives.package import MemberEdits, Members
from fatpack.formats.host.search import find_all
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source

_INSTALLED = re.compile(r"(.*/|)conda-meta/[^/]+\.json")
_INDEX = re.compile(r"(.*/|)info/index\.json")
_LONGEST_STRING = 4096
Listing = PathsDocument | PathLines


def installed_root(name: str) -> str | None:
    """That of the environment, if this is the record of a package in one. It is empty or ends in a slash."""
    match = _INSTALLED.fullmatch(name)
    return match[1] if match else None


def revised_records(
    members: Members, names: Collection[str], edits: MemberEdits, link_ends: Callable[[], Mapping[str, str]]
) -> tuple[dict[str, Patchwork], list[Problem]]:
    """The new contents of those that change, among the files `names`, and warnings."""
    change = _Change(members, edits, cache(link_ends))
    contents, warnings = dict[str, Patchwork](), list[Problem]()
    for root, listings, is_installed in _packages(members, names):
        listed = {root + name for listing in listings.values() for name in listing.listed}
        # In an environment, the installer has already written its folder into the files.
        found = () if is_installed else (it for each in listings.values() for it in each.placeholders.items())
        placeholders = {root + name: placeholder for name, placeholder in found}
        if revision := change.revision(root, listed, placeholders):
            warnings += (it for name in edits.contents for it in change.check(name, placeholders))
            for name, listing in listings.items():
                new = Patchwork.of(listing.revised(revision))
                contents |= {} if new.has_same_bytes(_content(members, name)) else {name: new}
    return contents, warnings


def corrected(
    name: str, source: Source, held: Mapping[str, Patchwork], made: Iterable[str], gone: Iterable[str]
) -> Patchwork:
    """An installed package's record, saying what those files hold, whatever it said of them."""
    root, old = installed_root(name) or "", PathsDocument(source)
    facts = {it.removeprefix(root): Facts.of(held[it]) for it in held if it.startswith(root)}
    inside = (it.removeprefix(root) for it in made if it.startswith(root))
    new = {it: (facts[it], None) for it in among_neighbours(inside, old.listed) if it not in old.listed}
    removed = {it.removeprefix(root) for it in gone if it.startswith(root)}
    return Patchwork.of(old.revised(Revision({it: (None, facts[it]) for it in facts}, new, removed)))


def among_neighbours(made: Iterable[str], listed: Iterable[str]) -> list[str]:
    """Those of the new files that a record should gain. Each lies beside its model, or in a folder there."""
    folders = set(map(posixpath.dirname, listed))
    return [it for it in made if {at := posixpath.dirname(it), posixpath.dirname(at)} & folders]


def _packages(members: Members, names: Collection[str]) -> Iterator[tuple[str, dict[str, Listing], bool]]:
    """Each one's root and lists, and whether it is installed."""
    for name in (it for it in names if it.endswith(".json")):
        if (root := installed_root(name)) is not None:
            yield root, {name: PathsDocument(members.open(name))}, True
        elif match := _INDEX.fullmatch(name):
            own = {it: match[1] + it for it in (FILES, HAS_PREFIX, NO_LINK, PATHS) if match[1] + it in names}
            yield match[1], {path: _listing(it, members.open(path)) for it, path in own.items()}, False


def _listing(name: str, source: Source) -> Listing:
    return PathsDocument(source) if name == PATHS else PathLines(name, source)


def _content(members: Members, name: str) -> Patchwork:
    return Patchwork.of(whole(members.open(name)))


class _Change:
    def __init__(
        self, members: Members, edits: MemberEdits, link_ends: Callable[[], Mapping[str, str]]
    ) -> None:
        self._members, self._edits, self._link_ends = members, edits, link_ends
        self._before = cache(lambda name: Facts.of(_content(members, name)))
        self._after = cache(lambda name: Facts.of(edits.contents[name]))

    def revision(
        self, root: str, listed: set[str], placeholders: Mapping[str, Placeholder]
    ) -> Revision | None:
        """For the package that lists those files. A new file belongs to that of its model."""
        edits, changed, new = self._edits, {}, {}
        for name in listed:
            file = self._link_ends().get(name, name)  # Most builders give a link its file's digest.
            if file in edits.contents and file not in edits.models:
                changed[name.removeprefix(root)] = self._before(file), self._after(file)
        for name in (it for it in edits.models if edits.first_model(it) in listed and it.startswith(root)):
            placeholder = placeholders.get(edits.first_model(name))
            is_in_it = placeholder and _strings(edits.contents[name], placeholder)
            new[name.removeprefix(root)] = self._after(name), placeholder if is_in_it else None
        removed = {name.removeprefix(root) for name in listed & edits.removed}
        return Revision(changed, new, removed) if changed or new or removed else None

    def check(self, name: str, placeholders: Mapping[str, Placeholder]) -> Iterator[Problem]:
        """An installer rewrites each string with the placeholder. Compressed code may only look like one."""
        model, title = self._edits.first_model(name), self._members.title(name)
        if (placeholder := placeholders.get(model)) is None:
            return
        old = _strings(_content(self._members, model), placeholder)
        new = _strings(self._edits.contents[name], placeholder)
        if not set(new) <= set(old):
            problem = "conda would take a part of its new code for a path, and write over it as it installs"
            raise RefusedError(
                f"{title}: {problem}; install the package, and change the environment", "prefix"
            )
        if len(new) > len(old):
            problem = "conda will write a path into its GPU code, so `verify` will fail on the installed file"
            yield Problem("prefix", f"{title}: {problem}")


def _strings(content: Patchwork, placeholder: Placeholder) -> list[bytes]:
    """From each place where it occurs to the end of that C string."""
    places = dict.fromkeys(find_all(whole(content.as_source("")), placeholder.text.encode()))
    return [content.read(at, min(at + _LONGEST_STRING, content.size)).partition(b"\0")[0] for at in places]
