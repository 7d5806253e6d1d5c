"""The new content of a package in one file, with its manifest, and how to check it once it is written."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import replace

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem
from fatpack.formats.archives.package import (
    Archive,
    MemberEdits,
    Members,
    Repacking,
    Versioned,
    folders_above,
)
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source, sha256
from fatpack.manifests.codec import WHEEL_MANIFEST, encode_document, read_wheel_manifest
from fatpack.manifests.schema import SCHEMA_VERSION, Input, Manifest, WheelInput, WheelManifest
from fatpack.rewrite.records import with_records
from fatpack.rewrite.results import Rewritten, as_it_is, signature_dropped


def repack(
    archive: Archive, edits: MemberEdits, manifests: Mapping[str, Manifest | None], how: Repacking
) -> tuple[Rewritten, list[Problem]]:
    """`manifests` are those of the changed files. Returns warnings too."""
    if isinstance(archive, Versioned):
        edits, warnings = _with_manifest(archive, edits, manifests, how.version), list[Problem]()
    else:
        edits, warnings = with_records(archive, edits, lambda: archive.link_ends, ())
    _check_new_names(archive, edits)
    result = archive.repack(edits, how)

    def check(written: Source) -> list[Problem]:
        damage = [
            f"{written.name}({it}) does not expand to what was packed" for it in result.damaged(written)
        ]
        return [*as_it_is(result.content).check(written), *(Problem("io", it) for it in damage)]

    dropped = (signature_dropped(archive.source.name, signature) for signature in result.signatures)
    return Rewritten(result.content, check), [*dropped, *warnings, *result.warnings]


def package_manifest(members: Members | None) -> WheelManifest | None:
    if isinstance(members, Versioned) and (name := _manifest_name(members)) in members.sizes:
        return read_wheel_manifest(whole(members.open(name)))
    return None


def digest_of(source: Source) -> Input:
    return Input(source.size, sha256(whole(source).chunks()))


def _check_new_names(archive: Archive, edits: MemberEdits) -> None:
    for name in edits.models:
        if name in archive.names and name not in archive.sizes:
            problem = f"{name} is needed, but a link or a folder has that name"
            raise RefusedError(f"{archive.source.name}: {problem}", "unsafe-name")
        for folder in folders_above(name):
            if folder in archive.link_ends or folder in archive.sizes:
                problem = f"{name} is needed, but {folder} is no folder; unpack the package, and change that"
                raise RefusedError(f"{archive.source.name}: {problem}", "unsafe-name")


def _manifest_name(package: Versioned) -> str:
    return posixpath.join(posixpath.dirname(package.landmark), WHEEL_MANIFEST)


def _with_manifest(
    package: Versioned, edits: MemberEdits, changed: Mapping[str, Manifest | None], version: str | None
) -> MemberEdits:
    name, old = _manifest_name(package), package_manifest(package)
    merged = {**(old.files if old else {}), **changed}
    files = {
        package.renamed(path, version): it for path, it in merged.items() if it and path not in edits.removed
    }
    if not files:
        return replace(edits, removed=edits.removed | {name})
    first = old.input if old else WheelInput(digest_of(package.source), package.version, {})
    sizes = package.stored_sizes(edits) | first.stored_sizes
    sizes = {package.renamed(member, version): size for member, size in sizes.items()}
    manifest = WheelManifest(SCHEMA_VERSION, WheelInput(first.file, first.version, sizes), files)
    contents = {**edits.contents, name: Patchwork.of(encode_document(manifest))}
    return MemberEdits(contents, {**edits.models, **({} if old else {name: package.landmark})}, edits.removed)
