"""What a scan finds."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from fatpack.core.frozen import frozen
from fatpack.core.target import Target
from fatpack.formats import elf
from fatpack.formats.archives.kinds import KINDS
from fatpack.formats.device.code_object import CodeObject
from fatpack.formats.fatbin.model import Entry, Fatbin, Image
from fatpack.formats.host.reader import HostElf
from fatpack.formats.source import Source

if TYPE_CHECKING:
    from fatpack.formats.host.device_queries import Tables
    from fatpack.formats.kpack.archive import Archive
    from fatpack.formats.kpack.marker import Marker
    from fatpack.formats.pe.reader import PeFile
    from fatpack.manifests.schema import Change, Manifest
    from fatpack.scan.kpack.model import Split

MANIFEST_SECTION = ".fatpack.manifest"  # Of an object, and of a library without fat binaries.


class FileKind(StrEnum):
    HOST = "elf"
    PE = "pe"
    ARCHIVE = "archive"
    BUNDLE = "bundle"
    CUDA_FATBIN = "cuda-fatbin"
    CODE_OBJECT = "code-object"
    CUBIN = "cubin"
    PTX = "ptx"
    KPACK = "kpack"
    vars().update({kind.name.upper(): kind.name for kind in KINDS})  # One for each package format.
    TREE = "directory"


LONE_IMAGES = (FileKind.CODE_OBJECT, FileKind.CUBIN, FileKind.PTX)


@frozen
class ScannedFile:
    """A file, or a member of an archive. It has a manifest of its own."""

    source: Source
    kind: FileKind
    fatbins: tuple[Fatbin, ...]  # A lone image counts as one.
    carrier: Fatbin | None = None  # It has the manifest. Only in a bare bundle is it among `fatbins`.
    host: HostElf | None = None
    pe: PeFile | None = None
    kpack: Archive | None = None  # If it is one. Its code is among the fat binaries of its libraries.
    split: Split | None = None  # If it is a library that has been joined with its kpack archives.

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def tables(self) -> Tables | None:
        """Of its host code, in either format."""
        return self.pe.headers if self.pe else self.host.tables if self.host else None

    @property
    def marker(self) -> Marker | None:
        return self.pe.marker if self.pe else self.host.marker if self.host else None

    @cached_property
    def manifest(self) -> Manifest | None:
        if self.split:
            return self.split.manifest
        if self.carrier is None or (entry := self.carrier.manifest_entry) is None:
            return None
        from fatpack.manifests.codec import read_manifest

        return read_manifest(self.carrier.open().extent(entry))

    @cached_property
    def added(self) -> tuple[frozenset[Entry], ...]:
        """For each fat binary, the entries that fatpack added to it."""
        return self.entries_of(self.manifest.changes if self.manifest else ())

    def entries_of(self, changes: Iterable[Change]) -> tuple[frozenset[Entry], ...]:
        entries: list[set[Entry]] = [set() for _ in self.fatbins]
        for change in changes:
            if change.fatbin < len(entries) and (
                image := self.fatbins[change.fatbin].added_image(change.target)
            ):
                entries[change.fatbin].add(image.entry)
        return tuple(map(frozenset, entries))

    def originals(self, index: int) -> list[Image]:
        return [image for image in self.fatbins[index].images if image.entry not in self.added[index]]


def code_header(image: Image) -> CodeObject | None:
    """The image's ELF header, if it is a code object. Nothing past the header can be read from it."""
    if len(image.head) < elf.Header.LAYOUT.size or elf.machine_of(image.head) != elf.EM_AMDGPU:
        return None
    return CodeObject(Source.of_bytes(image.label.name, image.head), elf.Header.of(image.head))


def loadable_target(image: Image) -> Target | None:
    """The devices on which the runtime would both pick the image and load it."""
    label, code = image.label.target, code_header(image)
    if label is None or code is None or not code.is_loadable or not image.is_listed:
        return None
    actual = code.target
    if actual.processor.startswith("mach"):  # Newer than the table, so only its label can name it.
        from fatpack.core.gpus import processors

        return None if label.processor in processors() else label
    if actual.processor != label.processor or not actual.agrees_with(label):
        return None
    return Target(label.processor, **{**label.features, **actual.features})
