"""The packages of one run, with the changes that its steps have made. Nothing is written until `finish`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from fatpack.api import arguments
from fatpack.api.arguments import PathLike, Paths, Words
from fatpack.api.report import Changes, File, Written, distinct, status_of
from fatpack.core.errors import UsageError
from fatpack.core.model import Problem
from fatpack.core.target import Vendor
from fatpack.formats.archives.package import Archive, MemberEdits, Repacking, Versioned
from fatpack.formats.archives.tree import JOURNAL, Tree, outside
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.spool import Spool
from fatpack.manifests.schema import Manifest
from fatpack.progress import Progress
from fatpack.rewrite import archives, journal, trees
from fatpack.rewrite.reopening import check_within_budget
from fatpack.rewrite.results import Rewritten, as_it_is, signature_dropped, with_files
from fatpack.rewrite.transaction import Transaction, is_same_file
from fatpack.rewrite.tree_copies import check_vacant
from fatpack.scan import kpack
from fatpack.scan.exclusions import Exclusions, Patterns
from fatpack.scan.inputs import Input, scan_input
from fatpack.scan.packages import Package, open_package


@dataclass
class Item:
    """One path that the user named."""

    package: Package
    destination: Path
    repacking: Repacking
    files: dict[str | None, Rewritten] = field(default_factory=dict)  # By their paths in the package.
    manifests: dict[str, Manifest | None] = field(default_factory=dict)  # Of the changed files in it.
    models: dict[str, str] = field(default_factory=dict)
    new_inputs: list[Input] = field(default_factory=list)  # Files with code that the package lacked.
    removed: set[str] = field(default_factory=set)
    unsigned: list[str] = field(default_factory=list)  # The files that lose their signatures.
    packed: Rewritten | None = None  # The whole, unless it is a directory.

    def change(self, input: Input, files: Mapping[int, Rewritten]) -> None:
        """`files` are by their index in the input."""
        if files:
            self.files[input.path] = with_files(input, files)
        for index, new in files.items():
            if (pe := input.files[index].pe) and pe.is_signed:
                self.unsigned.append(input.name)
            self.manifests[f"{input.path}{input.files[index].name.removeprefix(input.name)}"] = new.manifest

    def copy(self, member: str, model: str) -> None:
        assert self.package.members
        self.create(member, Patchwork.of(whole(self.package.members.open(model))), model)

    def create(self, member: str, content: Patchwork, model: str) -> None:
        """With the mode and the owner of `model`."""
        self.files[member] = as_it_is(content)
        self.models[member] = model

    def remove(self, member: str) -> None:
        self.files.pop(member, None)
        if self.models.pop(member, None) is None:
            self.removed.add(member)

    def output_of(self, name: str) -> str:
        """What something in the package is called once it is written."""
        return str(self.destination) + name.removeprefix(self.package.name)

    def give_version(self, version: str) -> None:
        members = self.package.members
        if isinstance(members, Versioned) and version != members.version:
            self.repacking = replace(self.repacking, version=version)
            self.destination = self.destination.with_name(members.file_name(self.destination.name, version))
            if self.repacking.is_undoing:
                label = members.version.removeprefix(version)
                pins = {it: it[1].removesuffix(label) for it in members.pins}
                self.repacking = replace(self.repacking, pins=pins)

    @property
    def is_in_place(self) -> bool:
        return is_same_file(self.package.path, self.destination)

    @property
    def edits(self) -> MemberEdits:
        contents = {name: new.content for name, new in self.files.items() if name}
        return MemberEdits(contents, self.models, frozenset(self.removed))

    @property
    def new_size(self) -> int:
        if self.package.source:
            return self.packed.content.size if self.packed else self.package.size
        sizes = self.package.members.sizes if self.package.members else {}
        gone = sum(sizes.get(name, 0) for name in (*self.edits.contents, *self.removed))
        return self.package.size - gone + sum(new.content.size for new in self.files.values())


@dataclass
class Draft:
    items: list[Item]
    spool: Spool
    jobs: int | None
    dry_run: bool
    progress: Progress
    problems: list[Problem]
    transaction: Transaction
    _inputs: ExitStack

    @property
    def vendors(self) -> set[Vendor]:
        return {vendor for item in self.items for vendor in item.package.vendors}

    def advance(self, item: Item) -> None:
        """Let the next step see what this one has made."""
        for each in (it for it in self.items if it is item or it.package.kpack_parts):
            self._rescan(each)
        self.link()

    def link(self) -> None:
        for item, package in zip(self.items, kpack.linked([it.package for it in self.items]), strict=True):
            item.package = package

    def _rescan(self, item: Item) -> None:
        item.package = kpack.unlinked(item.package)
        inputs = [it for it in (*item.package.inputs, *item.new_inputs) if it.path not in item.removed]
        item.new_inputs = []
        for position, input in enumerate(inputs):
            if new := item.files.get(input.path):
                source = new.content.as_source(input.name)
                self.transaction.check(new.check, source)
                item.files[input.path] = as_it_is(new.content)
                inputs[position] = scan_input(source, input.path)
        item.package = replace(item.package, inputs=tuple(inputs))

    def claim_destinations(self) -> None:
        """Again whenever a version may have changed their names."""
        arguments.check_destinations({item.package.path: item.destination for item in self.items})
        self.transaction.lock.take(() if self.dry_run else (item.destination for item in self.items))

    def pack(self) -> None:
        """After this, each item knows its new size."""
        for done, item in enumerate(() if self.dry_run else self.items):
            if not item.packed and (item.edits or item.repacking.version) and item.package.archive:
                self.progress("packing", done, len(self.items))
                item.packed = self._repacked(item, item.package.archive)
            item.packed = item.packed or item.files.get(None)

    def finish(self, files: Iterable[File], *, has_work: bool) -> Changes[File]:
        """Write everything, and report it."""
        self.claim_destinations()
        self.pack()
        outputs = []
        for item in self.items:
            new_size = None if self.dry_run else item.new_size
            if new_size is not None and item.files:
                contents = {name: new.content for name, new in item.files.items()}
                check_within_budget(item.package, contents, item.removed, new_size)
            outputs.append(Written(item.package.name, str(item.destination), item.package.size, new_size))
        for name in (name for item in self.items for name in item.unsigned):
            self.problems.append(signature_dropped(name, "Authenticode"))
        total = len(self.items) * any(item.files or item.removed for item in self.items)
        for done, item in enumerate(() if self.dry_run else self.items):
            self.progress("writing", done, total)
            self.problems += self._stage(item)
        self._inputs.close()  # Windows replaces no file that is open.
        self.problems += self.transaction.commit()
        self.progress("writing", len(self.items), total)
        return self.report(files, outputs, has_work=has_work)

    def report(self, files: Iterable[File], outputs: Iterable[Written], *, has_work: bool) -> Changes[File]:
        status = status_of(has_work=has_work, dry_run=self.dry_run)
        return Changes(status, distinct(self.problems), tuple(files), tuple(outputs))

    def _repacked(self, item: Item, archive: Archive) -> Rewritten:
        for name, new in item.files.items():  # What is then packed is compared with this by digest.
            self.transaction.check(new.check, new.content.as_source(archive.title(name or "")))
        how = replace(item.repacking, file_name=item.destination.name)
        packed, warnings = archives.repack(archive, item.edits, item.manifests, how)
        self.problems += warnings
        return packed

    def _stage(self, item: Item) -> list[Problem]:
        package = item.package
        if isinstance(package.members, Tree):
            checks = {name: new.check for name, new in item.files.items() if name}
            return trees.stage_tree(
                self.transaction, package.members, item.destination, item.edits, checks, package.excluded
            )
        assert package.source
        if not item.packed and item.is_in_place:
            return []
        new = item.packed or as_it_is(Patchwork.of(whole(package.source)))
        self.transaction.stage(package.path, item.destination, new)
        return []


@contextmanager
def open_draft(
    paths: Paths,
    output: PathLike | dict[Path, Path] | None,
    exclude: Words,
    jobs: int | None,
    dry_run: bool,
    progress: Progress,
    local_version: str | None = None,
) -> Iterator[Draft]:
    arguments.check_jobs(jobs)
    patterns = Patterns(exclude)
    label = None if local_version is None else arguments.version_label(local_version)
    named = arguments.input_paths(paths, patterns)
    destinations = output if isinstance(output, dict) else arguments.destinations(named, output)
    with ExitStack() as stack, ExitStack() as inputs:
        transaction, items = Transaction(stack), []
        problems = [] if dry_run else _take_over(transaction, destinations, patterns.among(()), label)
        for path, destination in destinations.items():
            if path.is_dir() and not is_same_file(path, destination):
                check_vacant(destination, path)
        first = next(
            (it / "-" if path.is_dir() and it.is_dir() else it for path, it in destinations.items()), None
        )
        spool = inputs.enter_context(closing(Spool(None if dry_run else first)))
        for path, destination in destinations.items():
            if not path.is_dir():
                transaction.watch(path, path.stat())
            package = inputs.enter_context(open_package(path, patterns, jobs, spool=spool, is_changed=True))
            if isinstance(tree := package.members, Tree) and not dry_run:
                inner = ((path / it).parent for it in outside(package.excluded, tree.journals))
                journal.check_settled(path, inner)
            items.append(_item(package, destination, label, jobs))
        _carry_pins(items if label else ())
        draft = Draft(items, spool, jobs, dry_run, progress, problems, transaction, inputs)
        draft.link()
        problems += (*(note for item in items for note in item.package.notes), *patterns.warnings())
        draft.claim_destinations()
        yield draft


def _item(package: Package, destination: Path, label: str | None, jobs: int | None) -> Item:
    archive = package.archive
    epoch = arguments.source_date_epoch() if archive and archive.takes_epoch else None
    item = Item(package, destination, Repacking(epoch=epoch, jobs=jobs))
    if label and isinstance(archive, Versioned):
        is_in_place = item.is_in_place
        item.give_version(labelled(archive.version, label))
        if is_in_place and item.repacking.version:
            raise UsageError(
                f"a local version gives {package.name} a new name; say where it goes with -w DIR"
            )
    return item


def _carry_pins(items: Sequence[Item]) -> None:
    """A wheel that requires the very version of another must follow that to its new one."""
    wheels = {
        it.package.path: archive for it in items if isinstance(archive := it.package.archive, Versioned)
    }
    moves = {
        (wheel.project, wheel.version): item.repacking.version
        for item in items
        if (wheel := wheels.get(item.package.path)) and item.repacking.version
    }
    for item in items:
        item.repacking = replace(item.repacking, pins=moves)


def labelled(version: str, label: str) -> str:
    """With the label after any that it has."""
    local = version.partition("+")[2]
    if f".{local}".endswith(f".{label}"):
        return version
    return f"{version}{'.' if local else '+'}{label}"


def _take_over(
    transaction: Transaction, destinations: Mapping[Path, Path], excluded: Exclusions, label: str | None
) -> list[Problem]:
    """Lock the paths before they are read, and settle whatever interrupted runs have left in them."""
    known = (it for path, it in destinations.items() if not label or path.is_dir() or is_same_file(path, it))
    transaction.lock.take(known, read=destinations)
    notes = []
    for path, destination in destinations.items():
        journal.check_settled(destination)
        if path.is_dir() and is_same_file(path, destination):
            notes += trees.settle(path, excluded)
        elif path.is_dir() and destination.is_dir() and os.path.lexists(destination / JOURNAL):
            notes.append(journal.recover(destination))
    return notes
