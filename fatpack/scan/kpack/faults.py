"""What can be wrong between a library and its archives, which are installed and replaced apart."""

from __future__ import annotations

from collections.abc import Iterator

from fatpack.core.model import Problem
from fatpack.core.target import Target
from fatpack.formats.source import sha256
from fatpack.scan.coverage import best_images
from fatpack.scan.kpack.model import Pack, Split
from fatpack.scan.kpack.places import search_order, stands_in, target_named
from fatpack.scan.model import ScannedFile

STALE = "stale-archive"


def changed_archives(file: ScannedFile, split: Split) -> Iterator[Problem]:
    for pack in (it for it in split.packs if not it.is_intact):
        yield Problem("original-changed", f"{pack.input.name}: its original images have changed")
    yield from (Problem(STALE, f"{file.name}: {fault}") for fault in stale_additions(file, split))


def stale_additions(file: ScannedFile, split: Split, only: str | None = None) -> list[str]:
    """What an upgrade has left behind, for any GPU or for `only` that one."""
    found = {}
    for change in file.manifest.changes if file.manifest else ():
        if (gpu := change.target.partition(":")[0]) in found or only not in (None, gpu):
            continue
        donors = (it for it in file.originals(change.fatbin) if it.label.name == change.source)
        digests = [sha256(split.slot(change.fatbin, it.entry).content().chunks()) for it in donors]
        if digests and change.source_sha256 not in digests:
            found[gpu] = f"its {gpu} code was made from {change.source} code that has been replaced since"
    for gpu, donor in _outdated_copies(split):
        if only in (None, gpu):
            found[gpu] = f"its {gpu} archive repeats {donor} code that has been replaced since"
    for gpu, donor in _outdated_views(file):
        if only in (None, gpu):
            found[gpu] = f"it has the publisher's {gpu} code now, and its host view still shows it {donor}"
    return list(found.values())


def _outdated_views(file: ScannedFile) -> Iterator[tuple[str, str]]:
    if file.manifest and file.manifest.host_view:
        originals = (it for index in range(len(file.fatbins)) for it in file.originals(index))
        published = {it.label.name.partition(":")[0] for it in originals}
        published -= {it.target.partition(":")[0] for it in file.manifest.changes}
        yield from (it for it in file.manifest.host_view.donors.items() if it[0] in published)


def _outdated_copies(split: Split) -> Iterator[tuple[str, str]]:
    keys = set(split.keys)
    for pack in split.packs:
        for (key, target), donor in pack.copies.items():
            slots = (it.archive.slots.get((key, donor)) for it in split.packs if key in keys)
            original, copy = next(filter(None, slots), None), pack.archive.slots[key, target]
            if original and original.content().read() != copy.content().read():
                yield target.partition(":")[0], donor


def hiding_archive(file: ScannedFile, split: Split, gpu: Target) -> Pack | None:
    """The loader of ROCm 7.14 stops at the first archive that lists the GPU, whatever that lacks."""
    listed = [
        (target, pack)
        for pack in split.packs
        for target in filter(None, map(target_named, pack.archive.targets))
        if stands_in(Target(target.processor), Target(gpu.processor)) and target.agrees_with(gpu)
        if (gpu.xnack or not target.xnack) and any(it.reaches(pack.place, target) for it in split.patterns)
    ]
    if not listed:
        return None
    target, pack = min(listed, key=lambda it: search_order(it[0]))
    wanted = (
        key for key, fatbin in zip(split.keys, file.fatbins, strict=False) if best_images(fatbin.images, gpu)
    )
    return pack if any((key, str(target)) not in pack.archive.slots for key in wanted) else None
