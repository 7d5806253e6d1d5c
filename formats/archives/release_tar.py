"""A tar by itself, plain or compressed: a release archive, or a conda package of the older format."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from tarfile import BLOCKSIZE

from fatpack.core.model import Problem
from fatpack.formats import streams
from fatpack.formats.archives import conda_records
from fatpack.formats.archives.kinds import is_tar_header
from fatpack.formats.archives.origin import Origin, new_note, repack_tar, wanted_trace
from fatpack.formats.archives.package import Archive, MemberEdits, Repacked, Repacking
from fatpack.formats.archives.packed_tar import PackedTar, unpack
from fatpack.formats.budget import Budget
from fatpack.formats.patchwork import Patchwork, whole, window
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool

_STREAM = "tar"


@dataclass(frozen=True)
class ReleaseTar(Archive):
    packed: PackedTar

    @property
    def kind(self) -> str | None:
        return "conda" if conda_records.INDEX in self.sizes else None

    @property
    def sizes(self) -> Mapping[str, int]:
        return self.packed.tar.sizes

    @property
    def names(self) -> Collection[str]:
        return self.packed.tar.members

    @property
    def closed(self) -> Mapping[str, str]:
        return self.packed.tar.closed

    @property
    def link_ends(self) -> Mapping[str, str]:
        return self.packed.tar.link_ends

    @property
    def first_sha256(self) -> str | None:
        return self._origin.sha256 if self._origin else None

    def open(self, member: str) -> Source:
        return window(self.title(member), self.packed.tar.content(member))

    def stored_size(self, member: str, span: range) -> int:
        return self.packed.stored_size(member, span)

    def stale_records(self, jobs: int | None) -> Problem | None:
        return conda_records.stale(self, jobs)

    def repack(self, edits: MemberEdits, how: Repacking) -> Repacked:
        old, codec = self.packed, self.packed.codec
        compressed = Patchwork.of(whole(self.source) if codec else b"")
        note = new_note(self.source, self._origin, [(_STREAM, compressed, old.tar.source.size)], how)
        past = wanted_trace(self._origin, _STREAM, how)
        return Repacked(repack_tar(old, edits, self.spool, how, past, note))

    @cached_property
    def _origin(self) -> Origin | None:
        return Origin.read(self.packed.tar.note)


def read(source: Source, spool: Spool, budget: Budget) -> ReleaseTar:
    codec = None if is_tar_header(source.read(0, min(source.size, BLOCKSIZE))) else streams.codec_of(source)
    return ReleaseTar(source, spool, unpack(source, codec, spool, budget, lists_hard_links=True))
