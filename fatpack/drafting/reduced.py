"""Compose a file whose fat binaries are pruned or compressed, and say how to check what is written."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from msgspec import UNSET

from fatpack import integrity
from fatpack.core.model import Problem
from fatpack.core.pool import map_in_order
from fatpack.drafting.added import TOOL, sound_manifest
from fatpack.formats.fatbin.model import Entry, Fatbin
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool
from fatpack.formats.streams import crc32
from fatpack.manifests.codec import encode_manifest
from fatpack.manifests.schema import SCHEMA_VERSION, Manifest, Reduction
from fatpack.rewrite.compose import compose
from fatpack.rewrite.entries import Edit, with_results
from fatpack.rewrite.results import Rewritten
from fatpack.rewrite.views import with_view
from fatpack.scan.files import scan
from fatpack.scan.model import ScannedFile


def reduced(
    file: ScannedFile,
    edits: Mapping[int, Edit],
    reduction: Reduction,
    spool: Spool,
    jobs: int | None,
    unshown: Collection[str] = (),
) -> Rewritten:
    """Its view drops the GPUs whose added images all go, and those of `unshown`."""
    old = sound_manifest(file)
    edits = with_results(file, edits, spool, jobs)
    gone = [edits.get(index, Edit()).removed for index in range(len(file.fatbins))]
    expected = list(map_in_order(lambda it: _fingerprints(*it), zip(file.fatbins, gone, strict=True), jobs))
    changes = tuple(
        change
        for change in (old.changes if old else ())
        if (image := file.fatbins[change.fatbin].added_image(change.target))
        and image.entry not in gone[change.fatbin]
    )
    donors = old.host_view.donors if old and old.host_view else {}
    had, has = (
        {it.target.partition(":")[0] for it in each} for each in (old.changes if old else (), changes)
    )
    dropped = {*unshown, *(had - has)}
    viewed = with_view(file, {gpu: donor for gpu, donor in donors.items() if gpu not in dropped})
    # The checksums are of stored bytes, so they are taken from a draft of the result.
    draft = scan(compose(file, edits, None, spool).as_source(file.name))
    manifest = Manifest(
        schema=SCHEMA_VERSION,
        tool=TOOL,
        input=old.input if old else reduction.input,
        changes=changes,
        original_crc32=integrity.original_checksums(draft, changes),
        undo=None,
        reductions=(*(old.reductions if old else ()), reduction),
        host_view=viewed.record,
        created=old.created if old else {},
        port=old.port if old else UNSET,
    )

    def check(written: Source) -> list[Problem]:
        new = scan(written)
        if new.manifest != manifest:
            return [Problem("manifest-mismatch", f"{new.name} does not hold the manifest that was written")]
        if list(map_in_order(_fingerprints, new.fatbins, jobs)) != expected:
            problem = f"{new.name} does not hold exactly the images that were kept"
            return [Problem("original-changed", problem)]
        return list(integrity.view_mismatches(new, manifest))

    return Rewritten(compose(file, edits, encode_manifest(manifest), spool, viewed), check, manifest)


def _fingerprints(fatbin: Fatbin, removed: Collection[Entry] = ()) -> list[tuple[str, str, int, int]]:
    contents = fatbin.open()
    return [
        (it.entry.id, it.label.name, it.payload.size, crc32(contents.content(it).chunks()))
        for it in fatbin.images
        if it.entry not in removed
    ]
