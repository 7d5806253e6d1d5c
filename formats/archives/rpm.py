"""RPM packages, which are only read: a lead, two headers and a compressed cpio archive.

The files are described by the second header. The archive only holds their contents.
"""

from __future__ import annotations

import hashlib
import stat
import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from fatpack.core.model import Problem
from fatpack.core.pool import map_in_order
from fatpack.core.wording import first_of
from fatpack.formats import streams
from fatpack.formats.archives.names import MAX_NAME_SIZE, Name, check_names, normal
from fatpack.formats.archives.package import Archive, MemberEdits, Repacked, Repacking
from fatpack.formats.archives.packed_tar import expanded
from fatpack.formats.budget import Budget, Quantity
from fatpack.formats.patchwork import window
from fatpack.formats.source import Extent, Source, align_up, sha256
from fatpack.formats.spool import Spool
from fatpack.formats.streams import Codec, Profile

_LEAD_SIZE = 96
_HEADER, _HEADER_MAGIC = (
    struct.Struct(">4s4xII"),
    b"\x8e\xad\xe8\x01",
)  # Its tags, and the size of their data.
_TAG = struct.Struct(">IIII")  # Number, type, offset, count.
_NUMBER_FORMATS, _TEXT_TYPES = {3: "H", 4: "I", 5: "Q"}, (6, 8)
_MAX_TAGS = 0xFFFF
_CPIO, _CPIO_SIZE = (b"070701", b"070702"), 110
_CPIO_FILE_SIZE, _CPIO_NAME_SIZE = slice(54, 62), slice(94, 102)
# For large files, and in version 6, an entry has only the file's number in the header.
_SHORT_CPIO, _SHORT_CPIO_SIZE, _CPIO_NUMBER = b"07070X", 14, slice(6, 14)
_GHOST = 1 << 6  # The package owns the file, but does not hold it.
_ALGORITHMS = {1: "md5", 2: "sha1", 8: "sha256", 9: "sha384", 10: "sha512", 11: "sha224", 12: "sha3_256"}


class _Tag(IntEnum):
    HEADER_SHA256 = 273
    SIZES = 1028
    MODES = 1030
    DIGESTS = 1035
    LINKS = 1036
    FLAGS = 1037
    DEVICES = 1095
    INODES = 1096
    FOLDER_NUMBERS = 1116
    BASE_NAMES = 1117
    FOLDERS = 1118
    COMPRESSOR = 1125
    LONG_SIZES = 5008
    DIGEST_ALGORITHM = 5011


class _File(NamedTuple):
    name: str
    size: int
    mode: int
    digest: str
    link: str
    flags: int
    device: int
    inode: int

    @property
    def has_content(self) -> bool:
        return stat.S_ISREG(self.mode) and not self.flags & _GHOST


class _Header:
    def __init__(self, source: Source, offset: int, budget: Budget) -> None:
        magic, count, size = source.unpack(_HEADER, offset, "an RPM header")
        if magic != _HEADER_MAGIC or count > _MAX_TAGS:
            raise source.error(offset, "this is no RPM header")
        self.extent = source.extent(offset, _HEADER.size + count * _TAG.size + size, "an RPM header")
        budget.spend(Quantity.NAMES, size, source, offset)
        table = source.read(offset + _HEADER.size, count * _TAG.size)
        self._tags = {tag: rest for tag, *rest in _TAG.iter_unpack(table)}
        self._data, self._budget = source.read(self.extent.end - size, size), budget

    def numbers(self, tag: _Tag) -> Sequence[int]:
        kind, offset, count = self._found(tag, 4)
        layout = struct.Struct(f">{count}{_NUMBER_FORMATS.get(kind, 'x')}")
        if kind not in _NUMBER_FORMATS or offset + layout.size > len(self._data):
            raise self.damage(f"its tag {tag} is no list of numbers")
        return layout.unpack_from(self._data, offset)

    def texts(self, tag: _Tag) -> list[str]:
        kind, offset, count = self._found(tag, 8)
        texts = self._data[offset:].split(b"\0", count)[:-1]
        if kind not in _TEXT_TYPES or len(texts) != count:
            raise self.damage(f"its tag {tag} is no list of texts")
        return [text.decode("utf-8", "surrogateescape") for text in texts]

    def damage(self, problem: str) -> Exception:
        return self.extent.source.error(self.extent.offset, f"the RPM header is damaged: {problem}")

    def _found(self, tag: _Tag, kind_if_absent: int) -> Sequence[int]:
        found = self._tags.get(tag, [kind_if_absent, 0, 0])
        if found[2] > len(self._data) or not self._budget.has_left(Quantity.MEMBERS, found[2]):
            raise self.damage(f"its tag {tag} claims {found[2]} values, which is beyond the limit on members")
        return found


@dataclass(frozen=True)
class Rpm(Archive):
    contents: Mapping[str, Extent]
    digests: Mapping[str, str]
    algorithm: str | None
    profile: Profile | None  # None if it is not compressed.
    ends: Mapping[str, str]

    @property
    def link_ends(self) -> Mapping[str, str]:
        return self.ends

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {name: content.size for name, content in self.contents.items()}

    def open(self, member: str) -> Source:
        return window(self.title(member), self.contents[member])

    def stored_size(self, member: str, span: range) -> int:
        start = self.contents[member].offset + span.start
        return len(self.profile.stored_between(start, start + len(span)) if self.profile else span)

    def stale_records(self, jobs: int | None) -> Problem | None:
        if self.algorithm is None:
            return Problem("stale-digests", f"{self.source.name}: its digests are of an unknown kind")

        def if_wrong(name: str) -> str | None:
            digest = hashlib.new(self.algorithm or "", usedforsecurity=False)
            for chunk in self.contents[name].chunks():
                digest.update(chunk)
            return None if digest.hexdigest() == self.digests[name] else name

        wrong = list(filter(None, map_in_order(if_wrong, self.contents, jobs)))
        message = f"{self.source.name}: its header's digests do not match {first_of(wrong)}"
        return Problem("stale-digests", message) if wrong else None

    def repack(self, edits: MemberEdits, how: Repacking) -> Repacked:
        raise AssertionError("its row of KINDS says that it cannot be written")


def read(source: Source, spool: Spool, budget: Budget) -> Rpm:
    signatures = _Header(source, _LEAD_SIZE, budget)
    header = _Header(source, align_up(signatures.extent.end, 8), budget)
    if signatures.texts(_Tag.HEADER_SHA256) not in ([], [sha256(header.extent.chunks())]):
        raise header.damage("it does not have the digest that the package records")
    files = _files(header, budget)
    names = (Name(it.name, header.extent.offset, it.link or None) for it in files)
    ends = check_names(source, names, budget, is_root=True)

    start = header.extent.end
    stream = window(f"{source.name}(payload)", Extent(source, start, source.size - start))
    codec = Codec.LZMA if header.texts(_Tag.COMPRESSOR) == ["lzma"] else streams.codec_of(stream)
    profile = Profile()
    if codec:
        stream = spool.keep_all(_charged(stream, codec, profile, budget)).as_source(stream.name)
    held = {(it.device, it.inode): content for it, content in _entries(stream, files) if content.size}
    contents = {}
    for file in (it for it in files if it.has_content):
        content = contents[normal(file.name)] = held.get((file.device, file.inode), Extent(stream, 0, 0))
        if content.size != file.size:
            raise stream.error(content.offset, f"{file.name!r} does not have the size that the header gives")
    budget.reach(stream, sum(map(len, contents.values())))  # Hard links count once each.
    algorithm = _ALGORITHMS.get([*header.numbers(_Tag.DIGEST_ALGORITHM), 1][0])
    digests = {normal(it.name): it.digest for it in files}
    return Rpm(source, spool, contents, digests, algorithm, profile if codec else None, ends)


def _files(header: _Header, budget: Budget) -> list[_File]:
    folders, bases = header.texts(_Tag.FOLDERS), header.texts(_Tag.BASE_NAMES)
    numbers = header.numbers(_Tag.FOLDER_NUMBERS)
    columns = (
        header.numbers(_Tag.LONG_SIZES) or header.numbers(_Tag.SIZES),
        header.numbers(_Tag.MODES),
        header.texts(_Tag.DIGESTS),
        header.texts(_Tag.LINKS),
        *map(header.numbers, (_Tag.FLAGS, _Tag.DEVICES, _Tag.INODES)),
    )
    if any(len(it) != len(bases) for it in (numbers, *columns)) or max(numbers, default=-1) >= len(folders):
        raise header.damage("its lists of files do not agree")
    place = header.extent.source, header.extent.offset
    budget.spend(Quantity.MEMBERS, len(bases), *place)
    budget.spend(Quantity.NAMES, sum(len(folders[it]) for it in numbers), *place)
    names = [folders[it].removeprefix("/") + base for it, base in zip(numbers, bases, strict=True)]
    return [_File(*row) for row in zip(names, *columns, strict=True)]


def _charged(stream: Source, codec: Codec, profile: Profile, budget: Budget) -> Iterator[bytes]:
    size = 0
    for chunk in expanded(stream, codec, profile):
        budget.reach(stream, size := size + len(chunk))
        yield chunk


def _entries(cpio: Source, files: Sequence[_File]) -> Iterator[tuple[_File, Extent]]:
    """Of several hard links to one file, only the last has the content."""
    by_name = {normal(it.name): it for it in files}
    links_left = Counter((it.device, it.inode) for it in files if it.has_content)
    at = 0
    for _ in range(len(files) + 1):
        head = cpio.read(at, _SHORT_CPIO_SIZE, "a cpio header")
        try:
            if head.startswith(_SHORT_CPIO):
                file, start = files[_hexadecimal(head[_CPIO_NUMBER])], at + _SHORT_CPIO_SIZE
                links_left[file.device, file.inode] -= 1
                is_last = file.has_content and not links_left[file.device, file.inode]
                size = file.size if is_last or stat.S_ISLNK(file.mode) else 0
            elif head.startswith(_CPIO):
                head = cpio.read(at, _CPIO_SIZE, "a cpio header")
                size, name_size = (_hexadecimal(head[it]) for it in (_CPIO_FILE_SIZE, _CPIO_NAME_SIZE))
                name = cpio.read(at + _CPIO_SIZE, min(name_size, MAX_NAME_SIZE), "a name").rstrip(b"\0")
                if name == b"TRAILER!!!":
                    return
                file = by_name[normal(name.decode("utf-8", "surrogateescape"))]
                start = at + _CPIO_SIZE + name_size
            else:
                break
        except (ValueError, LookupError):
            break
        content = cpio.extent(align_up(start, 4), size, f"the member {file.name!r}")
        yield file, content
        at = align_up(content.end, 4)
    raise cpio.error(at, "the cpio archive is damaged: this is neither a file of the package nor its end")


def _hexadecimal(digits: bytes) -> int:
    return int.from_bytes(bytes.fromhex(digits.decode("ascii")))
