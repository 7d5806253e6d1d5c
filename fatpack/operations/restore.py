"""`fatpack restore`: remove what `add-target` added."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fatpack import integrity
from fatpack.core.model import Problem
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Source
from fatpack.manifests.schema import Manifest
from fatpack.operations import arguments
from fatpack.operations.arguments import PathLike, Paths, Words
from fatpack.operations.report import Report, distinct, status_of
from fatpack.progress import Progress, silent
from fatpack.rewrite.compose import BundleEdit, compose
from fatpack.rewrite.spool import open_spool
from fatpack.rewrite.transaction import Transaction
from fatpack.scan import ScannedFile, open_file, scan


@dataclass(frozen=True)
class RestoredFile:
    path: str
    output: str
    removed: tuple[str, ...]  # Targets.
    exact: bool | None  # Whether the result has the first input's SHA-256. None without a manifest.


@arguments.system_errors()
def restore(
    paths: Paths,
    *,
    output: PathLike | None = None,
    exclude: Words = (),
    dry_run: bool = False,
    progress: Progress = silent,
) -> Report[RestoredFile]:
    """Give back each file's exact input, or else the same images, with a warning."""
    destinations = arguments.destinations(arguments.input_paths(paths, exclude), output)
    files, problems = [], []
    with ExitStack() as stack:
        transaction = Transaction(stack)
        for done, (path, destination) in enumerate(destinations.items()):
            progress("restoring", done, len(destinations))
            file = stack.enter_context(open_file(path))
            transaction.watch(file.source)
            manifest = file.manifest
            if manifest is None:
                problems += [] if dry_run else transaction.stage_unchanged(file.source, destination)
                files.append(RestoredFile(file.name, str(destination), (), None))
                continue
            original = integrity.first_input(file, manifest)
            if original is None:
                problems += _inexact_warnings(file, manifest)
            if not dry_run and original:
                problems += transaction.stage_exact(file.source, destination, original)
            elif not dry_run:
                content = _without_additions(stack, file, destination)
                problems += _stage_same_images(transaction, file, destination, content)
            removed = tuple(dict.fromkeys(change.target for change in manifest.changes))
            files.append(RestoredFile(file.name, str(destination), removed, original is not None))
        transaction.commit()
        progress("restoring", len(destinations), len(destinations))
    has_work = any(file.exact is not None for file in files)
    return Report(status_of(has_work=has_work, dry_run=dry_run), distinct(problems), tuple(files))


def _without_additions(stack: ExitStack, file: ScannedFile, destination: Path) -> Patchwork:
    edits = {index: BundleEdit(removed=entries) for index, entries in enumerate(file.added)}
    return compose(file, edits, None, stack.enter_context(open_spool(destination))).content


def _stage_same_images(
    transaction: Transaction, file: ScannedFile, destination: Path, content: Patchwork
) -> list[Problem]:
    expected = integrity.original_checksums(file)

    def check(written: Source) -> list[Problem]:
        restored = scan(written)
        same = restored.carrier is None and integrity.original_checksums(restored) == expected
        return [] if same else [Problem("original-changed", f"{written.name} lacks the original images")]

    return transaction.stage(file.source, destination, content, check)


def _inexact_warnings(file: ScannedFile, manifest: Manifest) -> list[Problem]:
    damage = list(integrity.original_mismatches(file, manifest))
    if manifest.undo is None and any(fatbin.compression for fatbin in file.fatbins):
        why = "its bundles were recompressed"
    else:
        why = "another tool has changed it"
    kept = "the added images and the manifest are removed" if damage else "it gets back the same images"
    return [*damage, Problem("inexact", f"{file.name} cannot be restored to the byte, because {why}; {kept}")]
