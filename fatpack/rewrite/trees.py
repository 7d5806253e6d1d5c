"""Stage a directory's changes: in place, or as a copy of the whole."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

from fatpack.core.model import Problem
from fatpack.core.wording import first_of
from fatpack.formats.archives.package import MemberEdits, folders_above
from fatpack.formats.archives.tree import STAGED_NAME, Tree, outside, read_tree
from fatpack.formats.patchwork import Patchwork
from fatpack.rewrite import journal, scratch
from fatpack.rewrite.copying import Copier
from fatpack.rewrite.metadata import Metadata
from fatpack.rewrite.records import InstalledRecord, correct, is_record, with_records
from fatpack.rewrite.results import Check, Rewritten, as_it_is
from fatpack.rewrite.staging import PRIVATE, StagedFile
from fatpack.rewrite.transaction import Transaction, check_room, is_same_file
from fatpack.rewrite.tree_copies import new_copy

_Inode = tuple[int, int]


def settle(root: Path, excluded: Container[str]) -> list[Problem]:
    """Finish or undo what interrupted runs have left in a tree. The caller holds its lock."""
    tree = read_tree(root)
    notes = [journal.recover((root / name).parent) for name in outside(excluded, tree.journals)]
    leftovers = outside(excluded, tree.leftovers)
    for folder in {(root / name).parent for name in leftovers}:
        scratch.sweep(folder)
    strays = [it for it in leftovers if STAGED_NAME.fullmatch(Path(it).name) and os.path.lexists(root / it)]
    for name in strays:
        _drop_stray(tree, name)
    if strays:
        problem = "an interrupted run left files without their journal, and may have taken effect in part"
        notes.append(Problem("recovered", f"{root}: {problem}"))
    return notes


def _drop_stray(tree: Tree, stray: str) -> None:
    """Its journal is lost, as after `cp -r tree/*`. A staged RECORD still tells which rows are in doubt."""
    name, path = f"{posixpath.dirname(stray)}/RECORD", tree.root / stray
    has_record = (
        is_record(name) and name in tree.files and (tree.root / name).is_file()
    )  # Even after recovery.
    if has_record and path.is_file() and not path.is_symlink():
        old = InstalledRecord.read(name, tree.root / name)
        doubted = old.differences(InstalledRecord.read(name, path))
        present = doubted.intersection(tree.files)
        gone = [it for it in doubted if not os.path.lexists(tree.root / it)]
        correct(tree.root, name, present, sorted(present), gone)
    with suppress(OSError):
        scratch.remove(path)


def stage_tree(
    transaction: Transaction,
    tree: Tree,
    destination: Path,
    edits: MemberEdits,
    checks: Mapping[str, Check],
    excluded: Container[str],
) -> list[Problem]:
    left_out = {name for name in tree.unreadable if name in excluded}
    edits, warnings = with_records(tree, edits, tree.link_ends, left_out)
    for name, status in tree.opened.items():
        transaction.watch(tree.root / name, status)
    staging = _Staging(transaction, tree, destination, edits, checks)
    if not is_same_file(tree.root, destination):
        staging.as_copy(left_out)
        return [*warnings, *_links_to_the_original(tree, destination)]
    if edits:
        staging.in_place()
    return warnings


class _Staging:
    def __init__(
        self,
        transaction: Transaction,
        tree: Tree,
        destination: Path,
        edits: MemberEdits,
        checks: Mapping[str, Check],
    ) -> None:
        self._transaction, self._tree, self._destination = transaction, tree, destination
        self._edits, self._checks = edits, checks
        self._copier, self._losses = Copier(transaction.losses), transaction.losses
        needed = {folder for name in edits.models for folder in folders_above(name)}
        self._new_folders = sorted(needed.difference(tree.directories))
        self._emptied = edits.emptied_folders(tree.names) if edits.removed else set()

    def in_place(self) -> None:
        root, edits = self._tree.root, self._edits
        check_room(root, (it.size for it in edits.contents.values()))
        folders = sorted({*self._new_folders, *self._emptied}, reverse=True)  # Parents go last.
        change = journal.TreeChange(root, list(edits.contents), sorted(edits.removed), folders)
        self._transaction.add(change).begin("; -o writes a changed copy")
        for name in self._new_folders:
            (root / name).mkdir()
            self._dress(name, root / name)
        self._write_members(change.staged_path, set())

    def as_copy(self, left_out: Iterable[str]) -> None:
        tree, edits, destination = self._tree, self._edits, self._destination
        skipped = {*edits.contents, *edits.removed, *left_out}
        kept = {
            it: (tree.root / it).lstat()
            for it in (*tree.files, *tree.links, *tree.specials)
            if it not in skipped
        }
        sizes = {_inode(status): status.st_size for status in kept.values()}
        check_room(destination, (*sizes.values(), *(it.size for it in edits.contents.values())))
        folders = sorted({*tree.directories, *self._new_folders} - self._emptied)  # Parents first.
        copy = new_copy(destination, lambda root: self._dress("", root), (*folders, *kept, *edits.contents))
        self._transaction.add(copy).begin()
        for name in folders:  # Each is private until all in it is done.
            copy.staged_path(name).mkdir(0o700)
        for name in kept:
            self._copier.copy(tree.root / name, destination / name, copy.staged_path(name))
        self._write_members(copy.staged_path, sizes.keys())
        for name in reversed(folders):
            self._dress(name, copy.staged_path(name))
        for name in left_out:
            self._losses.leaves_out(destination / name, "the original is excluded and cannot be read")
        for name in (*tree.journals, *tree.leftovers):
            self._losses.leaves_out(destination / name, "the original is a temporary file of fatpack's")
        if hasattr(os, "sync"):  # Far quicker than a sync for each file.
            os.sync()

    def _dress(self, name: str, folder: Path) -> None:
        """A new folder takes after its parent, so that it is as readable whatever the umask."""
        is_new = name in self._new_folders
        model = next((it for it in (name, *folders_above(name)) if it not in self._new_folders), "")
        metadata = Metadata.of((self._tree.root / model).resolve())
        lost = (metadata.for_new_content() if is_new else metadata).give_to_folder(folder)
        self._losses.lacks(self._destination / name, () if is_new else lost)

    def _write_members(self, place_of: Callable[[str], Path], unchanged: Container[_Inode]) -> None:
        """Hard links within the tree stay so, unless their contents now differ."""
        written: dict[_Inode, tuple[Patchwork, Path]] = {}
        for name, content in self._edits.contents.items():
            model = self._tree.root / self._edits.models.get(name, name)
            place, destination = place_of(name), self._destination / name
            if name not in self._edits.models:
                twin, twin_place = written.setdefault(inode := _inode(model.stat()), (content, place))
                if inode in unchanged or (twin_place != place and not twin.has_same_bytes(content)):
                    self._losses.lacks(destination, ["hard link"])
                elif twin_place != place and self._copier.link(twin_place, place, destination):
                    continue
            new = Rewritten(content, self._checks[name]) if name in self._checks else as_it_is(content)
            with closing(StagedFile(destination, PRIVATE, place)) as staged:
                self._transaction.fill(staged, new, self._transaction.metadata_of(model))
                staged.park()


def _inode(status: os.stat_result) -> _Inode:
    return status.st_dev, status.st_ino


def _links_to_the_original(tree: Tree, destination: Path) -> Iterator[Problem]:
    absolute = [
        it for it in tree.links if os.path.isabs(os.readlink(tree.title(it))) and not tree.leads_out(it)
    ]
    if absolute:
        problem = f"the absolute link {first_of(absolute)} still leads into {tree.root}, which is unchanged"
        yield Problem("absolute-link", f"{destination}: {problem}")
