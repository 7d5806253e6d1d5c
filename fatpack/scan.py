"""Open a file and find its fat binaries."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fatpack.core.errors import InputError
from fatpack.core.model import Problem
from fatpack.core.target import Target
from fatpack.formats import elf
from fatpack.formats.device.code_object import CodeObject, is_code_object, read_code_object
from fatpack.formats.fatbin.bundle import MAGIC, Entry
from fatpack.formats.fatbin.entry_id import device_id
from fatpack.formats.fatbin.fatbin import Fatbin, Image, describe, is_bundle, read_fatbins
from fatpack.formats.host.reader import HostElf, read_host
from fatpack.formats.host.search import contains
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Extent, Source

if TYPE_CHECKING:
    from fatpack.manifests.schema import Manifest

_CODE_OBJECT_IDENT = elf.ELF64_LITTLE_ENDIAN + b"\x01\x40"  # Then ELF version 1, and the HSA ABI.
_DEVICE_TRIPLE = b"amdgcn-amd-amdhsa"
_UNPACK = "unpack it and name the libraries in it"
_FOREIGN_FORMATS = {
    b"PK\x03\x04": f"a wheel or zip archive; {_UNPACK}",
    b"!<arch>\ndebian-binary": f"a Debian package; {_UNPACK} (dpkg-deb -x)",
    b"!<arch>\n": "a static archive; name the library or program that it is linked into",
    b"!<thin>\n": "a thin archive; name the library or program that it is linked into",
    b"MZ": "a Windows (PE) file",
    b"\x50\xed\x55\xba": "a CUDA fatbin",
    b"BC\xc0\xde": "LLVM bitcode",
    b"\x03\x02\x23\x07": "a SPIR-V module",
}
_READABLE = "fatpack reads ELF files, HIP offload bundles and AMDGPU code objects"
_EM_CUDA = 190


class FileKind(StrEnum):
    HOST = "elf"
    BUNDLE = "bundle"
    CODE_OBJECT = "code-object"


@dataclass(frozen=True)
class ScannedFile:
    source: Source
    kind: FileKind
    host: HostElf | None
    region: Extent  # Where the bundles are: a section, or the whole file.
    fatbins: tuple[Fatbin, ...]  # A lone code object counts as one.
    carrier: Fatbin | None  # The bundle with the manifest. In a host file it is not among `fatbins`.

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def span(self) -> range:
        return range(self.region.offset, self.region.end)

    @cached_property
    def manifest(self) -> Manifest | None:
        if self.carrier is None or (entry := self.carrier.manifest_entry) is None:
            return None
        from fatpack.manifests.codec import read_manifest

        return read_manifest(self.carrier.open().extent(entry))

    @cached_property
    def added(self) -> tuple[frozenset[Entry], ...]:
        """For each fat binary, the entries that fatpack added to it."""
        changes = self.manifest.changes if self.manifest else ()
        recorded = {(change.fatbin, change.target) for change in changes}
        return tuple(
            frozenset(image.entry for image in fatbin.images if (index, image.label.name) in recorded)
            for index, fatbin in enumerate(self.fatbins)
        )

    def originals(self, index: int) -> list[Image]:
        return [image for image in self.fatbins[index].images if image.entry not in self.added[index]]

    @property
    def warnings(self) -> list[Problem]:
        if self.host and self.host.has_cuda:
            return [Problem("cuda-ignored", f"{self.name} also holds CUDA code, which fatpack does not read")]
        return []


@contextmanager
def open_file(path: Path) -> Iterator[ScannedFile]:
    mode = path.stat().st_mode  # Before opening it: opening a pipe would wait for a writer.
    if stat.S_ISDIR(mode):
        raise InputError(f"{path}: directories are not supported; name the libraries in it", "unsupported")
    if not stat.S_ISREG(mode):
        raise InputError(f"{path}: this is not a regular file", "unsupported")
    with path.open("rb") as stream:
        yield scan(Source(os.fspath(path), stream))


def scan(source: Source) -> ScannedFile:
    head = source.read(0, min(source.size, len(MAGIC)))
    if is_bundle(head):
        fatbins = tuple(read_fatbins(whole(source)))
        return ScannedFile(source, FileKind.BUNDLE, None, whole(source), fatbins, _find_carrier(fatbins))
    if is_code_object(source):
        return _scan_code_object(read_code_object(source))
    if head.startswith(elf.ELF_MAGIC):
        return _scan_host(read_host(source))
    if not head:
        raise source.error(0, "the file is empty")
    if any(magic.startswith(head) for magic in (MAGIC, elf.ELF_MAGIC)):
        raise source.error(source.size, "the file ends inside its header")
    what = next((name for magic, name in _FOREIGN_FORMATS.items() if head.startswith(magic)), None)
    problem = f"{_READABLE}, and this is {what or 'none of them'}"
    raise source.error(0, problem, "unsupported")


def code_header(image: Image) -> CodeObject | None:
    """The image's ELF header, if it is a code object. Nothing past the header can be read from it."""
    head = Source.of_bytes(image.label.name, image.head)
    return read_code_object(head) if is_code_object(head) else None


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


def _scan_code_object(code: CodeObject) -> ScannedFile:
    source = code.source
    _ = code.segments, code.sections  # Nothing else would notice that the file is cut short.
    fatbin = describe(whole(source), (Entry(device_id(code.target), 0, source.size),))
    return ScannedFile(source, FileKind.CODE_OBJECT, None, whole(source), (fatbin,), None)


def _scan_host(host: HostElf) -> ScannedFile:
    source, region = host.source, host.fatbin
    if host.kpack:
        problem = "its kernels are kept in separate kpack files, which fatpack does not read"
        raise source.error(region.offset if region else 0, problem, "unsupported")
    if region is None:
        _check_no_other_gpu_code(host)
        return ScannedFile(source, FileKind.HOST, host, Extent(source, 0, 0), (), None)

    bundles = tuple(read_fatbins(region))
    starts = {fatbin.stored.offset - region.offset for fatbin in bundles}
    for offset in sorted(set(host.bundle_offsets) - starts):
        raise source.error(region.offset + offset, "the library registers a bundle here, and there is none")
    carrier = _find_carrier(bundles)
    if carrier and (len(carrier.entries) > 1 or carrier.stored.offset - region.offset in host.bundle_offsets):
        carrier = (
            None  # A bare bundle that fatpack had changed was linked in: its manifest is not this file's.
        )
    fatbins = tuple(fatbin for fatbin in bundles if fatbin is not carrier)
    return ScannedFile(source, FileKind.HOST, host, region, fatbins, carrier)


def _find_carrier(bundles: tuple[Fatbin, ...]) -> Fatbin | None:
    return next((fatbin for fatbin in reversed(bundles) if fatbin.manifest_entry), None)


def _check_no_other_gpu_code(host: HostElf) -> None:
    """A file with GPU code that fatpack cannot read must not pass as having none."""
    source = host.source
    is_cubin = source.read(0, len(elf.ELF64_LITTLE_ENDIAN)) == elf.ELF64_LITTLE_ENDIAN and (
        elf.Header.read(source, 0, "the ELF header").machine == _EM_CUDA
    )
    if host.has_cuda or is_cubin:
        problem = "its GPU code is CUDA, for NVIDIA GPUs; fatpack reads only HIP code, for AMD GPUs"
    elif contains(whole(source), _CODE_OBJECT_IDENT):
        problem = "it holds AMDGPU code objects outside a HIP fat binary, which fatpack does not read"
    elif host.unsupported and contains(whole(source), _DEVICE_TRIPLE):
        problem = f"it holds AMDGPU code outside a HIP fat binary, and {host.unsupported}"
    else:
        return
    raise source.error(0, problem, "unsupported")
