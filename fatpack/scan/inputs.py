"""What a path holds: one file, or the members of an archive."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fatpack.core.errors import InputError
from fatpack.formats.archives import ar
from fatpack.formats.host.search import contains
from fatpack.formats.patchwork import window
from fatpack.formats.source import Source
from fatpack.scan.files import scan, scan_if_known
from fatpack.scan.model import FileKind, ScannedFile

_DEBIAN_PACKAGE = ar.MAGIC + b"debian-binary"
# In bitcode, only the names of symbols and the triple can be told from other bytes.
_GPU_CODE_SIGNS = (
    b"RegisterFatBinary",
    b"RegisterLinkedBinary",
    b"llvm.embedded.object",
    b"amdgcn-amd-amdhsa",
)


@dataclass(frozen=True)
class Input:
    source: Source
    files: tuple[ScannedFile, ...]  # The file itself, or those of its members that have GPU code.
    members: tuple[ar.Member, ...] | None = None  # All of an archive's.
    file_members: tuple[ar.Member, ...] = ()  # The one for each of `files`.

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def kind(self) -> FileKind:
        return self.files[0].kind if self.members is None else FileKind.ARCHIVE


@contextmanager
def open_input(path: Path) -> Iterator[Input]:
    mode = path.stat().st_mode  # Before opening it: opening a pipe would wait for a writer.
    if stat.S_ISDIR(mode):
        raise InputError(f"{path}: directories are not supported; name the libraries in it", "unsupported")
    if not stat.S_ISREG(mode):
        raise InputError(f"{path}: this is not a regular file", "unsupported")
    with path.open("rb") as stream:
        source = Source(os.fspath(path), stream)
        head = source.read(0, min(source.size, len(_DEBIAN_PACKAGE)))
        is_archive = head.startswith(ar.MAGIC) and head != _DEBIAN_PACKAGE
        yield _scan_archive(source) if is_archive else Input(source, (scan(source),))


def member_source(member: ar.Member) -> Source:
    return window(f"{member.content.source.name}({member.name})", member.content)


def _scan_archive(source: Source) -> Input:
    members = ar.read_members(source)
    found = {member: file for member in members if not member.is_table and (file := _scan_member(member))}
    return Input(source, tuple(found.values()), members, tuple(found))


def _scan_member(member: ar.Member) -> ScannedFile | None:
    source = member_source(member)
    file = scan_if_known(source)
    if file is None and any(contains(member.content, sign) for sign in _GPU_CODE_SIGNS):
        problem = "this member holds GPU code but is no ELF object; was it built with -flto, or for Windows?"
        raise source.error(0, problem, "unsupported")
    return file if file and file.fatbins else None
