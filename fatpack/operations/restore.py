"""`fatpack restore`: remove what `add-target` added."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from fatpack import integrity
from fatpack.api import arguments
from fatpack.api.arguments import PathLike, Paths, Words
from fatpack.api.report import Changes
from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem
from fatpack.drafting.draft import Draft, Item, open_draft
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source, sha256
from fatpack.manifests.codec import encode_manifest
from fatpack.manifests.schema import Manifest, WheelManifest
from fatpack.progress import Progress, silent
from fatpack.rewrite.archives import package_manifest
from fatpack.rewrite.compose import compose
from fatpack.rewrite.entries import Edit, with_results
from fatpack.rewrite.results import Rewritten, as_it_is
from fatpack.rewrite.views import with_view
from fatpack.scan.files import scan
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import is_made, sets_of
from fatpack.scan.model import ScannedFile
from fatpack.scan.tensile import FOLDER_MANIFEST, Folder, find_folders


@dataclass(frozen=True)
class RestoredFile:
    path: str
    output: str
    removed: tuple[str, ...]  # Targets.
    exact: bool | None  # Whether the result has the first input's SHA-256. None if nothing was added.
    is_deleted: bool = False  # A kernel file, or a folder of them, that was made for an added GPU.


@arguments.system_errors()
def restore(
    paths: Paths,
    *,
    output: PathLike | None = None,
    exclude: Words = (),
    dry_run: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Changes[RestoredFile]:
    """Give back each file's exact input, or else the same images, with a warning.

    An archive or a package is reported by its members that had something added.
    """
    files: list[RestoredFile] = []
    with open_draft(paths, output, exclude, jobs, dry_run, progress) as draft:
        pasts = [_return_to_past(item) for item in draft.items]
        archives = _restore_archives(draft) if any(it.package.kpack_parts for it in draft.items) else {}
        for done, item in enumerate(draft.items):
            progress("restoring", done, len(draft.items))
            deleted = [it for folder in find_folders(item.package) for it in _delete_made(item, folder)]
            deleted += _delete_new_files(item)
            inputs = (input.as_stored for input in item.package.inputs if input.path not in item.removed)
            found = [*(file for input in inputs for file in _restore_input(draft, item, input)), *deleted]
            found += archives.get(item.package.path, ())
            files += found or [RestoredFile(item.package.name, str(item.destination), (), None)]
        draft.pack()
        for item, past in zip(draft.items, pasts, strict=True):
            draft.problems += _package_warnings(item, past)
        return draft.finish(files, has_work=any(file.exact is not None for file in files))


def _return_to_past(item: Item) -> WheelManifest | None:
    """A wheel gets its old version back only if it can have its old name too."""
    past = package_manifest(item.package.members)
    item.repacking = replace(item.repacking, is_undoing=True)
    if past and any(file.has_additions for file in past.files.values()):
        item.repacking = replace(item.repacking, epoch=None, stored_sizes=past.input.stored_sizes)
        if not item.is_in_place:
            item.give_version(past.input.version)
    return past


def _restore_input(draft: Draft, item: Item, input: Input) -> Iterator[RestoredFile]:
    rewritten = {}
    for index, file in enumerate(input.files):
        manifest = file.manifest
        if manifest is None or not (manifest.has_additions or integrity.mismatches(file, manifest)):
            continue
        original = integrity.first_input(file, manifest)
        if original and not draft.dry_run:
            rewritten[index] = as_it_is(
                original, scan(original.as_source(file.name)).manifest if manifest.reductions else None
            )
        elif not original:
            _check_originals_remain(file, manifest)
            draft.problems += _inexact_warnings(file, manifest)
            rewritten |= {} if draft.dry_run else {index: _without_additions(file, manifest, draft)}
        _remove_created(item, posixpath.dirname(input.path or ""), manifest.created)
        shown = manifest.host_view.donors if manifest.host_view else {}
        removed = tuple(dict.fromkeys(change.target for change in manifest.changes) or shown)
        if original and input.wrapping:
            verdict = "gets back its content to the byte, and is compressed anew, so its own bytes may differ"
            draft.problems.append(Problem("inexact", f"{file.name} {verdict}"))
        is_exact = original is not None and not input.wrapping
        yield RestoredFile(file.name, item.output_of(file.name), removed, is_exact)
    item.change(input, rewritten)


def _delete_new_files(item: Item) -> Iterator[RestoredFile]:
    """Those that fatpack made in a set of kernel files, unless the program would be left with none."""
    for files in sets_of(item.package):
        for input in (it.input for it in files.files if it.is_made and it.path == it.input.path):
            if not files.published:
                problem = "fatpack made it, and the publisher's files beside it are gone; install them again"
                raise RefusedError(f"{input.name}: {problem}", "would-be-empty")
            item.remove(input.path or "")
            targets = tuple(it.label.name for it in input.files[0].fatbins[0].images)
            yield RestoredFile(input.name, item.output_of(input.name), targets, exact=True, is_deleted=True)


def _restore_archives(draft: Draft) -> dict[Path, list[RestoredFile]]:
    """kpack's, by the path that was named."""
    from fatpack.drafting.kpack.restoring import restore_archives

    files: dict[Path, list[RestoredFile]] = {}
    for it in restore_archives(draft):
        file = RestoredFile(it.name, it.item.output_of(it.name), it.targets, it.is_exact, it.is_deleted)
        files.setdefault(it.item.package.path, []).append(file)
    return files


def _delete_made(item: Item, folder: Folder) -> Iterator[RestoredFile]:
    for name, manifest in folder.made.items():
        for file in (file for input in folder.code_for(name) for file in input.files):
            if file.manifest and manifest.source != manifest.gpu:
                _check_originals_remain(file, file.manifest)
        listed = {FOLDER_MANIFEST, *manifest.code, *manifest.tables}
        for path in folder.inside(name):
            if posixpath.basename(path) in listed:
                item.remove(path)
        _remove_created(item, folder.path, manifest.created)
        title = folder.title_of(name)
        yield RestoredFile(title, item.output_of(title), (manifest.gpu,), exact=True, is_deleted=True)


def _remove_created(item: Item, folder: str, created: Mapping[str, str]) -> None:
    """The names come from the manifest, so only a copy that is still one, beside the file, is removed."""
    members = item.package.members
    if not members:
        return
    for name, master in created.items():
        paths = [posixpath.join(folder, posixpath.basename(each)) for each in (name, master)]
        is_due = paths[0] != paths[1] and name.startswith("TensileLibrary_lazy_")
        if is_due and all(it in members.sizes for it in paths):
            copy, original = (Patchwork.of(whole(members.open(path))) for path in paths)
            if copy.has_same_bytes(original):
                item.remove(paths[0])


def _check_originals_remain(file: ScannedFile, manifest: Manifest) -> None:
    for index, fatbin in enumerate(file.fatbins):
        if fatbin.images and not file.originals(index):
            problem = (
                "fatpack made all of it, so it would be left with no code; delete it instead"
                if is_made(file)
                else "its own images were pruned, so it would be left with no code; install it again"
            )
            raise RefusedError(f"{fatbin.name}: {problem}", "would-be-empty")


def _without_additions(file: ScannedFile, manifest: Manifest, draft: Draft) -> Rewritten:
    """The record of pruning and compressing stays, since those are not undone."""
    edits = {index: Edit(removed=entries) for index, entries in enumerate(file.added)}
    expected, left = integrity.original_checksums(file), None
    if manifest.reductions:
        left = msgspec.structs.replace(
            manifest, changes=(), original_crc32=expected, undo=None, host_view=None, created={}
        )

    def check(written: Source) -> list[Problem]:
        restored = scan(written)
        same = restored.manifest == left and integrity.original_checksums(restored) == expected
        return [] if same else [Problem("original-changed", f"{written.name} lacks the original images")]

    text = encode_manifest(left) if left else None
    content = compose(
        file, with_results(file, edits, draft.spool, draft.jobs), text, draft.spool, with_view(file, {})
    )
    return Rewritten(content, check, left)


def _inexact_warnings(file: ScannedFile, manifest: Manifest) -> list[Problem]:
    damage = list(integrity.original_mismatches(file, manifest))
    kept = "the added images and the manifest are removed" if damage else "it gets back the same images"
    if manifest.undo is None and manifest.reductions:
        why, kept = "it was pruned or compressed", "the added images are removed"
    elif manifest.undo is None and any(fatbin.compression for fatbin in file.fatbins):
        why = "its bundles were recompressed"
    else:
        why = "another tool has changed it"
    return [*damage, Problem("inexact", f"{file.name} cannot be restored to the byte, because {why}; {kept}")]


def _package_warnings(item: Item, past: WheelManifest | None) -> Iterator[Problem]:
    if not item.packed or not (archive := item.package.archive):
        return
    first = past.input.file.sha256 if past else archive.first_sha256
    if first is None or sha256(item.packed.content.chunks()) != first:
        verdict = "differ from those it first had" if first else "were not checked, only those of its files"
        yield Problem("repacked", f"{item.package.name} was packed anew, and its own bytes {verdict}")
