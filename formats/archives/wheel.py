"""Wheels: a zip archive whose .dist-info names its version and records each file."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from fatpack.core.model import Problem
from fatpack.core.pool import map_in_order
from fatpack.core.wording import first_of
from fatpack.formats import streams
from fatpack.formats.archives import record, requirements, zip
from fatpack.formats.archives.package import MemberEdits, Pin, Repacked, Repacking, Versioned
from fatpack.formats.budget import Budget
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool
from fatpack.formats.streams import Codec

_SIGNATURES = ("RECORD.jws", "RECORD.p7s")
_VERSION_LINE = re.compile(rb"^(Version:[ \t]*)(\S+)", re.MULTILINE | re.IGNORECASE)
_WHEEL_FILE = re.compile(r"([^/]+\.dist-info)/WHEEL")
_MAX_METADATA_SIZE = 64 << 20


@dataclass(frozen=True)
class Wheel(zip.Zipped, Versioned):
    comment: bytes
    dist_info: str
    takes_epoch = True

    @property
    def kind(self) -> str:
        return "wheel"

    @property
    def landmark(self) -> str:
        return f"{self.dist_info}/WHEEL"

    @property
    def version(self) -> str:
        match = _VERSION_LINE.search(self.metadata())
        if match is None or not re.fullmatch(rb"[\w.!+-]+", match[2]):
            raise self.source.error(0, "its METADATA gives no valid version")
        return match[2].decode()

    @property
    def project(self) -> str:
        return requirements.normalised(self.dist_info.partition("-")[0])

    @property
    def pins(self) -> list[Pin]:
        return requirements.pins_in(self.metadata())

    @property
    def records_every_file(self) -> bool:
        return self.sizes.keys() <= {*self._recorded()[0], self._record_name, *self._signatures}

    def stored_sizes(self, edits: MemberEdits) -> dict[str, int]:
        names = (*edits.contents, self._record_name, self.metadata_name)
        return {name: self.members[name].stored.size for name in names if name in self.members}

    def file_name(self, name: str, version: str) -> str:
        fields = name.split("-")
        return "-".join([fields[0], _escaped(version), *fields[2:]]) if len(fields) in (5, 6) else name

    def renamed(self, member: str, version: str | None) -> str:
        """The .dist-info and .data folders carry the version."""
        folder, slash, rest = member.partition("/")
        stem, _, suffix = folder.rpartition(".")
        if version is None or f"{stem}.dist-info" != self.dist_info or suffix not in ("dist-info", "data"):
            return member
        return f"{stem.rpartition('-')[0]}-{_escaped(version)}.{suffix}{slash}{rest}"

    def stale_records(self, jobs: int | None) -> Problem | None:
        recorded = self._recorded()[0]
        wrong = record.contradicted(recorded, self._actual_rows(jobs, frozenset(self.closed)))
        wrong += (name for name in recorded if name not in self.members)
        message = f"{self.source.name}: its RECORD does not match {first_of(wrong)}"
        return Problem("stale-record", message) if wrong else None

    def repack(self, edits: MemberEdits, how: Repacking) -> Repacked:
        contents = dict(edits.contents)
        if how.version is not None:
            edited = contents.get(self.metadata_name)
            text = edited.read(0, edited.size) if edited else self.metadata()
            text = _VERSION_LINE.sub(rb"\g<1>" + how.version.encode(), text, 1)
            contents[self.metadata_name] = Patchwork.of(requirements.repinned(text, how.pins))

        recorded, line_ending = self._recorded()
        rows = self._actual_rows(how.jobs, frozenset(contents) | edits.removed)
        stale = record.contradicted(recorded, rows)
        rows |= map_in_order(lambda name: (name, record.row_for(contents[name].chunks())), contents, how.jobs)
        rows[self._record_name] = record.UNCHECKED
        listed = {self.renamed(name, how.version): rows[name] for name in (*recorded, *rows) if name in rows}
        contents[self._record_name] = Patchwork.of(record.encode_record(listed, line_ending))
        rows[self._record_name] = record.row_for(contents[self._record_name].chunks())

        members, epoch = [], None if how.epoch is None else zip.dos_time(how.epoch)
        for name, member in self._in_order(edits):
            if name in contents:
                member = _with_content(self.spool, name, member, contents[name], how)
            if epoch is not None:
                member = member.at_time(epoch if name in contents else min(epoch, member.time))
            members.append(replace(member, name=self.renamed(name, how.version)))
        damaged = partial(_damaged, {self.renamed(name, how.version): rows[name] for name in contents})
        problem = f"its RECORD did not match {first_of(stale)}; the new one records them as they are"
        warnings = (Problem("stale-record", f"{self.source.name}: {problem}"),) if stale else ()
        return Repacked(zip.lay_out(members, self.comment), damaged, self._signatures, warnings)

    @property
    def _record_name(self) -> str:
        return f"{self.dist_info}/RECORD"

    @property
    def metadata_name(self) -> str:
        return f"{self.dist_info}/METADATA"

    @property
    def _signatures(self) -> tuple[str, ...]:
        return tuple(path for name in _SIGNATURES if (path := f"{self.dist_info}/{name}") in self.members)

    def metadata(self) -> bytes:
        name = self.metadata_name
        if self.sizes.get(name, _MAX_METADATA_SIZE) >= _MAX_METADATA_SIZE:
            raise self.source.error(
                0, f"its {name} is missing, or has {_MAX_METADATA_SIZE >> 20} MiB or more"
            )
        return b"".join(zip.content(self.source, self.members[name]))

    def _recorded(self) -> tuple[dict[str, record.Row], str]:
        has_record = self._record_name in self.sizes
        return record.read_record(self.open(self._record_name)) if has_record else ({}, "\n")

    def _actual_rows(self, jobs: int | None, skipped: frozenset[str] = frozenset()) -> dict[str, record.Row]:
        """The rows that RECORD should have, but for its own."""
        unlisted = skipped | {self._record_name, *self._signatures}
        listed = [it for name, it in self.members.items() if not it.is_directory and name not in unlisted]
        rows = map_in_order(lambda it: (it.name, record.row_for(zip.content(self.source, it))), listed, jobs)
        return dict(rows)

    def _in_order(self, edits: MemberEdits) -> Iterator[tuple[str, zip.Member]]:
        """Each name with the member that it is like. New ones come before RECORD, which builders put last."""
        new = [(name, self.members[model]) for name, model in edits.models.items()]
        dropped = edits.removed | set(self._signatures)
        for name, member in self.members.items():
            yield from new if name == self._record_name else ()
            yield from () if name in dropped else [(name, member)]
        if self._record_name not in self.members:
            yield from [*new, (self._record_name, self.members[self.landmark])]


def read(source: Source, spool: Spool, budget: Budget) -> Wheel:
    directory = zip.read_archive(source, budget)
    if len(folders := _dist_infos(directory)) != 1:
        problem = f"this is no wheel: it has {len(folders)} .dist-info/WHEEL files; name it .zip to go on"
        raise source.error(0, problem, "unsupported")
    return _wheel(source, spool, directory, folders[0])


def under_another_name(source: Source, spool: Spool, directory: zip.Directory) -> Wheel | None:
    """A zip of an application may hold a wheel's files too, but then has others that RECORD does not list."""
    if len(folders := _dist_infos(directory)) != 1:
        return None
    wheel = _wheel(source, spool, directory, folders[0])
    return wheel if wheel.records_every_file else None


def _dist_infos(directory: zip.Directory) -> list[str]:
    return [match[1] for member in directory.members if (match := _WHEEL_FILE.fullmatch(member.name))]


def _wheel(source: Source, spool: Spool, directory: zip.Directory, dist_info: str) -> Wheel:
    members = {member.name: member.unframed() for member in directory.members}
    return Wheel(source, spool, members, directory.comment, dist_info)


def _escaped(version: str) -> str:
    return version.replace("-", "_")


def _damaged(rows: Mapping[str, record.Row], written: Source) -> list[str]:
    members = {member.name: member for member in zip.read_archive(written, Budget(written.size)).members}
    return [name for name, row in rows.items() if record.row_for(zip.content(written, members[name])) != row]


def _with_content(
    spool: Spool, name: str, member: zip.Member, content: Patchwork, how: Repacking
) -> zip.Member:
    if member.codec is None:
        stored = content
    elif member.codec is Codec.DEFLATE and how.stored_sizes is not None:
        stored = _deflate_as_before(spool, content, how.stored_sizes.get(name))
    else:
        stored = spool.keep_all(streams.compress(content, member.codec, how.jobs))
    return member.holding(content, stored)


def _deflate_as_before(spool: Spool, content: Patchwork, size: int | None) -> Patchwork:
    """Builders use zlib's default level or its best."""
    stored = spool.keep_all(streams.deflate_as_one(content, streams.DEFLATE_LEVEL))
    if size is not None and stored.size > size:
        return spool.keep_all(streams.deflate_as_one(content, zlib.Z_BEST_COMPRESSION))
    return stored
