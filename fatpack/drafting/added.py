"""Compose a file with its new images and its manifest, and say how to check what is written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future

from msgspec.structs import replace

from fatpack import integrity
from fatpack.core.errors import InputError
from fatpack.core.model import Problem
from fatpack.core.pool import thread_pool
from fatpack.drafting.images import Made
from fatpack.formats.fatbin.model import ImageKind
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool
from fatpack.manifests.schema import SCHEMA_VERSION, Change, Manifest, Tool
from fatpack.manifests.undo import apply_undo
from fatpack.rewrite.archives import digest_of
from fatpack.rewrite.compose import compose_with_manifest
from fatpack.rewrite.entries import Edit, with_results
from fatpack.rewrite.results import Rewritten
from fatpack.rewrite.views import Viewed, with_view
from fatpack.scan.files import scan
from fatpack.scan.model import ScannedFile, loadable_target
from fatpack.scan.spans import changeable_spans
from fatpack.version import VERSION

TOOL = Tool("fatpack", VERSION)
# The manifest to go on from, and the first input if the file still leads back to it.
History = tuple[Manifest, Patchwork | None]


class Histories:
    """Reads them in the background: hashing a file takes as long as planning and relabelling it."""

    def __init__(self, background: Executor) -> None:
        self._background, self._started = background, dict[Source, Future[History]]()

    def of(self, file: ScannedFile) -> Future[History]:
        file = file.split.own if file.split else file
        if file.source not in self._started:
            self._started[file.source] = self._background.submit(_read_history, file)
        return self._started[file.source]


def made_whole(content: Patchwork, manifest: Manifest) -> Rewritten:
    """A new file, which leads back to no input."""

    def check(written: Source) -> list[Problem]:
        if (file := scan(written)).manifest != manifest:
            return [Problem("manifest-mismatch", f"{file.name} does not hold the manifest that was written")]
        return integrity.mismatches(file, manifest)

    return Rewritten(content, check, manifest)


def _read_history(file: ScannedFile) -> History:
    """A file that was only pruned or compressed is what `restore` must give back, so it starts anew."""
    manifest = sound_manifest(file)
    if manifest and manifest.has_additions:
        return manifest, integrity.first_input(file, manifest)
    with thread_pool(1) as pool:
        checksums = pool.submit(integrity.original_checksums, file)
        first = Manifest(SCHEMA_VERSION, TOOL, digest_of(file.source), (), checksums.result(), None)
    if manifest:
        first = replace(first, reductions=manifest.reductions, created=manifest.created)
    return first, Patchwork.of(whole(file.source))


def sound_manifest(file: ScannedFile) -> Manifest | None:
    manifest = file.manifest
    for problem in (*integrity.mismatches(file, manifest), *_unloadable(file, manifest)) if manifest else ():
        raise _mismatch(problem.message)
    return manifest


def _mismatch(problem: str) -> InputError:
    advice = "the file no longer matches its manifest; run `fatpack restore` on it first"
    return InputError(f"{problem}: {advice}", "manifest-mismatch")


def _unloadable(file: ScannedFile, manifest: Manifest) -> Iterator[Problem]:
    for change in (it for it in manifest.changes if it.fatbin < len(file.fatbins)):
        image = file.fatbins[change.fatbin].added_image(change.target)
        if image and image.kind is ImageKind.CODE_OBJECT and str(loadable_target(image)) != change.target:
            yield Problem("not-loadable", f"{file.name}: the {change.target} image would not load")


def with_additions(
    file: ScannedFile,
    made: Sequence[Made],
    history: History,
    viewed: Viewed,
    created: Mapping[str, str],
    spool: Spool,
    jobs: int | None,
) -> Rewritten:
    edits: dict[int, Edit] = {}
    for each in made:
        earlier = edits.get(each.task.index, Edit()).added
        edits[each.task.index] = Edit(added=(*earlier, each.entry))
    past, original = history
    recorded = {(change.fatbin, change.target) for change in past.changes}
    for change in (it.change for it in made if (it.change.fatbin, it.change.target) in recorded):
        raise _mismatch(f"{file.name}: the {change.target} image that was added no longer serves that GPU")
    changes, created = (*past.changes, *(each.change for each in made)), {**past.created, **created}
    manifest = replace(past, tool=TOOL, changes=changes, undo=None, host_view=viewed.record, created=created)
    edits = with_results(file, edits, spool, jobs)
    content = compose_with_manifest(file, edits, manifest, original, spool, viewed)
    return Rewritten(content, lambda written: _faults(written, manifest, original), manifest)


def with_changes(file: ScannedFile, changes: tuple[Change, ...], spool: Spool) -> Patchwork:
    """With the same images, and another record of them."""
    past, original = _read_history(file)
    history = replace(past, changes=changes), original
    return with_additions(file, (), history, with_view(file, {}), {}, spool, jobs=1).content


def _faults(written: Source, expected: Manifest, original: Patchwork | None) -> list[Problem]:
    file = scan(written)
    manifest = file.manifest
    if (
        manifest is None
        or manifest.changes != expected.changes
        or len(file.fatbins) != len(expected.original_crc32)
    ):
        return [Problem("manifest-mismatch", f"{file.name} does not hold the manifest that was written")]
    faults = [*integrity.added_mismatches(file, manifest), *integrity.view_mismatches(file, manifest)]
    faults += _unloadable(file, manifest)
    if manifest.undo is None or original is None:
        return [*faults, *integrity.original_mismatches(file, manifest)]
    # Cheaper than a digest, and it covers the original images too.
    restored = apply_undo(manifest, whole(written), changeable_spans(written))
    if restored is None or not restored.has_same_bytes(original):
        faults.append(Problem("undo", f"{file.name} does not lead back to the input"))
    return faults
