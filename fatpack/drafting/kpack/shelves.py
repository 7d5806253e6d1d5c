"""The archives that one step changes. All libraries' changes are gathered before any archive is laid out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import msgspec

from fatpack.core.errors import InputError, RefusedError
from fatpack.core.model import Problem
from fatpack.drafting.added import TOOL
from fatpack.drafting.draft import Draft, Item
from fatpack.formats.kpack.archive import MAX_DATA_SIZE, Archive, Name, Slot, lay_out, read_archive
from fatpack.formats.source import Source, sha256
from fatpack.manifests.codec import encode_manifest
from fatpack.manifests.schema import SCHEMA_VERSION, Change, Input, Manifest, Reduction
from fatpack.planning.kpack import Home
from fatpack.rewrite.archives import digest_of
from fatpack.rewrite.results import Rewritten, as_it_is
from fatpack.scan.inputs import scan_input
from fatpack.scan.kpack import CODE
from fatpack.scan.kpack.model import Pack, Split, checksums, copy_label, keys_of, release_of
from fatpack.scan.kpack.places import Pattern, Place, search_order, stands_in, target_named
from fatpack.scan.packages import Package

NO_INPUT = Input(0, sha256([]))  # Of an archive that fatpack made.


@dataclass(eq=False)
class Shelf:
    """One archive while it is being changed."""

    home: Home
    base: Archive
    slots: dict[Name, Slot]
    changes: dict[Name, Change] = field(default_factory=dict)
    copies: dict[Name, str] = field(default_factory=dict)
    listed: list[str] = field(default_factory=list)  # The targets that fatpack put into its list.
    removed: set[Name] = field(default_factory=set)
    is_changed: bool = False

    @classmethod
    def at(cls, home: Home, processor: str = "") -> Shelf:
        pack = home.pack
        if home.member:
            return cls(home, pack.archive.emptied_for(processor), {})
        listed = [it for it in pack.archive.targets if pack.manifest and it in pack.manifest.created]
        return cls(
            home, pack.archive, dict(pack.archive.slots), dict(pack.changes), dict(pack.copies), listed
        )

    @property
    def past(self) -> Manifest | None:
        return None if self.home.member else self.home.pack.manifest

    @property
    def own_names(self) -> list[Name]:
        return [name for name in self.slots if name not in self.copies]

    @property
    def has_additions(self) -> bool:
        return bool(self.changes or self.copies)

    def put(self, name: Name, slot: Slot, origin: Change | str) -> None:
        """`origin` is the record of an addition, or the target that a copy repeats."""
        self.copies.pop(name, None)
        self.slots[name], self.is_changed = slot, True
        if isinstance(origin, str):
            self.copies[name] = origin
        else:
            self.changes[name] = origin
        if name[1] not in (*self.base.targets, *self.listed):
            self.listed.append(name[1])

    def remove(self, name: Name) -> None:
        for each in (self.slots, self.changes, self.copies):
            each.pop(name, None)
        self.removed.add(name)
        self.is_changed = True

    def rewritten(self, first: Input, reduction: Reduction | None = None) -> Rewritten:
        """`first` is the file that it leads back to."""
        left = {target for _, target in self.slots}
        emptied = {target for _, target in self.removed if reduction or target in self.listed} - left
        targets = tuple(it for it in dict.fromkeys([*self.base.targets, *self.listed]) if it not in emptied)
        archive = replace(self.base, targets=targets, slots=self.slots)
        reductions = (*(self.past.reductions if self.past else ()), *filter(None, [reduction]))
        manifest = self._manifest(archive, first, reductions) if self.has_additions or reductions else None
        content = lay_out(archive, encode_manifest(manifest) if manifest else None)
        if archive.codec and content.size > MAX_DATA_SIZE:
            problem = (
                f"{self.home.place.path} would have over {MAX_DATA_SIZE >> 30} GiB, which the loader refuses"
            )
            raise RefusedError(problem, CODE)

        def check(written: Source) -> list[Problem]:
            slots = read_archive(written).slots
            is_right = slots.keys() == self.slots.keys() and all(
                sha256(slots[name].content().chunks()) == it.sha256 for name, it in self.changes.items()
            )
            fault = Problem("digest-mismatch", f"{written.name} does not hold the images that were written")
            return as_it_is(content).check(written) if is_right else [fault]

        return Rewritten(content, check, manifest)

    def _manifest(self, archive: Archive, first: Input, reductions: tuple[Reduction, ...]) -> Manifest:
        indices = {key: index for index, key in enumerate(keys_of(archive))}
        created = {copy_label(name): origin for name, origin in self.copies.items()}
        return Manifest(
            schema=SCHEMA_VERSION,
            tool=TOOL,
            input=first,
            changes=tuple(
                msgspec.structs.replace(it, fatbin=indices[key]) for (key, _), it in self.changes.items()
            ),
            original_crc32=checksums(archive, {*self.changes, *self.copies}),
            undo=None,
            reductions=reductions,
            created=created | {it: "" for it in self.listed if it in archive.targets},
        )


class Shelves:
    def __init__(self, draft: Draft, splits: Iterable[Split] = ()) -> None:
        self.draft, self._shelves = draft, dict[tuple[Place, Package | str], Shelf]()
        self._families: dict[tuple[tuple[Pattern, ...], tuple[Pack, ...]], None] = {
            (it.patterns, it.packs): None for it in splits
        }

    def of(self, pack: Pack) -> Shelf:
        return self.at(Home(pack, pack.place))

    def at(self, home: Home, processor: str = "") -> Shelf:
        # Packages that are alternatives may each need a new archive of that name.
        is_shared = home.member and not (home.place.root and home.pack.libraries_beside)
        key = home.place, release_of(home.pack.package) if is_shared else home.pack.package
        if key not in self._shelves:
            self._shelves[key] = Shelf.at(home, processor)
        return self._shelves[key]

    def changed(self) -> list[Shelf]:
        """Ask once, when all is put and removed."""
        for patterns, packs in self._families:
            new = (it for it in self._shelves.values() if it.home.member and it.home.pack in packs)
            family = list(dict.fromkeys([*new, *map(self.of, packs)]))
            for shelf in family:
                self._uncover(shelf, family, patterns)
        return [it for it in self._shelves.values() if it.is_changed]

    def item_of(self, shelf: Shelf) -> Item:
        return next(it for it in self.draft.items if it.package.path == shelf.home.pack.package.path)

    def store(self, shelf: Shelf, new: Rewritten | None) -> None:
        """None deletes it."""
        item, input, member = self.item_of(shelf), shelf.home.pack.input, shelf.home.member
        if new is None:
            assert input.path
            item.remove(input.path)
            item.manifests[input.path] = None
        elif member is None:
            item.change(input, {0: new})
        else:
            assert input.path and item.package.members
            item.create(member, new.content, item.models.get(input.path, input.path))
            item.files[member], item.manifests[member] = new, new.manifest
            item.new_inputs.append(
                scan_input(new.content.as_source(item.package.members.title(member)), member)
            )

    def _uncover(self, shelf: Shelf, family: list[Shelf], patterns: tuple[Pattern, ...]) -> None:
        """The loader of ROCm 7.14 tries only the first archive that lists the GPU.

        So a target that fatpack lists repeats what it would hide, and one of the publisher's repeats what
        fatpack adds behind it.
        """
        own, gone = shelf.own_names, {name for it in family for name in it.removed}
        labels = dict.fromkeys(label for _, label in own)
        for name in [
            it for it, origin in shelf.copies.items() if it[1] not in labels or (it[0], origin) in gone
        ]:
            shelf.remove(name)
        for label, target in ((it, target) for it in labels if (target := target_named(it))):
            is_ours = all(name in shelf.changes for name in own if name[1] == label)
            behind = [
                (hidden, other, name)
                for other in family
                for name in (other.own_names if is_ours else other.changes)
                if (hidden := target_named(name[1])) and hidden != target and stands_in(hidden, target)
                if any(it.reaches(other.home.place, hidden) for it in patterns)
            ]
            for _, other, (key, origin) in sorted(behind, key=lambda it: search_order(it[0])):
                if (key, label) not in shelf.slots:
                    slot = other.slots[key, origin].stored_as(shelf.base.codec, self.draft.spool)
                    shelf.put((key, label), Slot(slot.stored, slot.size, slot.codec), origin)


def first_input(shelf: Shelf, *, is_adding: bool) -> Input:
    """An archive that was only pruned or compressed is what `restore` must give back, so it starts anew."""
    if shelf.home.member:
        return NO_INPUT
    pack, past = shelf.home.pack, shelf.past
    for problem in _mismatches(pack):
        advice = "it no longer matches its manifest; run `fatpack restore` on it first"
        raise InputError(f"{pack.input.name}: {problem}: {advice}", "manifest-mismatch")
    return (
        past.input
        if past and (pack.changes or pack.copies or not is_adding)
        else digest_of(pack.input.source)
    )


def _mismatches(pack: Pack) -> Iterator[str]:
    if not pack.is_intact:
        yield "its original images have changed"
    for name, change in pack.changes.items():
        slot = pack.archive.slots.get(name)
        if slot is None or sha256(slot.content().chunks()) != change.sha256:
            yield f"its {change.target} image of {name[0]} is not the one that was added"
