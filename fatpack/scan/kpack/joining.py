"""Join each marked library with its code objects in the archives that the loader would open."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from fatpack.core.errors import InputError, UsageError
from fatpack.core.model import Problem
from fatpack.core.wording import counted
from fatpack.formats.budget import Budget, Quantity
from fatpack.formats.fatbin.model import Entry, Fatbin, Format, Image, ImageKind, Label, kind_of_image
from fatpack.formats.kpack.archive import Name
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Extent, Piece, Source
from fatpack.scan.inputs import Input
from fatpack.scan.kpack import CODE
from fatpack.scan.kpack.model import Pack, Split, key_of, library_names, release_of
from fatpack.scan.kpack.places import Pattern, Place, is_asked_for, search_order, target_named
from fatpack.scan.model import FileKind, ScannedFile
from fatpack.scan.packages import Package


class _Gathered(Source):
    """Parts of several archives. Damage is reported where it lies in them."""

    def __init__(self, name: str, parts: Iterable[Extent]) -> None:
        self.pieces: list[Piece] = []
        for each in parts:
            self.pieces.append(Piece(self.pieces[-1].end if self.pieces else 0, each))
        content = Patchwork(tuple(self.pieces), self.pieces[-1].end if self.pieces else 0)
        super().__init__(name, content.size, lambda at, size: content.read(at, at + size))

    def error(self, offset: int, problem: str, code: str | None = None) -> InputError:
        for piece in self.pieces:
            if isinstance(stored := piece.content, Extent) and piece.offset <= offset < piece.end:
                return stored.source.error(stored.offset + offset - piece.offset, problem, code)
        return super().error(offset, problem, code)


class _Linker:
    def __init__(self, packages: Sequence[Package]) -> None:
        self.packs = [
            Pack(package, it)
            for package in packages
            for it in package.inputs
            if it.files[:1] and it.files[0].kpack
        ]
        self._matching = cache(lambda pattern: [it for it in self.packs if pattern.leads_to(it.place)])
        self._patterns: dict[Pack, Pattern] = {}  # By which a library finds it.
        self._claimed: set[tuple[Pack, str]] = set()
        # Any number of libraries may claim the same entries.
        self._budget = Budget(lambda: sum(package.size for package in packages))

    def library(self, package: Package, input: Input) -> Input:
        own, place = input.files[0], Place.of(package, input.path)
        assert own.marker
        patterns = tuple(dict.fromkeys(map(place.followed, own.marker.search_paths)))
        found = {pack: pattern for pattern in patterns for pack in self._matching(pattern)}
        # A package that has this library too is an alternative to its own.
        near = [
            it for it in found if not place.root or it.package is package or place not in it.libraries_beside
        ]
        packs = _one_for_each_place(input.name, package, near)
        self._patterns = found | self._patterns
        self._claimed.update((pack, own.marker.kernel_name) for pack in packs)
        file = self._joined(own, own.marker.kernel_name, own.marker.numbers, patterns, packs)
        return replace(input, files=(file,))

    def orphans(self, package: Package) -> Iterator[Input]:
        """The kernels whose library is not among the paths. Ask once all libraries are joined."""
        for pack in (it for it in self.packs if it.package is package):
            pattern = self._patterns.get(pack) or pack.place.presumed_pattern(pack.archive.targets)
            for kernel_name in (it for it in pack.by_library if (pack, it) not in self._claimed):
                others = (it for it in self._matching(pattern) if (it, kernel_name) not in self._claimed)
                packs = _one_for_each_place(pack.input.name, package, [pack, *others])
                self._claimed.update((it, kernel_name) for it in packs)
                numbers = sorted({number for it in packs for number in it.by_library.get(kernel_name, ())})
                own = ScannedFile(
                    Source.of_bytes(_orphan_name(pack, pattern, kernel_name), b""), FileKind.KPACK, ()
                )
                file = self._joined(own, kernel_name, numbers, (pattern,), packs)
                stored = _Gathered(own.name, (it.stored for it in file.fatbins))
                path = pack.input.path and f"{posixpath.dirname(pack.input.path)}/{kernel_name}".lstrip("/")
                yield Input(stored, (replace(file, source=stored),), path=path)

    def _joined(
        self,
        own: ScannedFile,
        kernel_name: str,
        numbers: Iterable[int],
        patterns: tuple[Pattern, ...],
        packs: tuple[Pack, ...],
    ) -> ScannedFile:
        entries: dict[int, list[tuple[Pack, Name]]] = {number: [] for number in numbers}
        for pack in packs:
            for number, names in pack.by_library.get(kernel_name, {}).items():
                self._budget.spend(Quantity.ENTRIES, len(names), own.source, 0)
                self._budget.spend(
                    Quantity.EXPANDED, sum(pack.archive.slots[it].size for it in names), own.source, 0
                )
                entries.get(number, []).extend((pack, it) for it in names if it not in pack.copies)
        made = {
            number: _fatbin(f"{own.name}: fat binary {number}", it, patterns)
            for number, it in entries.items()
            if it
        }
        keys = tuple(key_of(kernel_name, number) for number in made)
        split = Split(own, kernel_name, patterns, packs, keys, tuple(origins for _, origins in made.values()))
        return replace(own, fatbins=(*(fatbin for fatbin, _ in made.values()), *own.fatbins), split=split)


def link(packages: Sequence[Package]) -> list[Package]:
    linker = _Linker(packages)
    joined = {
        input: linker.library(package, input)
        for package in packages
        for input in package.inputs
        if input.is_kpack_part and input.files[0].marker
    }
    left_out = {
        _unversioned(name)
        for package in packages
        for name in (package.members.sizes if package.members else ())
        if name in package.excluded
    }
    results = []
    for package in packages:
        inputs = [joined.get(it, it) for it in package.inputs if it in joined or not it.is_kpack_part]
        inputs += (
            it
            for it in linker.orphans(package)
            if it.split and _unversioned(it.split.kernel_name) not in left_out
        )
        inputs = [it for it in inputs if not it.split or not _is_excluded(package, it.split)]
        libraries = (it for it in inputs if it.split and it.split.has_library)
        notes = [note for it in libraries if it.split for note in _notes(package, it, it.split)]
        parts = tuple(it for it in package.inputs if it.is_kpack_part)
        linked = replace(package, inputs=tuple(inputs), notes=(*package.notes, *notes), kpack_parts=parts)
        results.append(linked if parts else package)
    return results


def _is_excluded(package: Package, split: Split) -> bool:
    return any(name in package.excluded for name in library_names(split.kernel_name))


def _unversioned(path: str) -> str:
    return library_names(path)[-1]


def _one_for_each_place(name: str, package: Package, packs: Sequence[Pack]) -> tuple[Pack, ...]:
    """A package's own archive stands before another's. A folder may be named, and a file in it too."""
    chosen: dict[Place, Pack] = {}
    release = release_of(package)
    own = [it for it in packs if release_of(it.package) == release]
    # A host wheel that was given a local version still goes with its publisher's other device wheels.
    public, taken = re.sub(r"\+[^-]*", "", release), {it.place for it in own}
    packs = own + [it for it in packs if release_of(it.package) == public and it.place not in taken] or packs
    for pack in sorted(dict.fromkeys(packs), key=lambda it: it.package is not package):
        first = chosen.setdefault(pack.place, pack)
        if first is not pack and first.package is not package and pack.place.root:
            both = f"{first.package.name} and {pack.package.name} both have {pack.place.path}"
            raise UsageError(f"{both}, so it is unclear which {name} uses; name one installation at a time")
    return tuple(chosen.values())


def _orphan_name(pack: Pack, pattern: Pattern, kernel_name: str) -> str:
    name = pack.input.name
    if pack.input.path:  # It stands for the archives of all GPUs.
        name = (posixpath.basename(str(pattern.filled("*").path))).join(name.rsplit(pack.file_name, 1))
    return f"{name}({kernel_name})"


def _fatbin(
    name: str, entries: Sequence[tuple[Pack, Name]], patterns: Sequence[Pattern]
) -> tuple[Fatbin, dict[Entry, tuple[Pack, Name]]]:
    entries = sorted(entries, key=lambda it: (search_order(target_named(it[1][1])), it[1] in it[0].changes))
    source = _Gathered(name, (pack.archive.slots[it].stored for pack, it in entries))
    images, origins = [], {}
    for piece, (pack, (key, label)) in zip(source.pieces, entries, strict=True):
        slot, target = pack.archive.slots[key, label], target_named(label)
        entry, head = Entry(f"{pack.file_name}({key})", piece.offset, slot.stored.size), slot.head()
        kind = kind_of_image(head)
        # The runtime takes what it gets for machine code.
        is_listed = label in pack.archive.targets and kind not in (ImageKind.BITCODE, ImageKind.SPIRV)
        is_listed &= any(it.reaches(pack.place, target) for it in patterns if target and is_asked_for(target))
        images.append(Image(entry, Label(label, target), kind, slot.payload(piece.offset), head, is_listed))
        origins[entry] = pack, (key, label)
    return Fatbin(Format.KPACK, whole(source), tuple(origins), tuple(images)), origins


def _notes(package: Package, input: Input, split: Split) -> Iterator[Problem]:
    assert split.own.marker
    total = len(split.own.marker.numbers)
    if not split.keys:
        yield Problem(CODE, f"{input.name}: its kernels are in kpack archives, {_advice(package, split)}")
    elif missing := total - len(split.keys):
        what = f"{missing} of its {counted(total, 'fat binary', 'fat binaries')}"
        yield Problem(CODE, f"{input.name}: no kpack archive has {what}, so those load on no GPU")


def _advice(package: Package, split: Split) -> str:
    pattern = split.patterns[0]
    sought = pattern.filled("*").path
    if split.packs:
        return f"and {sought} have none of them"
    if package.archive:
        return f"and {sought} is missing; name the package that has it too, or --exclude the library"
    folder = Path(posixpath.dirname(pattern.before))
    if folder.is_relative_to(Place.of(package, None).path):
        return f"and {sought} is missing; install a GPU's device package"
    return f"which were not named; name their folder too: {folder}"
