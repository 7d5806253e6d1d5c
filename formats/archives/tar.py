"""Tar archives. `tarfile` reads them. A rewrite copies each header, so that nothing in one is lost."""

from __future__ import annotations

import posixpath
import sys
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from fatpack.formats.archives.names import Name, check_names, is_inside, normal
from fatpack.formats.archives.package import MemberEdits, folders_above
from fatpack.formats.budget import Budget, Quantity
from fatpack.formats.fatbin.walk import skip_zeros
from fatpack.formats.patchwork import Patchwork, as_file, whole
from fatpack.formats.source import Extent, Piece, Source, align_up

MAX_EXTENSION_SIZE = 16 << 10  # Of a long name or a PAX header.
_SIZE, _CHECKSUM, _TYPE = slice(124, 136), slice(148, 156), slice(156, 157)
_EXTENSIONS = (b"L", b"K", b"x", b"X", b"g")
_WITHOUT_CONTENT = (b"1", b"2", b"3", b"4", b"5", b"6")  # Links, devices, folders and pipes.
_OCTAL_LIMIT = 8**11
_END_SIZE = 2 * tarfile.BLOCKSIZE


@dataclass(frozen=True)
class Tar:
    source: Source
    members: Mapping[str, tarfile.TarInfo]  # By their names without `./`.
    end: int  # Of the last one.

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {name: member.size for name, member in self.members.items() if member.isreg()}

    def content(self, name: str) -> Extent:
        return self.source.extent(self.members[name].offset_data, self.sizes[name], f"the member {name!r}")

    def hard_links(self) -> dict[str, str]:
        return {name: normal(member.linkname) for name, member in self.members.items() if member.islnk()}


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
    field = header[_SIZE]
    try:
        size = int.from_bytes(field[1:]) if field[0] == 0x80 else int(field.rstrip(b"\0"), 8)
    except ValueError:
        return None
    return size if size >= 0 else None


def read_tar(source: Source, budget: Budget) -> Tar:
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
                if member.size < 0 or member.issparse():
                    raise source.error(member.offset, f"the member {member.name!r} is sparse", "unsupported")
            end = archive.offset
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise source.error(members[-1].offset if members else 0, f"the tar is damaged: {error}") from None
    if end > source.size or skip_zeros(source, end, source.size) < source.size:
        raise source.error(end, "the tar is damaged: this is neither a header nor its end")

    names = (Name(it.name, it.offset, it.linkname if it.issym() else None) for it in members)
    check_names(source, names, budget, is_root=True)
    tar = Tar(source, {normal(member.name): member for member in members}, end)
    for member in filter(tarfile.TarInfo.islnk, members):
        if not is_inside(member.linkname) or normal(member.linkname) not in tar.members:
            problem = f"the link {member.name!r} leads out of the package, to {member.linkname!r}"
            raise source.error(member.offset, problem, "unsafe-name")
    return tar


def lay_out(tar: Tar, edits: MemberEdits) -> Patchwork:
    """A new member follows its model, after an entry for each folder that is new too."""
    followers: dict[str, list[str]] = {}
    for name, model in edits.models.items():
        followers.setdefault(model, []).append(name)
    links = tar.hard_links()
    parts: list[Patchwork] = []
    emptied, known = edits.emptied_folders(tar.members), set(tar.members)
    ends = [*(member.offset for member in tar.members.values()), tar.end][1:]
    for (name, member), end in zip(tar.members.items(), ends, strict=True):
        if name not in edits.removed and links.get(name) in edits.removed:
            raise tar.source.error(member.offset, f"{name!r} is a hard link to a removed file", "unsupported")
        if name in edits.contents:
            parts += [_resized_header(tar, member, edits.contents[name].size), edits.contents[name]]
        elif name not in edits.removed and name not in emptied:
            parts.append(Patchwork.of(Extent(tar.source, member.offset, end - member.offset)))
        for new in followers.get(name, ()):
            models_folder, old = tar.members.get(posixpath.dirname(name)), list(folders_above(name))
            for folder in reversed([it for it in folders_above(new) if it not in known and it not in old]):
                if models_folder and models_folder.isdir():
                    known.add(folder)
                    header = models_folder.replace(name=member.name.removesuffix(name) + folder)
                    parts.append(Patchwork.of(header.tobuf(tarfile.GNU_FORMAT, "utf-8")))
            header = member.replace(name=member.name.removesuffix(name) + new)
            header.size = edits.contents[new].size
            parts += [Patchwork.of(header.tobuf(tarfile.GNU_FORMAT, "utf-8")), edits.contents[new]]

    pieces: list[Piece] = []
    end = 0
    for each in parts:
        pieces += each.at(end)
        end = align_up(end + each.size, tarfile.BLOCKSIZE)
    return Patchwork(tuple(pieces), align_up(end + _END_SIZE, tarfile.RECORDSIZE))


def _resized_header(tar: Tar, member: tarfile.TarInfo, size: int) -> Patchwork:
    if "size" in member.pax_headers:
        problem = f"the size of {member.name!r} is in a PAX header, which dpkg does not read"
        raise tar.source.error(member.offset, problem, "unsupported")
    text = tar.source.read(member.offset, member.offset_data - member.offset)
    header = bytearray(text[-tarfile.BLOCKSIZE :])
    header[_SIZE] = b"%011o\0" % size if size < _OCTAL_LIMIT else b"\x80" + size.to_bytes(11)
    header[_CHECKSUM] = b" " * 8
    header[_CHECKSUM] = b"%06o\0 " % sum(header)
    return Patchwork.of(text[: -tarfile.BLOCKSIZE] + header)
