"""Prune and compress archives."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from fatpack.core.model import Problem
from fatpack.core.pool import map_in_order
from fatpack.drafting.draft import Draft, Item
from fatpack.drafting.kpack.shelves import Shelves, first_input
from fatpack.drafting.reduced import reduced
from fatpack.formats.fatbin.model import Entry, kind_of_image
from fatpack.formats.fatbin.payload import PayloadCodec
from fatpack.formats.kpack.archive import Name, lay_out
from fatpack.formats.streams import zstd
from fatpack.manifests.schema import Reduction, Removal
from fatpack.rewrite.archives import digest_of
from fatpack.scan.inputs import Input
from fatpack.scan.kpack.model import Pack, keys_of
from fatpack.version import VERSION


def remove_images(
    draft: Draft,
    item: Item,
    gone: Mapping[Input, Sequence[Collection[Entry]]],
    unshown: Mapping[Input, Collection[str]],
) -> None:
    """`gone` has the entries of each fat binary. An archive that is left empty is deleted.

    A host view drops the GPUs whose added images all go, and those of `unshown`.
    """
    splits = {
        input: input.split
        for input, entries in gone.items()
        if input.split and (any(entries) or unshown[input])
    }
    shelves = Shelves(draft, splits.values())
    for input, split in splits.items():
        for origins, entries in zip(split.origins, gone[input], strict=False):
            for pack, name in map(origins.__getitem__, entries):
                shelves.of(pack).remove(name)
        _drop_from_view(draft, item, input, gone[input], unshown[input])
    for shelf in shelves.changed():
        pack = shelf.home.pack
        if shelf.slots:
            reduction = _pruning(pack.input, _removals(pack, shelf.removed))
            shelves.store(shelf, shelf.rewritten(first_input(shelf, is_adding=False), reduction))
        elif pack.input.path:
            shelves.store(shelf, None)
        else:
            draft.problems.append(
                Problem("would-be-empty", f"{pack.input.name} would be empty; delete it instead")
            )
    if splits:
        draft.advance(item)  # The next package may have other code in the same archives.


def compress_archive(draft: Draft, item: Item, input: Input, level: int, least_gain: int) -> tuple[int, int]:
    """The number of its fat binaries and its new size, or zeros if it stays as it is."""
    shelves = Shelves(draft)
    shelf = shelves.of(Pack(item.package, input))
    first, codec = first_input(shelf, is_adding=False), PayloadCodec.ZSTD
    slots = map_in_order(lambda it: it.stored_as(codec, draft.spool, level), shelf.slots.values(), draft.jobs)
    for (name, old), new in zip(list(shelf.slots.items()), slots, strict=True):
        shelf.slots[name] = old if old.codec and old.stored.size <= new.stored.size else new
    old_size, shelf.base = lay_out(shelf.base).size, replace(shelf.base, codec=codec)
    if old_size - lay_out(replace(shelf.base, slots=shelf.slots)).size < least_gain:
        return 0, 0
    tools = {"fatpack": VERSION, "zstd": zstd().zstd_version}
    result = shelf.rewritten(
        first, Reduction("compress", digest_of(input.source), (), (str(codec),), None, None, (), tools)
    )
    if not draft.dry_run:
        shelves.store(shelf, result)
    return len(keys_of(shelf.base)), result.content.size


def _drop_from_view(
    draft: Draft, item: Item, input: Input, gone: Sequence[Collection[Entry]], unshown: Collection[str]
) -> None:
    file = input.files[0]
    assert file.split
    own = file.split.own
    kept: dict[str, bool] = {}
    for fatbin, added, removed in zip(file.fatbins, file.added, gone, strict=True):
        for image in (it for it in fatbin.images if it.entry in added):
            gpu = image.label.name.partition(":")[0]
            kept[gpu] = kept.get(gpu, False) or image.entry not in removed
    shown = own.manifest.host_view.donors if own.manifest and own.manifest.host_view else {}
    if lost := [gpu for gpu in shown if kept.get(gpu) is False or gpu in unshown]:
        item.change(input, {0: reduced(own, {}, _pruning(input, ()), draft.spool, draft.jobs, lost)})


def _pruning(input: Input, removals: tuple[Removal, ...]) -> Reduction:
    return Reduction("prune", digest_of(input.source), removals, (), None, None, (), {"fatpack": VERSION})


def _removals(pack: Pack, names: Iterable[Name]) -> tuple[Removal, ...]:
    sizes: dict[tuple[str, str], list[int]] = {}
    for name in sorted(set(names) - pack.copies.keys()):
        slot = pack.archive.slots[name]
        sizes.setdefault((name[1], kind_of_image(slot.head()).value), []).append(slot.size)
    return tuple(Removal(target, kind, len(each), sum(each)) for (target, kind), each in sizes.items())
