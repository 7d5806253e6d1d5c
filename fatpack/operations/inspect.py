"""`fatpack inspect`: which GPUs a file has code for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from fatpack.api import arguments
from fatpack.api.arguments import Paths, Words
from fatpack.api.report import Report, status_of
from fatpack.core.model import Method, Problem
from fatpack.core.target import Vendor
from fatpack.formats.archives import ar
from fatpack.formats.device import ptx
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.device.cubin import read_cubin
from fatpack.formats.fatbin.model import Contents, Fatbin, Format, Image, ImageKind
from fatpack.scan.exclusions import Patterns
from fatpack.scan.inputs import Input
from fatpack.scan.model import FileKind, ScannedFile, code_header, loadable_target
from fatpack.scan.packages import Package, open_packages
from fatpack.scan.runtimes import is_runtime


@dataclass(frozen=True)
class InspectedImage:
    target: str
    kind: ImageKind
    size: int  # Uncompressed.
    compressed_size: int  # About what it takes in the path that was named, after all compression.
    id: str
    offset: int | None  # In the file. None if it is compressed, or in a kpack archive.
    code_object_version: int | None
    loadable: bool
    added_by: Method | None  # None for the publisher's own images.
    kernels: tuple[str, ...] | None  # Only when asked for.


@dataclass(frozen=True)
class InspectedFatbin:
    kind: str  # "hip" for AMD's GPUs, "cuda" for NVIDIA's.
    format: Format
    member: str | None  # Of an archive. Offsets are from its start.
    offset: int
    size: int  # As stored.
    compression: str | None
    images: tuple[InspectedImage, ...]


@dataclass(frozen=True)
class InspectedFile:
    path: str
    kind: FileKind
    size: int
    fatbins: tuple[InspectedFatbin, ...]
    package: str | None  # The package or directory that it is in.
    is_runtime: bool = False  # Its kernels serve the vendor's runtime, and not the package.
    kpack: tuple[str, ...] | None = None  # If its kernels are in kpack archives, those that were found.


@arguments.system_errors()
def inspect(paths: Paths, *, kernels: bool = False, exclude: Words = ()) -> Report[InspectedFile]:
    """With `kernels`, each code object's metadata is read too, which takes longer."""
    files, notes, patterns = list[InspectedFile](), list[Problem](), Patterns(exclude)
    for package in open_packages(arguments.input_paths(paths, patterns), patterns):
        inspected = (_inspect(package, input, kernels) for input in package.inputs)
        found = [it for it in inspected if it.fatbins or it.kpack is not None or it.package is None]
        bare = (
            [] if package.kpack_parts else [InspectedFile(package.name, package.kind, package.size, (), None)]
        )
        files += found or bare
        notes += package.notes
    notes += patterns.warnings()
    return Report(status_of(has_work=any(file.fatbins for file in files)), tuple(notes), tuple(files))


def _inspect(package: Package, input: Input, kernels: bool) -> InspectedFile:
    def as_stored(size: int) -> int:
        return size * input.source.size // input.files[0].source.size if input.wrapping else size

    def wrapped(fatbin: InspectedFatbin) -> InspectedFatbin:
        images = tuple(replace(image, offset=None) for image in fatbin.images)
        compression = ", ".join(filter(None, (input.wrapping, fatbin.compression)))
        return replace(fatbin, size=as_stored(fatbin.size), compression=compression, images=images)

    def stored_size(member: ar.Member | None, span: range) -> int:
        start = member.content.offset if member else 0
        return package.stored_size(input, range(start + as_stored(span.start), start + as_stored(span.stop)))

    fatbins = (
        wrapped(fatbin) if input.wrapping else fatbin
        for file, member in zip(input.files, [*input.file_members, None], strict=False)
        for fatbin in _fatbins(file, member.name if member else None, kernels, partial(stored_size, member))
    )
    holder = package.name if input.path else None
    archives = tuple(it.input.name for it in input.split.packs) if input.split else None
    return InspectedFile(
        input.name, input.kind, input.source.size, tuple(fatbins), holder, is_runtime(input), archives
    )


def _fatbins(
    file: ScannedFile, member: str | None, kernels: bool, stored_size: Callable[[range], int]
) -> Iterator[InspectedFatbin]:
    changes = file.manifest.changes if file.manifest else ()
    methods = {(change.fatbin, change.target): change.method for change in changes}
    for index, fatbin in enumerate(file.fatbins):
        stored, contents = fatbin.stored, fatbin.open()
        images = tuple(
            InspectedImage(
                target=image.label.name,
                kind=image.kind,
                size=image.payload.size,
                compressed_size=image.entry.size
                if fatbin.format is Format.KPACK
                else stored_size(fatbin.stored_span(image)),
                id=image.entry.id,
                offset=_offset(fatbin, image),
                code_object_version=code.version if (code := code_header(image)) else None,
                loadable=image.kind is ImageKind.CUBIN or loadable_target(image) is not None,
                added_by=methods.get((index, image.label.name)) if image.entry in file.added[index] else None,
                kernels=_kernel_names(contents, image) if kernels else None,
            )
            for image in fatbin.images
        )
        kind = "cuda" if fatbin.vendors == {Vendor.NVIDIA} else "hip"
        yield InspectedFatbin(
            kind, fatbin.format, member, stored.offset, stored.size, _compression(fatbin), images
        )


def _offset(fatbin: Fatbin, image: Image) -> int | None:
    payload = image.payload
    if fatbin.format is Format.KPACK:
        return None
    return (
        None if fatbin.compression or payload.codec else fatbin.stored.offset + payload.offset + payload.start
    )


def _compression(fatbin: Fatbin) -> str | None:
    used = [fatbin.compression, *(image.payload.codec for image in fatbin.images)]
    return ", ".join(dict.fromkeys(str(each) for each in used if each)) or None


def _kernel_names(contents: Contents, image: Image) -> tuple[str, ...] | None:
    if code_header(image):
        return tuple(kernel.name for kernel in read_code_object(contents.source(image)).kernel_metadata)
    if image.kind is ImageKind.CUBIN:
        return read_cubin(contents.source(image)).kernel_names
    if image.kind is ImageKind.PTX:
        return tuple(each.name for each in ptx.functions(contents.content(image).read()) if each.is_kernel)
    return None
