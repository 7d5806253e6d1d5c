"""A tar with some members changed. Headers are copied wherever they can be, so nothing in one is lost."""

from __future__ import annotations

import posixpath
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from copy import copy

from fatpack.formats.archives.package import MemberEdits
from fatpack.formats.archives.tar import CHECKSUM, END_SIZE, NOTE_LABEL, SIZE, Tar
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Extent, Piece, align_up

_OCTAL_LIMIT = 8**11
_MAX_PADDING = 16 << 20
_DESCRIBES_ITS_MEMBER = ("path", "linkpath", "size")


def lay_out(tar: Tar, edits: MemberEdits, note: bytes | None = None, size: int | None = None) -> Patchwork:
    """It is padded to `size` if that fits, and otherwise to whole records."""
    pieces, end = list[Piece](), 0
    for each in _Layout(tar, edits).parts():
        pieces += each.at(end)
        end = align_up(end + each.size, tarfile.BLOCKSIZE)
    if size is not None and end <= size <= end + _MAX_PADDING:
        return Patchwork.joining(pieces, size)
    end += END_SIZE
    if note:
        comment = tarfile.TarInfo.create_pax_global_header({"comment": NOTE_LABEL + note.decode()})
        pieces.append(Piece(end, comment))
        end += len(comment) + END_SIZE
    return Patchwork.joining(pieces, align_up(end, tarfile.RECORDSIZE))


class _Layout:
    def __init__(self, tar: Tar, edits: MemberEdits) -> None:
        self._tar, self._edits = tar, edits
        # A new file takes the place of a link that had its name.
        self._dropped = {*edits.removed, *edits.emptied_folders(tar.members), *edits.models}
        self._followers = edits.followers(tar.members)
        # By each old holder, those that have taken its place, with their contents if they changed.
        self._heirs = defaultdict[str, list[tuple[str, Patchwork | None]]](list)

    def parts(self) -> Iterator[Patchwork]:
        tar = self._tar
        starts = [*(member.offset for member in tar.members.values()), tar.end]
        yield self._copy(0, starts[0])  # A global header.
        for (name, member), end in zip(tar.members.items(), starts[1:], strict=True):
            if name not in self._dropped:
                yield from self._kept(name, member, end)
            for folders, new in self._followers.get(name, ()):
                yield from self._new(folders, new, name)

    def _kept(self, name: str, member: tarfile.TarInfo, end: int) -> Iterator[Patchwork]:
        """Hard links stay so, unless their contents now differ."""
        tar, contents = self._tar, self._edits.contents
        holder = tar.holders.get(name, name)
        content = contents.get(name, None if tar.lists_hard_links else contents.get(holder))
        twin = next((it for it, its in self._heirs[holder] if _is_same(its, content)), None)
        if twin is None:
            self._heirs[holder].append((name, content))
        if name == holder and content is not None:
            yield from (self._resized_header(member, content.size), content)
            yield self._copy(member.offset_data + align_up(member.size, tarfile.BLOCKSIZE), end)
        elif name == holder or twin == holder or (twin is None and holder not in tar.sizes):
            if name != holder and holder in self._dropped:
                raise tar.source.error(member.offset, f"{name!r} is a link to a removed file", "unsupported")
            yield self._copy(member.offset, end)
        elif twin is not None:
            yield _header(member, member.name, 0, tar.members[twin].name)
        else:
            content = Patchwork.of(tar.content(holder)) if content is None else content
            yield from (_header(member, member.name, content.size), content)

    def _new(self, folders: list[str], new: str, like: str) -> Iterator[Patchwork]:
        """New folders get entries if that of its model has one."""
        model, models_folder = self._tar.members[like], self._tar.members.get(posixpath.dirname(like))
        root = "./" * model.name.startswith("./")
        if models_folder and models_folder.isdir():
            yield from (_header(models_folder, root + folder, 0) for folder in folders)
        content = self._edits.contents[new]
        yield from (_header(model, root + new, content.size), content)

    def _copy(self, start: int, end: int) -> Patchwork:
        return Patchwork.of(Extent(self._tar.source, start, max(end - start, 0)))

    def _resized_header(self, member: tarfile.TarInfo, size: int) -> Patchwork:
        if "size" in member.pax_headers:
            return _header(member, member.name, size)
        text = self._tar.source.read(member.offset, member.offset_data - member.offset)
        header = bytearray(text[-tarfile.BLOCKSIZE :])
        digits = 12 if header[SIZE].isdigit() else 11  # Each writer ends its numbers in its own way.
        ending = header[SIZE][digits:] if member.size < _OCTAL_LIMIT else b"\0"
        header[SIZE] = (
            b"%0*o%s" % (digits, size, ending) if size < _OCTAL_LIMIT else b"\x80" + size.to_bytes(11)
        )
        is_long = header[CHECKSUM][:7].isdigit()
        header[CHECKSUM] = b" " * 8
        header[CHECKSUM] = (b"%07o\0" if is_long else b"%06o\0 ") % sum(header)
        return Patchwork.of(text[: -tarfile.BLOCKSIZE] + header)


def _is_same(one: Patchwork | None, other: Patchwork | None) -> bool:
    return one is other or (one is not None and other is not None and one.has_same_bytes(other))


def _header(model: tarfile.TarInfo, name: str, size: int, link: str = "") -> Patchwork:
    """Of a folder, a hard link or a file. It is a PAX header only if its model is, since dpkg reads none."""
    header = copy(model)  # `TarInfo.replace` needs Python 3.11.4.
    header.name, header.linkname, header.size = name, link, size
    header.type = model.type if model.isdir() else tarfile.LNKTYPE if link else tarfile.REGTYPE
    header.pax_headers = {
        key: it for key, it in model.pax_headers.items() if key not in _DESCRIBES_ITS_MEMBER
    }
    return Patchwork.of(
        header.tobuf(tarfile.PAX_FORMAT if model.pax_headers else tarfile.GNU_FORMAT, "utf-8")
    )
