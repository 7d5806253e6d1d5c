"""`.conda` packages: a zip of two compressed tars, one of the files and one of the folder `info`."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from fatpack.core.model import Problem
from fatpack.formats.archives import conda_records, zip
from fatpack.formats.archives.names import Name, check_names
from fatpack.formats.archives.origin import Origin, new_note, repack_tar, wanted_trace
from fatpack.formats.archives.package import Archive, MemberEdits, Repacked, Repacking
from fatpack.formats.archives.packed_tar import PackedTar, unpack
from fatpack.formats.budget import Budget
from fatpack.formats.patchwork import window
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool
from fatpack.formats.streams import Codec

_PART = re.compile(r"(?:pkg|info)-([^/]+)\.tar\.zst")
_METADATA = "metadata.json"


@dataclass(frozen=True)
class Conda(Archive):
    directory: zip.Directory
    parts: Mapping[str, PackedTar]  # By their names in the zip.
    ends: Mapping[str, str]

    @property
    def kind(self) -> str:
        return "conda"

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {name: size for part in self.parts.values() for name, size in part.tar.sizes.items()}

    @cached_property
    def names(self) -> set[str]:
        return {name for part in self.parts.values() for name in part.tar.members}

    @property
    def closed(self) -> Mapping[str, str]:
        return {name: why for part in self.parts.values() for name, why in part.tar.closed.items()}

    @property
    def link_ends(self) -> Mapping[str, str]:
        return self.ends

    @property
    def first_sha256(self) -> str | None:
        return self._origin.sha256 if self._origin else None

    def open(self, member: str) -> Source:
        return window(self.title(member), self._holder(member).tar.content(member))

    def stored_size(self, member: str, span: range) -> int:
        return self._holder(member).stored_size(member, span)

    def stale_records(self, jobs: int | None) -> Problem | None:
        return conda_records.stale(self, jobs)

    def repack(self, edits: MemberEdits, how: Repacking) -> Repacked:
        members, replaced = {it.name: it for it in self.directory.members}, []
        for name, part in self.parts.items():
            if own := edits.within(part.tar.members):
                stream = repack_tar(part, own, self.spool, how, wanted_trace(self._origin, name, how), None)
                replaced.append((name, members[name].stored, part.tar.source.size))
                members[name] = members[name].holding(stream, stream)
        noted = zip.with_note(members.values(), new_note(self.source, self._origin, replaced, how))
        return Repacked(zip.lay_out(noted, self.directory.comment), warnings=self._name_warnings(how))

    @cached_property
    def _origin(self) -> Origin | None:
        return Origin.read(self.directory.note)

    def _holder(self, member: str) -> PackedTar:
        return next(part for part in self.parts.values() if member in part.tar.sizes)

    def _name_warnings(self, how: Repacking) -> tuple[Problem, ...]:
        own_name = _PART.sub(r"\1.conda", next(iter(self.parts)))
        problem = f"{self.source.name}: conda finds its contents by its file name, so call it {own_name}"
        return () if how.file_name in (None, own_name) else (Problem("conda-name", problem),)


def is_one(directory: zip.Directory) -> bool:
    """Whatever its file is called."""
    names = {member.name for member in directory.members}
    return _METADATA in names and len(names) > 1 and all(map(_PART.fullmatch, names - {_METADATA}))


def read(source: Source, spool: Spool, budget: Budget) -> Conda:
    return of_directory(source, spool, budget, zip.read_archive(source, budget))


def of_directory(source: Source, spool: Spool, budget: Budget, directory: zip.Directory) -> Conda:
    found = [member for member in directory.members if _PART.fullmatch(member.name)]
    if (count := sum(member.name.startswith("pkg-") for member in found)) != 1:
        raise source.error(0, f"a .conda package has one pkg-*.tar.zst, and this has {count}")
    parts = {
        it.name: unpack(_stream(source, it), Codec.ZSTD, spool, budget, lists_hard_links=True) for it in found
    }
    # They are unpacked into one folder, so a link in one could lead a member of the other astray.
    names = (
        Name(it.name, member.info.header_offset, it.linkname if it.issym() else None)
        for member in found
        for it in parts[member.name].tar.members.values()
        if not it.isdir()
    )
    return Conda(source, spool, directory, parts, check_names(source, names, budget, is_root=True))


def _stream(source: Source, member: zip.Member) -> Source:
    """conda's zstd frames have no checksum, so the zip's is the only one."""
    deque(zip.content(source, member), 0)
    if member.codec:
        problem = f"{member.name!r} is compressed again by the zip, which conda's format forbids"
        raise source.error(member.info.header_offset, problem, "unsupported")
    return member.stored.as_source(f"{source.name}({member.name})")
