"""`fatpack inspect`: which GPUs a file has code for."""

from __future__ import annotations

from dataclasses import dataclass

from fatpack.core.model import Method
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.fatbin.fatbin import Contents, Image, ImageKind
from fatpack.operations import arguments
from fatpack.operations.arguments import Paths, Words
from fatpack.operations.report import Report, distinct, status_of
from fatpack.scan import FileKind, ScannedFile, code_header, loadable_target, open_file


@dataclass(frozen=True)
class InspectedImage:
    target: str
    kind: ImageKind
    size: int  # Uncompressed.
    id: str
    offset: int | None  # In the file. None inside a compressed bundle.
    code_object_version: int | None
    loadable: bool
    added_by: Method | None  # None for the publisher's own images.
    kernels: tuple[str, ...] | None  # Only when asked for.


@dataclass(frozen=True)
class InspectedFatbin:
    kind: str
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


@arguments.system_errors()
def inspect(paths: Paths, *, kernels: bool = False, exclude: Words = ()) -> Report[InspectedFile]:
    """With `kernels`, each code object's metadata is read too, which takes longer."""
    files, problems = [], []
    for path in arguments.input_paths(paths, exclude):
        with open_file(path) as file:
            files.append(InspectedFile(file.name, file.kind, file.source.size, _fatbins(file, kernels)))
            problems += file.warnings
    return Report(status_of(has_work=any(file.fatbins for file in files)), distinct(problems), tuple(files))


def _fatbins(file: ScannedFile, kernels: bool) -> tuple[InspectedFatbin, ...]:
    changes = file.manifest.changes if file.manifest else ()
    methods = {(change.fatbin, change.target): change.method for change in changes}
    fatbins = []
    for index, fatbin in enumerate(file.fatbins):
        stored, contents = fatbin.stored, fatbin.open() if kernels else None
        images = tuple(
            InspectedImage(
                target=image.label.name,
                kind=image.kind,
                size=image.entry.size,
                id=image.entry.id,
                offset=None if fatbin.compression else stored.offset + image.entry.offset,
                code_object_version=code.version if (code := code_header(image)) else None,
                loadable=loadable_target(image) is not None,
                added_by=methods.get((index, image.label.name)),
                kernels=_kernel_names(contents, image) if contents and code else None,
            )
            for image in fatbin.images
        )
        compression = str(fatbin.compression) if fatbin.compression else None
        fatbins.append(InspectedFatbin("hip", stored.offset, stored.size, compression, images))
    return tuple(fatbins)


def _kernel_names(contents: Contents, image: Image) -> tuple[str, ...]:
    return tuple(kernel.name for kernel in read_code_object(contents.source(image)).kernel_metadata)
