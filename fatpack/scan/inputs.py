"""One binary: a file, or a static archive with its members."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from fatpack.core.target import Vendor
from fatpack.formats import elf, wrapped
from fatpack.formats.archives import ar
from fatpack.formats.host.search import contains
from fatpack.formats.patchwork import window
from fatpack.formats.source import Extent, Source
from fatpack.scan.files import scan, scan_if_known
from fatpack.scan.model import FileKind, ScannedFile

if TYPE_CHECKING:
    from fatpack.formats.streams import Codec
    from fatpack.scan.kpack.model import Split

# In bitcode or a damaged file, only the names of symbols and the triple can be told from other bytes.
_GPU_CODE_SIGNS = (
    b"RegisterFatBinary",
    b"RegisterLinkedBinary",
    b"llvm.embedded.object",
    b"amdgcn-amd-amdhsa",
)


@dataclass(frozen=True, eq=False, repr=False)
class Input:
    source: Source
    files: tuple[ScannedFile, ...]  # The file itself, or those of its members that have GPU code.
    members: tuple[ar.Member, ...] | None = None  # All of an archive's.
    file_members: tuple[ar.Member, ...] = ()  # The one for each of `files`.
    path: str | None = None  # Within its package.
    wrapping: Codec | None = None  # If it is compressed as a whole. Its file is then what it expands to.

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def own_names(self) -> list[str]:
        """Its file's, and the one by which other libraries link it."""
        tables = filter(None, (file.host.tables for file in self.files if file.host))
        sonames = (name for each in tables for name in each.dynamic_strings(elf.DT_SONAME)[-1:])
        return [PurePath(self.path or self.name).name, *sonames]

    @property
    def kind(self) -> FileKind:
        return self.files[0].kind if self.members is None else FileKind.ARCHIVE

    @property
    def vendors(self) -> set[Vendor]:
        return {vendor for file in self.files for fatbin in file.fatbins for vendor in fatbin.vendors}

    @property
    def split(self) -> Split | None:
        return self.files[0].split if self.members is None else None

    @property
    def is_kpack_part(self) -> bool:
        """A kpack archive, or a marked library that is not yet joined with its archives."""
        file = self.files[0] if self.members is None else None
        return bool(file and not file.split and (file.kpack or file.marker))

    @property
    def as_stored(self) -> Input:
        """Without the code that is in its kpack archives."""
        return replace(self, files=(self.split.own,)) if self.split else self

    @property
    def has_gpu_code(self) -> bool:
        return any(file.fatbins for file in self.files)


def scan_input(source: Source, path: str | None = None) -> Input:
    if codec := wrapped.codec_of(source):
        return Input(source, (scan(wrapped.unwrap(source, codec)),), path=path, wrapping=codec)
    if source.read(0, min(source.size, len(ar.MAGIC))) != ar.MAGIC:
        return Input(source, (scan(source),), path=path)
    members = ar.read_members(source)
    found = {member: file for member in members if not member.is_table and (file := _scan_member(member))}
    return Input(source, tuple(found.values()), members, tuple(found), path)


def member_source(member: ar.Member) -> Source:
    return window(f"{member.content.source.name}({member.name})", member.content)


def has_signs_of_gpu_code(content: Extent) -> bool:
    return any(contains(content, sign) for sign in _GPU_CODE_SIGNS)


def _scan_member(member: ar.Member) -> ScannedFile | None:
    source = member_source(member)
    file = None if source.read(0, min(source.size, 2)) == b"MZ" else scan_if_known(source)
    if file is None and has_signs_of_gpu_code(member.content):
        problem = "this member holds GPU code but is no ELF object; was it built with -flto, or for Windows?"
        raise source.error(0, problem, "unsupported")
    return file if file and file.fatbins else None
