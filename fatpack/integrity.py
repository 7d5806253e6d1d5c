"""Digests, and whether a file's images are still the ones that its manifest records."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence

from fatpack.core.model import Problem
from fatpack.formats.fatbin.model import ImageKind
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import sha256
from fatpack.formats.streams import crc32
from fatpack.manifests.schema import Change, Manifest
from fatpack.manifests.undo import apply_undo
from fatpack.scan.model import ScannedFile
from fatpack.scan.spans import changeable_spans


def original_checksums(file: ScannedFile, changes: Sequence[Change] | None = None) -> tuple[int, ...]:
    """A CRC-32 of each fat binary's own images. Unlike the file's digest, they outlive `strip`.

    `changes` stand in for those of its manifest.
    """
    checksums, added = [], file.added if changes is None else file.entries_of(changes)
    for index, fatbin in enumerate(file.fatbins):
        contents, checksum = fatbin.open(), 0
        for image in (image for image in fatbin.images if image.entry not in added[index]):
            checksum = crc32(contents.stored(image).chunks(), zlib.crc32(image.entry.id.encode(), checksum))
        checksums.append(checksum)
    return tuple(checksums)


def first_input(file: ScannedFile, manifest: Manifest) -> Patchwork | None:
    """The file as it was before its first change, if it can still be rebuilt to the byte."""
    original = apply_undo(manifest, whole(file.source), changeable_spans(file.source))
    return original if original and sha256(original.chunks()) == manifest.input.sha256 else None


def mismatches(file: ScannedFile, manifest: Manifest) -> list[Problem]:
    return [
        *added_mismatches(file, manifest),
        *original_mismatches(file, manifest),
        *view_mismatches(file, manifest),
    ]


def view_mismatches(file: ScannedFile, manifest: Manifest) -> Iterator[Problem]:
    if (view := manifest.host_view) is None:
        return
    from fatpack.formats.host.view import install, patches, table

    tables, rows = file.tables, table.encode(view.donors, view.own_folders)
    if not tables or not install.is_intact(
        tables, rows, view.code_sha256, patches.decode(view.patches, tables)
    ):
        yield Problem("host-view-changed", f"{file.name}: its host view is not the one that was added")


def original_mismatches(file: ScannedFile, manifest: Manifest) -> Iterator[Problem]:
    if file.split:  # Which archives there are may change at any time.
        from fatpack.scan.kpack.faults import changed_archives

        yield from changed_archives(file, file.split)
        return
    recorded = manifest.original_crc32
    if len(recorded) != len(file.fatbins):
        message = f"{file.name} has {len(file.fatbins)} fat binaries, and its manifest has {len(recorded)}"
        yield Problem("fatbin-count", message)
        return
    for fatbin, expected, actual in zip(file.fatbins, recorded, original_checksums(file), strict=True):
        if actual != expected:
            yield Problem("original-changed", f"{fatbin.name}: its original images have changed")


def added_mismatches(file: ScannedFile, manifest: Manifest) -> Iterator[Problem]:
    for index, changes in changes_by_fatbin(manifest).items():
        contents = file.fatbins[index].open() if index < len(file.fatbins) else None
        for change in changes:
            image = contents.fatbin.added_image(change.target) if contents else None
            if contents is None or image is None:
                message = f"{file.name}: fat binary {index} has lost the {change.target} image that was added"
                yield Problem("image-missing", message)
            elif sha256(contents.content(image).chunks()) != change.sha256:
                name = contents.source(image).name
                yield Problem("digest-mismatch", f"{name}: the image is not the one that was added")
            elif image.kind is ImageKind.UNKNOWN or image.label.target is None:
                name = contents.source(image).name
                yield Problem("not-loadable", f"{name}: its entry has changed, and no GPU would get it")


def changes_by_fatbin(manifest: Manifest) -> dict[int, list[Change]]:
    changes: dict[int, list[Change]] = {}
    for change in manifest.changes:
        changes.setdefault(change.fatbin, []).append(change)
    return changes
