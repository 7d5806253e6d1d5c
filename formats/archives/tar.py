"""Tar archives, which `tarfile` reads."""

from __future__ import annotations

import re
import sys
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from fatpack.formats.archives.names import Name, check_names, is_inside, normal
from fatpack.formats.budget import Budget, Quantity
from fatpack.formats.fatbin.walk import skip_zeros
from fatpack.formats.patchwork import as_file, whole
from fatpack.formats.source import Extent, Source, align_up

MAX_EXTENSION_SIZE = 16 << 10  # Of a long name or a PAX header.
SIZE, CHECKSUM, _TYPE = slice(124, 136), slice(148, 156), slice(156, 157)
_EXTENSIONS = (b"L", b"K", b"x", b"X", b"g")
_WITHOUT_CONTENT = (b"1", b"2", b"3", b"4", b"5", b"6")  # Links, devices, folders and pipes.
END_SIZE = 2 * tarfile.BLOCKSIZE
NOTE_LABEL = "fatpack "
_NOTE = re.compile(rb"\d+ comment=%s(.*)\n\0*" % NOTE_LABEL.encode())


@dataclass(frozen=True)
class Tar:
    source: Source
    members: Mapping[str, tarfile.TarInfo]  # By their names without `./`.
    end: int  # Of the last one.
    link_ends: Mapping[str, str]
    holders: Mapping[str, str]  # For each hard link, the member that has its content.
    lists_hard_links: bool  # As files of their own, like a directory. Otherwise they follow their holders.
    note: bytes | None

    @cached_property
    def sizes(self) -> dict[str, int]:
        names = (it for it in self.members if self.lists_hard_links or it not in self.holders)
        return {name: it.size for name in names if (it := self.holder(name)).isreg() and not it.issparse()}

    @cached_property
    def closed(self) -> dict[str, str]:
        return {
            name: "it is stored as a sparse file" for name in self.members if self.holder(name).issparse()
        }

    def holder(self, name: str) -> tarfile.TarInfo:
        return self.members[self.holders.get(name, name)]

    def content(self, name: str) -> Extent:
        return self.source.extent(self.holder(name).offset_data, self.sizes[name], f"the member {name!r}")


def charged(stream: Source, chunks: Iterable[bytes], budget: Budget) -> Iterator[bytes]:
    """The chunks of the tar that `stream` expands to. Each header is charged as it passes."""
    header, passed, rest = 0, 0, b""  # The offset of the next header, and what has come of it.
    for chunk in chunks:
        data, passed, count, names = rest + chunk, passed + len(chunk), 0, 0
        start = passed - len(data)
        while header + tarfile.BLOCKSIZE <= passed:
            block = data[header - start : header - start + tarfile.BLOCKSIZE]
            size, kind = _size_field(block), block[_TYPE]
            if size is None:  # The end, or damage: `read_tar` will tell.
                header = sys.maxsize
                break
            count, names = (count, names + size) if kind in _EXTENSIONS else (count + 1, names)
            header += tarfile.BLOCKSIZE + (
                0 if kind in _WITHOUT_CONTENT else align_up(size, tarfile.BLOCKSIZE)
            )
        rest = data[header - start :]
        budget.spend(Quantity.MEMBERS, count, stream, 0)
        budget.spend(Quantity.NAMES, names, stream, 0)
        budget.reach(stream, passed if header == sys.maxsize else max(header, passed))
        yield chunk


def _size_field(header: bytes) -> int | None:
    field = header[SIZE]
    try:
        size = int.from_bytes(field[1:]) if field[0] == 0x80 else int(field.rstrip(b"\0"), 8)
    except ValueError:
        return None
    return size if size >= 0 else None


def read_tar(source: Source, budget: Budget, *, lists_hard_links: bool = False) -> Tar:
    members: list[tarfile.TarInfo] = []
    counted = Budget(source.size)  # `charged` may lose its way among headers that tarfile accepts.

    def check_extension(wanted: Extent) -> None:
        if wanted.size > MAX_EXTENSION_SIZE:
            problem = f"a long name or PAX header is larger than the limit of {MAX_EXTENSION_SIZE >> 10} KiB"
            raise source.error(wanted.offset, problem)

    try:
        with tarfile.open(
            fileobj=as_file(whole(source), check_extension), mode="r:", encoding="utf-8"
        ) as archive:
            for member in archive:
                members.append(member)
                counted.spend(Quantity.MEMBERS, 1, source, member.offset)
                if member.size < 0 or archive.offset <= member.offset:
                    raise source.error(member.offset, f"the member {member.name!r} has a negative size")
            end = archive.offset
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError) as error:
        raise source.error(members[-1].offset if members else 0, f"the tar is damaged: {error}") from None
    note = _note(source, end)
    # A folder may be listed again. That header is then copied along with the member before it.
    folders = {normal(it.name): it for it in reversed(members) if it.isdir()}
    members = [it for it in members if not it.isdir() or folders[normal(it.name)] is it]

    names = (Name(it.name, it.offset, it.linkname if it.issym() else None) for it in members)
    link_ends = check_names(source, names, budget, is_root=True)
    by_name = {normal(member.name): member for member in members}
    holders = dict[str, str]()
    for name, member in ((name, it) for name, it in by_name.items() if it.islnk()):
        if not is_inside(member.linkname) or (target := normal(member.linkname)) not in by_name:
            problem = f"the link {member.name!r} leads out of the package, to {member.linkname!r}"
            raise source.error(member.offset, problem, "unsafe-name")
        holders[name] = holders.get(target, target)
    tar = Tar(source, by_name, end, link_ends, holders, lists_hard_links, note)
    budget.spend(Quantity.EXPANDED, sum(tar.sizes.get(name, 0) for name in holders), source, 0)
    return tar


def _note(source: Source, end: int) -> bytes | None:
    """fatpack's own, a global PAX comment after the mark of the end. Nothing else may follow the members."""
    start = skip_zeros(source, end, source.size)
    if start == source.size >= end:
        return None
    if start == end + END_SIZE:
        text = source.read(start, min(source.size - start, MAX_EXTENSION_SIZE))
        match = _NOTE.fullmatch(text, tarfile.BLOCKSIZE) if text[_TYPE] == tarfile.XGLTYPE else None
        if match and skip_zeros(source, start + len(text), source.size) == source.size:
            return match[1]
    raise source.error(end, "the tar is damaged: this is neither a header nor its end")
