"""Wheels: a zip archive whose .dist-info names its version and records each file."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property

from fatpack.core.pool import map_in_order
from fatpack.formats import streams
from fatpack.formats.archives import record, zip
from fatpack.formats.archives.package import HEAD_SIZE, MemberEdits
from fatpack.formats.patchwork import Patchwork, window
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool
from fatpack.formats.streams import Codec, Profile

_SIGNATURES = ("RECORD.jws", "RECORD.p7s")
_VERSION_LINE = re.compile(rb"^(Version:[ \t]*)(\S+)", re.MULTILINE | re.IGNORECASE)
_WHEEL_FILE = re.compile(r"([^/]+\.dist-info)/WHEEL")
_MAX_METADATA_SIZE = 64 << 20


@dataclass(frozen=True)
class Repacking:
    version: str | None = None  # A new one.
    epoch: int | None = None  # SOURCE_DATE_EPOCH.
    jobs: int | None = None
    # To give members the bytes that they once had, of these sizes. That takes one core.
    stored_sizes: Mapping[str, int] | None = None


@dataclass(frozen=True)
class Repacked:
    content: Patchwork
    rows: Mapping[str, record.Row]  # Of the members that were compressed anew.
    stale: tuple[str, ...]  # The members that the old RECORD had wrong.
    signatures: tuple[str, ...]  # They were dropped.


@dataclass(frozen=True)
class Wheel:
    source: Source
    members: Mapping[str, zip.Member]
    comment: bytes
    dist_info: str
    spool: Spool
    _profiles: dict[str, Profile] = field(default_factory=dict)

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {name: it.size for name, it in self.members.items() if not it.is_directory and not it.is_link}

    @property
    def record_name(self) -> str:
        return f"{self.dist_info}/RECORD"

    @property
    def version(self) -> str:
        match = _VERSION_LINE.search(self.read(f"{self.dist_info}/METADATA"))
        if match is None or not re.fullmatch(rb"[\w.!+-]+", match[2]):
            raise self.source.error(0, "its METADATA gives no valid version")
        return match[2].decode()

    def title(self, member: str) -> str:
        return f"{self.source.name}({member})"

    def head(self, member: str) -> bytes:
        head = b""
        with closing(zip.content(self.source, self.members[member])) as chunks:
            while len(head) < HEAD_SIZE and (chunk := next(chunks, None)) is not None:
                head += chunk[:HEAD_SIZE]
        return head[:HEAD_SIZE]

    def open(self, member: str) -> Source:
        found, profile = self.members[member], Profile()
        content = self.spool.keep_sized(zip.content(self.source, found, profile), found.size)
        self._profiles[member] = profile
        return window(self.title(member), content)

    def stored_size(self, member: str, span: range) -> int:
        is_stored = self.members[member].codec is None
        return len(span if is_stored else self._profiles[member].stored_between(span.start, span.stop))

    def read(self, member: str) -> bytes:
        """A small member of .dist-info."""
        if self.sizes.get(member, _MAX_METADATA_SIZE) >= _MAX_METADATA_SIZE:
            raise self.source.error(
                0, f"its {member} is missing, or has {_MAX_METADATA_SIZE >> 20} MiB or more"
            )
        return b"".join(zip.content(self.source, self.members[member]))

    def recorded(self) -> tuple[dict[str, record.Row], str]:
        has_record = self.record_name in self.sizes
        return record.read_record(self.open(self.record_name)) if has_record else ({}, "\n")

    def actual_rows(self, jobs: int | None, skipped: frozenset[str] = frozenset()) -> dict[str, record.Row]:
        """The rows that RECORD should have, but for its own."""
        unlisted = skipped | {self.record_name, *self.signatures}
        listed = [it for name, it in self.members.items() if not it.is_directory and name not in unlisted]
        rows = map_in_order(lambda it: (it.name, record.row_for(zip.content(self.source, it))), listed, jobs)
        return dict(rows)

    @property
    def signatures(self) -> tuple[str, ...]:
        return tuple(path for name in _SIGNATURES if (path := f"{self.dist_info}/{name}") in self.members)

    def renamed(self, member: str, version: str | None) -> str:
        """The .dist-info and .data folders carry the version."""
        folder, slash, rest = member.partition("/")
        stem, _, suffix = folder.rpartition(".")
        if version is None or f"{stem}.dist-info" != self.dist_info or suffix not in ("dist-info", "data"):
            return member
        return f"{stem.rpartition('-')[0]}-{_escaped(version)}.{suffix}{slash}{rest}"


def read_wheel(source: Source, spool: Spool) -> Wheel:
    members, comment = zip.read_archive(source)
    folders = [match[1] for member in members if (match := _WHEEL_FILE.fullmatch(member.name))]
    if len(folders) != 1:
        problem = (
            f"this zip archive is no wheel: it has {len(folders)} .dist-info/WHEEL files; unpack it first"
        )
        raise source.error(0, problem, "unsupported")
    return Wheel(source, {member.name: member for member in members}, comment, folders[0], spool)


def labelled(version: str, label: str) -> str:
    """With the label after any that it has."""
    local = version.partition("+")[2]
    if f".{local}".endswith(f".{label}"):
        return version
    return f"{version}{'.' if local else '+'}{label}"


def file_name(name: str, version: str) -> str:
    fields = name.split("-")
    return "-".join([fields[0], _escaped(version), *fields[2:]]) if len(fields) in (5, 6) else name


def repack(wheel: Wheel, edits: MemberEdits, how: Repacking) -> Repacked:
    contents, metadata = dict(edits.contents), f"{wheel.dist_info}/METADATA"
    if how.version is not None:
        text = _VERSION_LINE.sub(rb"\g<1>" + how.version.encode(), wheel.read(metadata), 1)
        contents[metadata] = Patchwork.of(text)

    recorded, line_ending = wheel.recorded()
    rows = wheel.actual_rows(how.jobs, frozenset(contents) | edits.removed)
    stale = tuple(name for name, row in rows.items() if record.contradicts(recorded.get(name), row))
    rows |= map_in_order(lambda name: (name, record.row_for(contents[name].chunks())), contents, how.jobs)
    rows[wheel.record_name] = record.UNCHECKED
    listed = {wheel.renamed(name, how.version): rows[name] for name in (*recorded, *rows) if name in rows}
    contents[wheel.record_name] = Patchwork.of(record.encode_record(listed, line_ending))
    rows[wheel.record_name] = record.row_for(contents[wheel.record_name].chunks())

    members, epoch = [], None if how.epoch is None else zip.dos_time(how.epoch)
    for name, member in _in_order(wheel, edits):
        member = _with_content(wheel, name, member, contents[name], how) if name in contents else member
        if epoch is not None:
            member = member.at_time(epoch if name in contents else min(epoch, member.time))
        members.append(replace(member, name=wheel.renamed(name, how.version)))
    new_rows = {wheel.renamed(name, how.version): rows[name] for name in contents}
    return Repacked(zip.lay_out(members, wheel.comment), new_rows, stale, wheel.signatures)


def _escaped(version: str) -> str:
    return version.replace("-", "_")


def _in_order(wheel: Wheel, edits: MemberEdits) -> Iterator[tuple[str, zip.Member]]:
    """Each name with the member that it is like. New ones come before RECORD, which builders put last."""
    new = [(name, wheel.members[model]) for name, model in edits.models.items()]
    dropped = edits.removed | set(wheel.signatures)
    for name, member in wheel.members.items():
        yield from new if name == wheel.record_name else ()
        yield from () if name in dropped else [(name, member)]
    if wheel.record_name not in wheel.members:
        yield from [*new, (wheel.record_name, wheel.members[f"{wheel.dist_info}/WHEEL"])]


def _with_content(
    wheel: Wheel, name: str, member: zip.Member, content: Patchwork, how: Repacking
) -> zip.Member:
    if member.codec is None:
        stored = content
    elif member.codec is Codec.DEFLATE and how.stored_sizes is not None:
        stored = _deflate_as_before(wheel.spool, content, how.stored_sizes.get(name))
    else:
        stored = wheel.spool.keep_all(streams.compress(content, member.codec, how.jobs))
    return replace(member, crc=streams.crc32(content.chunks()), size=content.size, stored=stored)


def _deflate_as_before(spool: Spool, content: Patchwork, size: int | None) -> Patchwork:
    """Builders use zlib's default level or its best."""
    stored = spool.keep_all(streams.deflate_as_one(content, streams.DEFLATE_LEVEL))
    if size is not None and stored.size > size:
        return spool.keep_all(streams.deflate_as_one(content, zlib.Z_BEST_COMPRESSION))
    return stored
