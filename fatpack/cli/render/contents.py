"""The reports on what a file holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fatpack.api.report import Report, Status
from fatpack.cli.output import as_json
from fatpack.cli.render import MADE, NO_CODE, no_files, target_order
from fatpack.cli.terminal import Block, Line, Table
from fatpack.core.wording import counted, image_name, size_text

if TYPE_CHECKING:
    from fatpack.operations.extract import ExtractedFile
    from fatpack.operations.inspect import InspectedFile, InspectedImage
    from fatpack.operations.manifest import ManifestFile

_FILES_SHOWN = 3
_NO_ARCHIVE = "its GPU code is in kpack archives that are not here"
_SIZES = ("Size", "Compressed")


def inspect_targets(report: Report[InspectedFile], verbose: bool) -> Iterator[Block]:
    packages: dict[str, list[InspectedFile]] = {}
    for file in report.files:
        packages.setdefault(file.package or file.path, []).append(file)
    for name, files in packages.items():
        for file in files if verbose or len(files) <= _FILES_SHOWN else ():
            yield _summary(file)
            yield from _target_table([file])
            yield from [_image_table(file)] if verbose and file.fatbins else ()
        if len(files) > 1:
            yield Line(f"{name}: {counted(len(files), 'file')} with GPU code, in all", "bold")
            yield from _target_table(files)
    yield from no_files(report.files)


def _target_table(files: Sequence[InspectedFile]) -> Iterator[Block]:
    fatbins = [fatbin for file in files for fatbin in file.fatbins]
    of_vendor = Counter(fatbin.kind for fatbin in fatbins)
    groups: dict[tuple[str, str, str, str], list[tuple[int, InspectedImage]]] = {}
    for index, fatbin in enumerate(fatbins):
        for image in fatbin.images:
            key = _name(image), _kind(image), _origin(image), fatbin.kind
            groups.setdefault(key, []).append((index, image))
    rows = []
    for (target, kind, origin, vendor), group in sorted(
        groups.items(), key=lambda it: target_order(it[0][0])
    ):
        sizes = sum(image.size for _, image in group), sum(image.compressed_size for _, image in group)
        rows.append((target, kind, f"{len(dict(group))}/{of_vendor[vendor]}", *map(size_text, sizes), origin))
    if rows:
        yield Table(("Target", "Kind", "Fat binaries", *_SIZES, "Origin"), rows, ("Fat binaries", *_SIZES))


def inspect_files(report: Report[InspectedFile], verbose: bool) -> Iterator[Block]:
    rows = []
    for file in report.files:
        images = [image for fatbin in file.fatbins for image in fatbin.images]
        of_vendor = Counter(fatbin.kind for fatbin in file.fatbins)
        counts = Counter((name, it.kind) for it in file.fatbins for name in set(map(_name, it.images)))
        listed = [
            name + "(some)" * (counts[name, vendor] < of_vendor[vendor])
            for name, vendor in sorted(counts, key=lambda pair: target_order(pair[0]))
        ]
        size = size_text(sum(image.size for image in images))
        rows.append(
            (
                file.path,
                str(len(file.fatbins)),
                size,
                " ".join(listed) or (NO_CODE if file.kpack is None else _NO_ARCHIVE),
            )
        )
    yield Table(("File", "Fat binaries", "GPU code", "Targets"), rows, ("Fat binaries", "GPU code"))


def inspect_kernels(report: Report[InspectedFile], verbose: bool) -> Iterator[Block]:
    for file in report.files:
        yield _summary(file)
        rows = []
        for index, fatbin in enumerate(file.fatbins):
            targets_of: dict[str, list[str]] = {}
            for image in sorted(fatbin.images, key=lambda image: target_order(_name(image))):
                for kernel in image.kernels or ():
                    targets_of.setdefault(kernel, []).append(_name(image))
            rows += [(str(index), " ".join(names), kernel) for kernel, names in targets_of.items()]
        if rows:
            yield Table(("Fat binary", "Targets", "Kernel"), rows, ("Fat binary",))


def extract(report: Report[ExtractedFile], verbose: bool) -> Iterator[Block]:
    for file in report.files:
        if not file.images:
            yield Line(f"{file.path}: nothing to do: no image to extract")
            continue
        planned = report.status is Status.PLANNED
        total = f"{counted(len(file.images), 'image')}, {size_text(sum(image.size for image in file.images))}"
        yield Line(f"{file.path}: {'would extract' if planned else 'extracted'} {total}")
        if verbose or planned:
            yield from (Line(f"  {image.path}") for image in file.images)


def manifest(report: Report[ManifestFile], verbose: bool) -> Iterator[Block]:
    """One document: the manifest, or a list of an archive's members with theirs."""
    first, *others = report.files
    lines = as_json(report.files if others else first.manifest).splitlines()
    return (Line(line, is_prose=False) for line in lines)


def _summary(file: InspectedFile) -> Line:
    if not file.fatbins:
        return Line(f"{file.path}: {NO_CODE if file.kpack is None else _NO_ARCHIVE}")
    formats = ", ".join(dict.fromkeys(fatbin.compression or "uncompressed" for fatbin in file.fatbins))
    stored = size_text(sum(fatbin.size for fatbin in file.fatbins))
    kinds = " and ".join(dict.fromkeys(fatbin.kind.upper() for fatbin in file.fatbins))
    fatbins = counted(len(file.fatbins), f"{kinds} fat binary", f"{kinds} fat binaries")
    if file.is_runtime:
        formats += "; a runtime's own, which says nothing about the package"
    elif any(fatbin.format == "embedded" for fatbin in file.fatbins):
        formats += "; one is of bare code objects, and cannot be rewritten"
    where = f"in {counted(len(file.kpack), 'kpack archive')}" if file.kpack else f"of {size_text(file.size)}"
    return Line(f"{file.path}: {fatbins} ({formats}), {stored} {where}", "bold")


def _image_table(file: InspectedFile) -> Table:
    rows = [
        (str(index), "" if image.offset is None else f"{image.offset:#x}", str(image.size), image.id)
        for index, fatbin in enumerate(file.fatbins)
        for image in fatbin.images
    ]
    return Table(("Fat binary", "Offset", "Bytes", "Entry"), rows, ("Fat binary", "Offset", "Bytes"))


def _kind(image: InspectedImage) -> str:
    if image.code_object_version is None:
        return image.kind.value
    return f"code object v{image.code_object_version}" + ("" if image.loadable else ", not loadable")


def _origin(image: InspectedImage) -> str:
    return MADE[image.added_by] if image.added_by else "original"


def _name(image: InspectedImage) -> str:
    return image_name(image.target, image.kind)
