"""Take out of the archives what `add-target` put in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem
from fatpack.drafting.draft import Draft, Item
from fatpack.drafting.kpack.outputs import is_all_made
from fatpack.drafting.kpack.shelves import Shelves
from fatpack.formats.source import sha256
from fatpack.scan.kpack.model import Split
from fatpack.scan.model import ScannedFile


@dataclass(frozen=True)
class Restored:
    item: Item
    name: str
    targets: tuple[str, ...]
    is_exact: bool
    is_deleted: bool


def restore_archives(draft: Draft) -> Iterator[Restored]:
    files = [(it.files[0], it.split) for item in draft.items for it in item.package.inputs if it.split]
    whole = {item.package.path for item in draft.items if is_all_made(item.package)}
    for path in sorted(whole):
        draft.problems.append(
            Problem("would-be-empty", f"{path}: fatpack made all of it, so delete it instead")
        )
    shelves = Shelves(draft, (split for _, split in files))
    for file, split in files:
        for pack in (it for it in split.packs if it.package.path not in whole):
            if names := [it for it in pack.changes if it[0].rpartition("#")[0] == split.kernel_name]:
                _check_originals_remain(file, split)
            for name in names:
                shelves.of(pack).remove(name)
    for shelf in (it for it in shelves.changed() if it.past):
        pack, past, new = shelf.home.pack, shelf.past, None
        assert past
        if shelf.slots or pack.input.path is None:
            # Without additions, a manifest tells of the file before it was first pruned or compressed.
            is_reduced = past.reductions and not shelf.has_additions
            new = shelf.rewritten(past.reductions[0].input if is_reduced else past.input)
        is_exact = new is None or sha256(new.content.chunks()) == past.input.sha256
        if not is_exact and not shelf.has_additions:
            problem = (
                "cannot be restored to the byte, because it was changed since; the added images are removed"
            )
            draft.problems.append(Problem("inexact", f"{pack.input.name} {problem}"))
        if not draft.dry_run:
            shelves.store(shelf, new)
        targets = tuple(sorted({target for _, target in shelf.removed}))
        yield Restored(shelves.item_of(shelf), pack.input.name, targets, is_exact, new is None)


def _check_originals_remain(file: ScannedFile, split: Split) -> None:
    for index, fatbin in enumerate(file.fatbins[: len(split.keys)]):
        if not file.originals(index):
            problem = "its own archives are gone, so it would be left with no code; install them again"
            raise RefusedError(f"{fatbin.name}: {problem}", "would-be-empty")
