"""Zip archives. `zipfile` reads the directory. It cannot copy a member as it is stored, so this writes."""

from __future__ import annotations

import stat
import struct
import time
import zipfile
import zlib
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from fatpack.formats import streams
from fatpack.formats.archives.names import MAX_NAME_SIZE, Name, check_names, is_inside
from fatpack.formats.archives.package import HEAD_SIZE, Archive
from fatpack.formats.budget import Budget, Quantity
from fatpack.formats.elf import Record
from fatpack.formats.patchwork import Patchwork, as_file, whole, window
from fatpack.formats.source import Extent, Piece, Source
from fatpack.formats.streams import Codec, Profile

MAGIC = b"PK\x03\x04"
_CENTRAL_MAGIC = b"PK\x01\x02"
_CODECS = {0: None, 8: Codec.DEFLATE, 12: Codec.BZIP2, 93: Codec.ZSTD, 95: Codec.XZ}
_OTHER_METHODS = {9: "Deflate64", 14: "LZMA", 98: "PPMd"}
_ENCRYPTED, _HAS_DESCRIPTOR, _UTF8 = 0x1, 0x8, 0x800
_EXTRA = struct.Struct("<HH")  # Tag, size.
_ZIP64, _UNICODE_NAME, _TIMES = 0x0001, 0x7075, (0x000A, 0x5455, 0x5855)
_NOTE = 0x5046  # fatpack's own extra field, in the directory.
_UNICODE_NAME_START = 5  # After a version and a checksum.
_DESCRIPTOR_MAGIC, _LONGEST_DESCRIPTOR = b"PK\x07\x08", 24
_ZIP64_VERSION = 45
_NARROW_LIMIT = (1 << 31) - 1  # As zipfile's: some readers take the fields to be signed.
_WIDE, _MANY = 0xFFFFFFFF, 0xFFFF  # They say that the value is in a ZIP64 record.
_CENTRAL = struct.Struct("<4sBBHHHIIIIHHHHHII")
_END = struct.Struct("<4sHHHHIIH")
_WIDE_END, _WIDE_LOCATOR = struct.Struct("<4sQHHIIQQQQ"), struct.Struct("<4sIQI")
_LONGEST_END = _END.size + (1 << 16)  # With a comment.
_FIRST_TIME, _LAST_TIME = 315532800, 4354819198  # From 1980 to 2107.


@dataclass(frozen=True)
class _Local(Record):
    LAYOUT = struct.Struct("<4sHHHIIIIHH")
    magic: bytes
    version: int
    flags: int
    method: int
    time: int
    crc: int
    stored_size: int
    size: int
    name_size: int
    extra_size: int


@dataclass(frozen=True)
class Member:
    name: str
    info: zipfile.ZipInfo  # For the fields that never change.
    time: int  # As MS-DOS packs it.
    crc: int
    size: int
    stored: Patchwork
    extras: tuple[bytes, bytes]  # In its own header and in the directory.
    # Its header and its data descriptor, to be copied. Without them, it gets a new header.
    frame: tuple[Extent, bytes] | None = None
    is_wide: bool = False  # Its own header has ZIP64 sizes, whether it needs them or not.
    has_idle_record: bool = False  # It has them beside the plain ones, as Python wrote before 3.11.4.

    @property
    def why_closed(self) -> str | None:
        if self.info.flag_bits & _ENCRYPTED:
            return "it is encrypted"
        method = self.info.compress_type
        name = _OTHER_METHODS.get(method, f"method {method}")
        return None if method in _CODECS else f"it is compressed by {name}, which fatpack cannot expand"

    @property
    def note(self) -> bytes | None:
        return next((value for tag, value in _fields(self.extras[1]) if tag == _NOTE), None)

    def with_note(self, note: bytes | None) -> Member:
        central = _without(self.extras[1], [_NOTE]) + (_EXTRA.pack(_NOTE, len(note)) + note if note else b"")
        return replace(self, extras=(self.extras[0], central)) if len(central) < _MANY // 4 * 3 else self

    def unframed(self) -> Member:
        """It may then be renamed, and so loses its second name too."""
        local, central = (_without(extra, [_UNICODE_NAME]) for extra in self.extras)
        return replace(self, extras=(local, central), frame=None, is_wide=False, has_idle_record=False)

    def holding(self, content: Patchwork, stored: Patchwork) -> Member:
        return replace(
            self, crc=streams.crc32(content.chunks()), size=content.size, stored=stored, frame=None
        )

    @property
    def codec(self) -> Codec | None:
        return _CODECS[self.info.compress_type]

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.info.external_attr >> 16)

    @property
    def is_directory(self) -> bool:
        return self.name.endswith(("/", "\\"))

    def at_time(self, time: int) -> Member:
        local, central = (_without(extra, _TIMES) for extra in self.extras)
        return self if time == self.time else replace(self, time=time, extras=(local, central))


@dataclass(frozen=True)
class Directory:
    members: tuple[Member, ...]
    comment: bytes
    link_ends: Mapping[str, str]

    @property
    def note(self) -> bytes | None:
        return next(filter(None, (member.note for member in self.members)), None)


@dataclass(frozen=True)
class Zipped(Archive):
    """A package whose members are those of a zip archive."""

    members: Mapping[str, Member]
    _opened: dict[str, tuple[Source, Profile]] = field(default_factory=dict, kw_only=True)

    @cached_property
    def sizes(self) -> dict[str, int]:
        files = ((name, it) for name, it in self.members.items() if not it.is_directory and not it.is_link)
        return {name: it.size for name, it in files if not it.why_closed}

    @property
    def names(self) -> Collection[str]:
        return self.members

    @cached_property
    def closed(self) -> dict[str, str]:
        return {
            name: why for name, it in self.members.items() if (why := it.why_closed) and not it.is_directory
        }

    def head(self, member: str) -> bytes:
        head = b""
        with closing(content(self.source, self.members[member])) as chunks:
            while len(head) < HEAD_SIZE and (chunk := next(chunks, None)) is not None:
                head += chunk[:HEAD_SIZE]
        return head[:HEAD_SIZE]

    def open(self, member: str) -> Source:
        if member not in self._opened:
            found, profile = self.members[member], Profile()
            kept = self.spool.keep_sized(content(self.source, found, profile), found.size)
            self._opened[member] = window(self.title(member), kept), profile
        return self._opened[member][0]

    def stored_size(self, member: str, span: range) -> int:
        is_stored = self.members[member].codec is None
        return len(span if is_stored else self._opened[member][1].stored_between(span.start, span.stop))


def dos_time(seconds: int) -> int:
    return _packed_time(time.gmtime(min(max(seconds, _FIRST_TIME), _LAST_TIME))[:6])


def read_archive(source: Source, budget: Budget, *, is_root: bool = False) -> Directory:
    """`is_root` allows absolute links."""
    counted = 0

    def charge_directory(wanted: Extent) -> None:
        """zipfile reads it in one piece, and goes on to its end, whatever count the archive claims."""
        nonlocal counted
        if wanted.size > _LONGEST_END:
            budget.spend(Quantity.NAMES, wanted.size, source, wanted.offset)
            counted = sum(chunk.count(_CENTRAL_MAGIC) for chunk in wanted.chunks())
            budget.spend(Quantity.MEMBERS, counted, source, wanted.offset)

    try:
        with zipfile.ZipFile(as_file(whole(source), charge_directory)) as archive:
            infos, comment = archive.infolist(), archive.comment
    except (
        zipfile.BadZipFile,
        NotImplementedError,
        ValueError,
        OverflowError,
        OSError,
        struct.error,
    ) as error:
        raise source.error(source.size, f"the zip directory is damaged or missing: {error}") from None
    budget.spend(Quantity.MEMBERS, max(len(infos) - counted, 0), source, 0)
    budget.spend(Quantity.EXPANDED, sum(info.file_size for info in infos), source, 0)
    found = [_read_member(source, info) for info in infos]
    for (_, first), (member, _) in pairwise(sorted(found, key=lambda it: it[0].info.header_offset)):
        if first.end > member.info.header_offset:
            problem = f"the member {member.name!r} overlaps another"
            raise source.error(member.info.header_offset, problem, "decompression-bomb")
    members = tuple(member for member, _ in found)
    link_ends = check_names(source, (_name(source, it) for it in members), budget, is_root=is_root)
    return Directory(members, comment, link_ends)


def content(source: Source, member: Member, profile: Profile | None = None) -> Generator[bytes]:
    """Never more than its size. That and its checksum are checked at the end."""
    name = f"{source.name}({member.name})"
    stored = whole(member.stored.as_source(name))
    if member.why_closed:
        raise source.error(member.info.header_offset, f"{member.name!r}: {member.why_closed}", "unsupported")
    chunks = streams.expand(stored, member.codec, profile or Profile()) if member.codec else stored.chunks()
    size = crc = 0
    for chunk in chunks:
        size, crc = size + len(chunk), zlib.crc32(chunk, crc)
        if size > member.size:
            problem = f"it expands to more than the {member.size} bytes that it claims"
            raise stored.source.error(member.size, problem, "decompression-bomb")
        yield chunk
    if (size, crc) != (member.size, member.crc):
        raise stored.source.error(size, "it does not have the size and checksum that the zip directory gives")


def with_note(members: Collection[Member], note: bytes | None) -> list[Member]:
    """The first one carries it."""
    if not members:
        return []
    first, *others = members
    return [first.with_note(note), *(it.with_note(None) if it.note else it for it in others)]


def lay_out(members: Sequence[Member], comment: bytes) -> Patchwork:
    pieces, directory, end = list[Piece](), [], 0
    for member in members:
        header, descriptor = member.frame or (_local_header(member), b"")
        pieces += [Piece(end, header), *member.stored.at(end + len(header))]
        directory.append(_directory_entry(member, end))
        end += len(header) + member.stored.size + len(descriptor)
        pieces += [Piece(end - len(descriptor), descriptor)] if descriptor else []
    table = b"".join(directory)
    pieces.append(Piece(end, table + _end_records(len(members), end, len(table), comment)))
    return Patchwork.joining(pieces, pieces[-1].end)


def _read_member(source: Source, info: zipfile.ZipInfo) -> tuple[Member, Extent]:
    at, name = info.header_offset, info.orig_filename
    local = _Local.read(source, at, "a member's header")
    text = source.read(at + _Local.LAYOUT.size, local.name_size + local.extra_size, "a member's name")
    if local.magic != MAGIC or text[: local.name_size] != _encoded(name, info):
        raise source.error(at, f"the header of {name!r} does not agree with the zip directory")
    stored = source.extent(at + _Local.LAYOUT.size + len(text), info.compress_size, f"the member {name!r}")
    own, listed = (_without(it, [_ZIP64]) for it in (text[local.name_size :], info.extra))
    for tag, value in (*_fields(own), *_fields(listed)):
        second = value[_UNICODE_NAME_START:].decode("utf-8", "replace")
        if tag == _UNICODE_NAME and not is_inside(second.replace("\\", "/")):
            raise source.error(at, f"the member {second!r} lies outside the package", "unsafe-name")
    frame = Extent(source, at, stored.offset - at), _descriptor(stored, info)
    fields = _packed_time(info.date_time), info.CRC, info.file_size, Patchwork.of(stored), (own, listed)
    is_wide, has_record = local.size == _WIDE, _ZIP64 in dict(_fields(text[local.name_size :]))
    return Member(name, info, *fields, frame, is_wide, has_record and not is_wide), stored


def _descriptor(stored: Extent, info: zipfile.ZipInfo) -> bytes:
    """Its magic number is optional, and its sizes have four bytes or eight. The next record tells which."""
    if not info.flag_bits & _HAS_DESCRIPTOR:
        return b""
    source = stored.source
    text = source.read(stored.end, min(source.size - stored.end, _LONGEST_DESCRIPTOR + len(MAGIC)))
    narrow = len(_DESCRIPTOR_MAGIC) * text.startswith(_DESCRIPTOR_MAGIC) + struct.calcsize("<III")
    return text[: narrow if text.startswith((MAGIC, _CENTRAL_MAGIC), narrow) else narrow + 8]


def _name(source: Source, member: Member) -> Name:
    """Windows takes a backslash for a slash."""
    link = None
    if member.is_link and not member.why_closed:
        if member.size > MAX_NAME_SIZE:
            raise source.error(
                member.info.header_offset, f"the link {member.name!r} is too long", "unsafe-name"
            )
        link = b"".join(content(source, member)).decode("utf-8", "replace").replace("\\", "/")
    return Name(member.name.replace("\\", "/"), member.info.header_offset, link)


def _encoded(name: str, info: zipfile.ZipInfo) -> bytes:
    return name.encode("utf-8" if info.flag_bits & _UTF8 else "cp437")


def _packed_time(fields: Sequence[int]) -> int:
    year, month, day, hour, minute, second = fields
    return (year - 1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2


def _fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + _EXTRA.size <= len(extra):
        tag, size = _EXTRA.unpack_from(extra, at)
        at += _EXTRA.size + size
        yield tag, extra[at - size : at]


def _without(extra: bytes, tags: Sequence[int]) -> bytes:
    return b"".join(_EXTRA.pack(tag, len(value)) + value for tag, value in _fields(extra) if tag not in tags)


def _wide_fields(values: Sequence[int]) -> bytes:
    return _EXTRA.pack(_ZIP64, 8 * len(values)) + struct.pack(f"<{len(values)}Q", *values) if values else b""


def _sizes(member: Member, is_wide: bool = False) -> tuple[tuple[int, int], list[int]]:
    """The stored and the plain size as a header gives them, and what its ZIP64 record must hold."""
    if is_wide or max(member.size, member.stored.size) > _NARROW_LIMIT:
        return (_WIDE, _WIDE), [member.size, member.stored.size]
    return (member.stored.size, member.size), []


def _common_fields(member: Member, is_wide: bool) -> tuple[int, int, int, int, int]:
    info = member.info
    version = max(info.extract_version, _ZIP64_VERSION * is_wide)
    flags = info.flag_bits if member.frame else info.flag_bits & ~_HAS_DESCRIPTOR
    return version, flags, info.compress_type, member.time, member.crc


def _local_header(member: Member) -> bytes:
    sizes, wide = _sizes(member, member.is_wide)
    record = _wide_fields([member.size, member.stored.size] if member.has_idle_record else wide)
    name, extra = _encoded(member.name, member.info), member.extras[0] + record
    return (
        _Local(MAGIC, *_common_fields(member, bool(wide)), *sizes, len(name), len(extra)).pack()
        + name
        + extra
    )


def _directory_entry(member: Member, offset: int) -> bytes:
    info, (sizes, wide) = member.info, _sizes(member)
    if offset > _NARROW_LIMIT:
        wide, offset = [*wide, offset], _WIDE
    texts = _encoded(member.name, info), _wide_fields(wide) + member.extras[1], info.comment
    maker = max(info.create_version, _ZIP64_VERSION * bool(wide)), info.create_system
    fields = (*maker, *_common_fields(member, bool(wide)), *sizes, *map(len, texts))
    return _CENTRAL.pack(
        _CENTRAL_MAGIC, *fields, 0, info.internal_attr, info.external_attr, offset
    ) + b"".join(texts)


def _end_records(count: int, offset: int, size: int, comment: bytes) -> bytes:
    wide = b""
    if count >= _MANY or max(offset, size) > _NARROW_LIMIT:
        rest = _WIDE_END.size - struct.calcsize("<4sQ")
        wide = _WIDE_END.pack(b"PK\x06\x06", rest, *[_ZIP64_VERSION] * 2, 0, 0, count, count, size, offset)
        wide += _WIDE_LOCATOR.pack(b"PK\x06\x07", 0, offset + size, 1)
    narrow = *[min(count, _MANY)] * 2, min(size, _WIDE), min(offset, _WIDE)
    return wide + _END.pack(b"PK\x05\x06", 0, 0, *narrow, len(comment)) + comment
