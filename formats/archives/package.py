"""What a directory and each package format must offer."""

from __future__ import annotations

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from fatpack.core.model import Problem
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool

HEAD_SIZE = 64


class Members(Protocol):
    @property
    def sizes(self) -> Mapping[str, int]:
        """Of each regular file, by its path from the root."""

    @property
    def names(self) -> Collection[str]:
        """Of all members, with links and folders. A new member may take none of them."""

    @property
    def links(self) -> Collection[str]:
        """The symlinks."""

    def link_end(self, link: str) -> str:
        """What it leads to in the end, which may be no member."""

    def file_at(self, name: str) -> str | None:
        """What to `open` for this file or link. None if it leads to no regular file."""

    def title(self, member: str) -> str:
        """Its name in messages."""

    def head(self, member: str) -> bytes:
        """Its first `HEAD_SIZE` bytes."""

    def open(self, member: str) -> Source: ...

    def stored_size(self, member: str, span: range) -> int:
        """About how much of the package those bytes of an opened member take."""


@dataclass(frozen=True)
class MemberEdits:
    contents: Mapping[str, Patchwork] = field(default_factory=dict)
    # For each new member, the one whose mode and owner it has.
    models: Mapping[str, str] = field(default_factory=dict)
    removed: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.contents or self.removed)

    def first_model(self, name: str) -> str:
        """The old member that a new one takes after, if only through other new ones."""
        for _ in self.models:
            if self.models.get(name, name) == name:
                break
            name = self.models[name]
        return name

    def followers(self, names: Collection[str]) -> dict[str, list[tuple[list[str], str]]]:
        """For each old member, the new ones that follow it, each after its folders that are new too."""
        known = (
            {*names, *(folder for name in names for folder in folders_above(name))} if self.models else set()
        )
        order = {name: index for index, name in enumerate(names)}
        followers: dict[str, list[tuple[list[str], str]]] = {}
        for name in sorted(self.models, key=lambda it: order[self.first_model(it)]):
            folders = [it for it in folders_above(name) if it not in known][::-1]
            known.update(folders)
            followers.setdefault(self.first_model(name), []).append((folders, name))
        return followers

    def within(self, names: Container[str]) -> MemberEdits:
        """Those of these old members, and of the new ones that take after them."""
        contents = {name: it for name, it in self.contents.items() if self.first_model(name) in names}
        models = {name: model for name, model in self.models.items() if name in contents}
        return MemberEdits(contents, models, frozenset(it for it in self.removed if it in names))

    def emptied_folders(self, names: Iterable[str]) -> set[str]:
        """Those that lose their last member. `names` are of all members, of whatever kind."""
        staying = (name for name in (*names, *self.contents) if name not in self.removed)
        emptied = {folder for name in self.removed for folder in folders_above(name)}
        return emptied and emptied.difference(*(folders_above(it) for it in staying if it not in emptied))


def folders_above(member: str) -> Iterator[str]:
    """The nearest first."""
    while (member := posixpath.dirname(member)).strip("/"):
        yield member


Pin = tuple[str, str]  # A project, and one of its versions.


@dataclass(frozen=True)
class Repacking:
    version: str | None = None  # A new one, for a `Versioned` package.
    epoch: int | None = None  # SOURCE_DATE_EPOCH.
    jobs: int | None = None
    # To give members the bytes that they once had, of these sizes. That takes one core.
    stored_sizes: Mapping[str, int] | None = None
    is_undoing: bool = False  # It should get the bytes that its origin describes, and lose that note.
    file_name: str | None = None  # The one that it will have.
    pins: Mapping[Pin, str] = field(default_factory=dict)  # With a new version, those that others get.


@dataclass(frozen=True)
class Repacked:
    content: Patchwork
    # Given what was written, the parts that were compressed anew and do not expand to what went in.
    # `Model.compress` has checked its own already.
    damaged: Callable[[Source], Iterable[str]] = field(default=lambda _: ())
    signatures: tuple[str, ...] = ()  # They were dropped.
    warnings: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class Archive(Members, ABC):
    """A package in one file."""

    source: Source
    spool: Spool
    takes_epoch: ClassVar[bool] = False  # Whether `repack` obeys SOURCE_DATE_EPOCH.

    @property
    def names(self) -> Collection[str]:
        """Override it if the format has other members than regular files."""
        return self.sizes

    @property
    def kind(self) -> str | None:
        """As reports give it, if its content shows it to be of another kind than it looked."""
        return None

    @property
    def closed(self) -> Mapping[str, str]:
        """The members whose content cannot be had, with the reasons. They are not among its `sizes`."""
        return {}

    @property
    def link_ends(self) -> Mapping[str, str]:
        """What each symlink leads to in the end."""
        return {}

    @property
    def links(self) -> Collection[str]:
        return self.link_ends

    def link_end(self, link: str) -> str:
        return self.link_ends[link]

    def file_at(self, name: str) -> str | None:
        return end if (end := self.link_ends.get(name, name)) in self.sizes else None

    @property
    def first_sha256(self) -> str | None:
        """Its own, before fatpack changed it, if it has a note of that."""
        return None

    def title(self, member: str) -> str:
        return f"{self.source.name}({member})"

    def head(self, member: str) -> bytes:
        """Override it if opening a member expands all of it."""
        return self.open(member).read(0, min(self.sizes[member], HEAD_SIZE))

    @abstractmethod
    def repack(self, edits: MemberEdits, how: Repacking) -> Repacked:
        """With its records of the members brought up to date."""

    @abstractmethod
    def stale_records(self, jobs: int | None) -> Problem | None:
        """Where its own digests contradict its members."""


class Versioned(Archive):
    """A package that can take a local version. It keeps a manifest of its own, to get the old one back."""

    @property
    @abstractmethod
    def version(self) -> str: ...

    @property
    @abstractmethod
    def project(self) -> str: ...

    @property
    @abstractmethod
    def pins(self) -> list[Pin]:
        """Its requirements that another local version would not meet."""

    @property
    @abstractmethod
    def landmark(self) -> str:
        """A member of its metadata. The manifest lies beside it, and has its mode."""

    @abstractmethod
    def file_name(self, name: str, version: str) -> str: ...

    @abstractmethod
    def renamed(self, member: str, version: str | None) -> str: ...

    @abstractmethod
    def stored_sizes(self, edits: MemberEdits) -> dict[str, int]:
        """Of each member that `repack` may compress anew."""
