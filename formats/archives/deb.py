"""Debian packages: an ar archive of a version, a tar of control files, and a tar of what is installed."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from fatpack.core.model import Problem
from fatpack.core.wording import first_of
from fatpack.formats import streams
from fatpack.formats.archives import ar
from fatpack.formats.archives.names import normal
from fatpack.formats.archives.package import Archive, MemberEdits, Repacked, Repacking
from fatpack.formats.archives.packed_tar import PackedTar, expanded, unpack
from fatpack.formats.archives.tar_layout import lay_out
from fatpack.formats.budget import Budget
from fatpack.formats.patchwork import Patchwork, part, window
from fatpack.formats.source import Source, align_up, sha256
from fatpack.formats.spool import Spool
from fatpack.formats.streams import Codec, Profile

_CODECS = {"": None, ".gz": Codec.GZIP, ".xz": Codec.XZ, ".zst": Codec.ZSTD}
_CODECS |= {".bz2": Codec.BZIP2, ".lzma": Codec.LZMA}
_SIGNATURE_PREFIXES = ("_gpg", "sigs.tar")
_INSTALLED_SIZE = re.compile(rb"^(Installed-Size:[ \t]*)(\d{1,18})", re.MULTILINE | re.IGNORECASE)
_MD5_LINE = re.compile(rb"([0-9a-fA-F]{32})( [ *]?)(.+)")
_MAX_CONTROL_FILE_SIZE = 256 << 20
_KIB = 1024


@dataclass(frozen=True)
class Part(PackedTar):
    member: ar.Member


@dataclass(frozen=True)
class Deb(Archive):
    members: tuple[ar.Member, ...]
    control: Part
    data: Part

    @property
    def sizes(self) -> Mapping[str, int]:
        return self.data.tar.sizes

    @property
    def names(self) -> Collection[str]:
        return self.data.tar.members

    @property
    def closed(self) -> Mapping[str, str]:
        return self.data.tar.closed

    @property
    def link_ends(self) -> Mapping[str, str]:
        return self.data.tar.link_ends

    def open(self, member: str) -> Source:
        return window(self.title(member), self.data.tar.content(member))

    def stored_size(self, member: str, span: range) -> int:
        return self.data.stored_size(member, span)

    def control_file(self, name: str) -> bytes | None:
        if name not in self.control.tar.sizes:
            return None
        content = self.control.tar.content(name)
        if content.size > _MAX_CONTROL_FILE_SIZE:
            raise content.source.error(content.offset, f"{name} has more than {_MAX_CONTROL_FILE_SIZE} bytes")
        return content.read()

    def stale_records(self, jobs: int | None) -> Problem | None:
        links = self.data.tar.holders
        recorded = (match for match, _ in _md5_lines(self.control_file("md5sums") or b"") if match)
        wrong = [
            name
            for match in recorded
            if (file := links.get(name := _listed_name(match), name)) in self.sizes
            if _md5(self.data.tar.content(file).chunks()) != match[1].lower()
        ]
        message = f"{self.source.name}: its md5sums do not match {first_of(wrong)}"
        return Problem("stale-md5sums", message) if wrong else None

    def repack(self, edits: MemberEdits, how: Repacking) -> Repacked:
        texts = {"md5sums": _new_md5sums(self, edits), "control": _new_control(self, edits)}
        control = MemberEdits({name: Patchwork.of(text) for name, text in texts.items() if text is not None})
        tars, replacements = {}, {}
        for each, changes in ((self.control, control), (self.data, edits)):
            plain = tars[each.member.name] = lay_out(each.tar, changes)
            stored = (
                self.spool.keep_all(streams.compress(plain, each.codec, how.jobs)) if each.codec else plain
            )
            replacements[each.member] = stored
        signatures = tuple(it.name for it in self.members if it.name.startswith(_SIGNATURE_PREFIXES))
        kept = tuple(member for member in self.members if member.name not in signatures)
        return Repacked(ar.lay_out(kept, replacements), partial(_damaged, tars), signatures)


def read(source: Source, spool: Spool, budget: Budget) -> Deb:
    ar.charge(source, budget)
    members = ar.read_members(source)
    names = [member.name for member in members]
    if len(set(names)) < len(names):
        raise source.error(0, "two of its ar members have the same name", "duplicate-member")
    if names[:1] != ["debian-binary"]:
        raise source.error(len(ar.MAGIC), "a Debian package starts with the member debian-binary")
    if part(members[0].content, 0, min(members[0].content.size, 2)).read() != b"2.":
        raise source.error(members[0].offset, "only Debian packages of format 2 can be read", "unsupported")
    control, data = (_read_part(source, members, stem, spool, budget) for stem in ("control.tar", "data.tar"))
    return Deb(source, spool, members, control, data)


def _stream(source: Source, member: ar.Member) -> Source:
    return window(f"{source.name}({member.name})", member.content)


def _codec(member: ar.Member) -> Codec | None:
    return _CODECS[member.name.partition(".tar")[2]]


def _damaged(tars: Mapping[str, Patchwork], written: Source) -> Iterator[str]:
    for member in (it for it in ar.read_members(written) if it.name in tars):
        chunks = expanded(_stream(written, member), _codec(member), Profile())
        if sha256(chunks) != sha256(tars[member.name].chunks()):
            yield member.name


def _read_part(source: Source, members: Iterable[ar.Member], stem: str, spool: Spool, budget: Budget) -> Part:
    found = [member for member in members if member.name.startswith(stem)]
    if len(found) != 1:
        raise source.error(0, f"a Debian package has one {stem}, and this has {len(found)}")
    (member,) = found
    if member.name.removeprefix(stem) not in _CODECS:
        raise source.error(member.offset, f"{member.name!r} is compressed in an unknown way", "unsupported")
    found_tar = unpack(_stream(source, member), _codec(member), spool, budget)
    return Part(found_tar.stream, found_tar.codec, found_tar.tar, found_tar.profile, member)


def _md5(chunks: Iterable[bytes]) -> bytes:
    digest = hashlib.md5(usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest().encode()


def _md5_lines(text: bytes) -> Iterator[tuple[re.Match[bytes] | None, bytes]]:
    return ((_MD5_LINE.match(line), line) for line in text.splitlines(keepends=True))


def _listed_name(line: re.Match[bytes]) -> str:
    return normal(line[3].decode("utf-8", "surrogateescape"))


def _new_md5sums(deb: Deb, edits: MemberEdits) -> bytes | None:
    old = deb.control_file("md5sums")
    if old is None:
        return None
    digests = {name: _md5(content.chunks()) for name, content in edits.contents.items()}
    digests |= {name: digests[file] for name, file in deb.data.tar.holders.items() if file in digests}
    lines = []
    for match, line in _md5_lines(old):
        name = _listed_name(match) if match else ""
        if name not in edits.removed:
            lines.append(digests[name] + line[len(digests[name]) :] if name in digests else line)
    if edits.models and lines and not lines[-1].endswith(b"\n"):
        lines.append(b"\n")
    lines += (b"%s  %s\n" % (digests[name], name.encode("utf-8", "surrogateescape")) for name in edits.models)
    return b"".join(lines)


def _new_control(deb: Deb, edits: MemberEdits) -> bytes | None:
    """dpkg-gencontrol rounds each file up to a KiB."""
    old = deb.control_file("control")
    gained = sum(align_up(content.size, _KIB) for content in edits.contents.values())
    lost = sum(align_up(deb.sizes.get(name, 0), _KIB) for name in (*edits.contents, *edits.removed))
    growth = (gained - lost) // _KIB
    return old and _INSTALLED_SIZE.sub(lambda it: b"%s%d" % (it[1], max(int(it[2]) + growth, 1)), old, 1)
