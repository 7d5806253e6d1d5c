"""`fatpack restore`: remove what `add-target` added."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass

from fatpack import integrity
from fatpack.core.model import Problem
from fatpack.formats.source import Source
from fatpack.manifests.schema import Manifest
from fatpack.operations import arguments
from fatpack.operations.arguments import PathLike, Paths, Words
from fatpack.operations.report import Report, distinct, status_of
from fatpack.progress import Progress, silent
from fatpack.rewrite.compose import compose
from fatpack.rewrite.entries import Edit
from fatpack.rewrite.results import Rewritten, stage_input
from fatpack.rewrite.spool import Spool, open_spool
from fatpack.rewrite.transaction import Transaction, same_bytes_as
from fatpack.scan.files import scan
from fatpack.scan.inputs import open_input
from fatpack.scan.model import ScannedFile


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
    """Give back each file's exact input, or else the same images, with a warning.

    An archive is reported by its members that had a manifest.
    """
    destinations = arguments.destinations(arguments.input_paths(paths, exclude), output)
    files, problems = [], []
    with ExitStack() as stack:
        transaction = Transaction(stack)
        for done, (path, destination) in enumerate(destinations.items()):
            progress("restoring", done, len(destinations))
            input = stack.enter_context(open_input(path))
            transaction.watch(input.source)
            changed = {n: (file, file.manifest) for n, file in enumerate(input.files) if file.manifest}
            files += [] if changed else [RestoredFile(input.name, str(destination), (), None)]
            spool = stack.enter_context(open_spool(destination)) if changed and not dry_run else None
            rewritten = {}
            for index, (file, manifest) in changed.items():
                original = integrity.first_input(file, manifest)
                problems += [] if original else _inexact_warnings(file, manifest)
                if spool:
                    rewritten[index] = (
                        Rewritten(original, same_bytes_as(original))
                        if original
                        else _without_additions(file, spool)
                    )
                removed = tuple(dict.fromkeys(change.target for change in manifest.changes))
                output_name = str(destination) + file.name.removeprefix(input.name)
                files.append(RestoredFile(file.name, output_name, removed, original is not None))
            problems += [] if dry_run else stage_input(transaction, input, destination, rewritten)
        transaction.commit()
        progress("restoring", len(destinations), len(destinations))
    has_work = any(file.exact is not None for file in files)
    return Report(status_of(has_work=has_work, dry_run=dry_run), distinct(problems), tuple(files))


def _without_additions(file: ScannedFile, spool: Spool) -> Rewritten:
    edits = {index: Edit(removed=entries) for index, entries in enumerate(file.added)}
    expected = integrity.original_checksums(file)

    def check(written: Source) -> list[Problem]:
        restored = scan(written)
        same = restored.carrier is None and integrity.original_checksums(restored) == expected
        return [] if same else [Problem("original-changed", f"{written.name} lacks the original images")]

    return Rewritten(compose(file, edits, None, spool), check)


def _inexact_warnings(file: ScannedFile, manifest: Manifest) -> list[Problem]:
    damage = list(integrity.original_mismatches(file, manifest))
    if manifest.undo is None and any(fatbin.compression for fatbin in file.fatbins):
        why = "its bundles were recompressed"
    else:
        why = "another tool has changed it"
    kept = "the added images and the manifest are removed" if damage else "it gets back the same images"
    return [*damage, Problem("inexact", f"{file.name} cannot be restored to the byte, because {why}; {kept}")]
