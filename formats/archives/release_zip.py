"""A zip archive that is no wheel."""

from __future__ import annotations

import posixpath
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from fatpack.core.model import Problem
from fatpack.core.pool import map_in_order, stop_if_unwanted
from fatpack.formats.archives import conda, wheel, zip
from fatpack.formats.archives.names import normal
from fatpack.formats.archives.origin import Origin, new_note, wanted_trace
from fatpack.formats.archives.package import Archive, MemberEdits, Repacked, Repacking
from fatpack.formats.budget import Budget
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.recompression import Model
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool

_SHARES = 64


@dataclass(frozen=True)
class ReleaseZip(zip.Zipped):
    directory: zip.Directory

    @property
    def link_ends(self) -> Mapping[str, str]:
        return self.directory.link_ends

    @property
    def first_sha256(self) -> str | None:
        return self._origin.sha256 if self._origin else None

    def stale_records(self, jobs: int | None) -> Problem | None:
        """A wrong checksum is damage, and so raises."""
        _check_sums(self.source, (self.members[name] for name in self.sizes), jobs)
        return None

    def repack(self, edits: MemberEdits, how: Repacking) -> Repacked:
        unread = self.sizes.keys() - edits.removed - self._opened.keys()
        _check_sums(self.source, (it for name, it in self.members.items() if name in unread), how.jobs)
        members = []
        for name, member in self._in_order(edits):
            if (content := edits.contents.get(name)) is not None:
                member = member.holding(content, self._stored(name, member, content, how))
            members.append(member)
        changed = ((name, self.members[name]) for name in edits.contents if name in self.sizes)
        streams = [(name, it.stored, it.size) for name, it in changed if it.codec]
        members = zip.with_note(members, new_note(self.source, self._origin, streams, how))
        return Repacked(zip.lay_out(members, self.directory.comment))

    @cached_property
    def _origin(self) -> Origin | None:
        return Origin.read(self.directory.note)

    def _stored(self, name: str, member: zip.Member, content: Patchwork, how: Repacking) -> Patchwork:
        if member.codec is None:
            return content
        past = wanted_trace(self._origin, name, how)
        return Model.of(member.codec, member.stored).compress(content, self.spool, how.jobs, past)

    def _in_order(self, edits: MemberEdits) -> Iterator[tuple[str, zip.Member]]:
        """New folders get entries if that of the model has one."""
        followers = edits.followers(self.members)
        dropped = {*edits.removed, *edits.emptied_folders(self.members), *edits.models}
        for name, member in self.members.items():
            yield from () if name in dropped else [(name, member)]
            for folders, new in followers.get(name, ()):
                if (like := self.members.get(posixpath.dirname(name))) and not like.why_closed:
                    yield from ((folder, _named(like, f"{folder}/")) for folder in folders)
                yield new, _named(member, new)


def read(source: Source, spool: Spool, budget: Budget) -> Archive:
    directory = zip.read_archive(source, budget, is_root=True)
    if conda.is_one(directory):
        return conda.of_directory(source, spool, budget, directory)
    members = {normal(it.name.replace("\\", "/")): it for it in directory.members}  # PowerShell writes `\`.
    return wheel.under_another_name(source, spool, directory) or ReleaseZip(source, spool, members, directory)


def _named(model: zip.Member, name: str) -> zip.Member:
    return replace(model.unframed(), name=name.replace("/", "\\") if "\\" in model.name else name)


def _check_sums(source: Source, members: Iterable[zip.Member], jobs: int | None) -> None:
    """A job for each of many small members would cost more than its work."""
    listed = list(members)

    def check(share: int) -> None:
        for member in listed[share::_SHARES]:
            stop_if_unwanted()
            deque(zip.content(source, member), 0)

    deque(map_in_order(check, range(min(_SHARES, len(listed))), jobs), 0)
