"""What a path names: one binary, or a package or directory with binaries in it."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

from fatpack.core.errors import InputError, RefusedError
from fatpack.core.model import Problem
from fatpack.core.target import Vendor
from fatpack.formats.archives.kinds import UNWRITABLE, kind_of
from fatpack.formats.budget import Budget
from fatpack.formats.open_files import open_file
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool
from fatpack.scan import claims, kpack
from fatpack.scan.exclusions import Exclusions, Patterns
from fatpack.scan.inputs import Input, scan_input
from fatpack.scan.model import FileKind
from fatpack.scan.runtimes import is_runtime
from fatpack.scan.stripped import StrippedError

if TYPE_CHECKING:
    from fatpack.formats.archives.package import Archive, Members
    from fatpack.formats.archives.tree import Tree
    from fatpack.scan.unreadable import Unreadable


@dataclass(frozen=True, eq=False, repr=False)
class Package:
    """A lone binary counts as a package of one."""

    path: Path
    kind: FileKind
    budget: Budget
    inputs: tuple[Input, ...]  # A lone binary, or the members that have GPU code.
    source: Source | None = None  # None for a directory.
    members: Members | None = None
    notes: tuple[Problem, ...] = ()  # On what was not looked into.
    unreadable: tuple[InputError, ...] = ()
    excluded: Container[str] = ()
    closed: Container[str] = ()  # Members that the user may not read.
    is_donor: bool = False  # Whether a lone kernel file is to give a file for the new GPU, and not gain it.
    why_unwritable: str | None = None
    kpack_parts: tuple[Input, ...] = ()  # As they are stored. `inputs` has them joined.

    @property
    def name(self) -> str:
        return os.fspath(self.path)

    @property
    def size(self) -> int:
        return self.source.size if self.source else sum(self.members.sizes.values() if self.members else ())

    @property
    def archive(self) -> Archive | None:
        """Its members, if they are packed in one file."""
        return cast("Archive | None", self.members) if self.source else None

    @cached_property
    def own_inputs(self) -> tuple[Input, ...]:
        """Without the runtimes that it brings."""
        return tuple(input for input in self.inputs if not is_runtime(input))

    @cached_property
    def is_for_windows(self) -> bool:
        """Whether it has DLLs with GPU code, which are then what opens its kernel files."""
        return any(input.kind is FileKind.PE for input in self.inputs)

    @property
    def vendors(self) -> set[Vendor]:
        return {vendor for input in self.own_inputs for vendor in input.vendors}

    def files_named(
        self, pattern: re.Pattern[str], *, with_excluded: bool = False
    ) -> list[tuple[str, Source]]:
        """With or without GPU code, each with its name, which is without its folder."""
        if self.members is None:
            name = self.path.resolve().name
            return [(name, self.source)] if self.source and pattern.fullmatch(name) else []
        return [
            (name, self.members.open(path))
            for path in self.members.sizes
            if pattern.fullmatch(name := path.rpartition("/")[2])
            if path not in self.closed and (with_excluded or path not in self.excluded)
        ]

    def stored_size(self, input: Input, span: range) -> int:
        return self.members.stored_size(input.path, span) if self.members and input.path else len(span)


def is_archive(path: Path) -> bool:
    if not path.is_file():
        return False
    with open_file(path) as source:
        return kind_of(path.name, source) is not None


@contextmanager
def open_package(
    path: Path,
    exclude: Patterns | None = None,
    jobs: int | None = None,
    *,
    spool: Spool | None = None,
    tolerant: bool = False,
    lists_damage: bool = False,
    is_changed: bool = False,
) -> Iterator[Package]:
    """With `tolerant`, a member of a kind that cannot be read is listed, and is no error. Otherwise it gets a
    note, or is an error if the package `is_changed`.

    A stripped member is always listed. With either option, so is a stripped file that was named itself.
    """
    exclude = exclude or Patterns()
    mode = path.stat().st_mode  # Before opening it: opening a pipe would wait for a writer.
    if stat.S_ISDIR(mode):
        from fatpack.formats.archives.tree import read_tree

        with closing(read_tree(path)) as tree:
            yield _of_tree(tree, exclude, jobs, tolerant, is_changed)
        return
    if not stat.S_ISREG(mode):
        raise InputError(f"{path}: this is not a regular file", "unsupported")
    with open_file(path) as source, closing(Spool()) as own_spool:
        if kind := kind_of(path.name, source):
            if is_changed and kind.why_unwritable:
                raise RefusedError(f"{path}: {kind.why_unwritable}", UNWRITABLE)
            archive = kind.read(source, spool or own_spool, budget := Budget(source.size))
            package = Package(path, FileKind(archive.kind or kind.name), budget, (), source, archive)
            package = replace(package, why_unwritable=kind.why_unwritable)
            yield _of_archive(package, archive, exclude, jobs, tolerant, is_changed)
        else:
            yield _lone(path, source, tolerant, lists_damage)


def open_packages(
    paths: Iterable[Path], exclude: Patterns, jobs: int | None = None, *, lists_damage: bool = False
) -> Iterator[Package]:
    """To be read. Each is open until the next is asked for. Those with parts of kpack come last, linked."""
    with ExitStack() as kept:
        held = []
        for path in paths:
            with ExitStack() as stack:
                opening = open_package(path, exclude, jobs, lists_damage=lists_damage)
                if (package := stack.enter_context(opening)).kpack_parts:
                    held.append(package)
                    kept.push(stack.pop_all())
                else:
                    yield package
        yield from kpack.linked(held)


def _lone(path: Path, source: Source, tolerant: bool, lists_damage: bool) -> Package:
    claims.charge(source, budget := Budget(source.size))
    try:
        input = scan_input(source)
    except StrippedError as error:
        if not tolerant and not lists_damage:
            raise
        return Package(path, FileKind.HOST, budget, (), source, unreadable=(error,))
    claims.charge_manifests(input, budget)
    return kpack.linked([Package(path, input.kind, budget, (input,), source)])[0]


def _of_tree(tree: Tree, exclude: Patterns, jobs: int | None, tolerant: bool, is_changed: bool) -> Package:
    from fatpack.scan.unreadable import Unreadable

    unread = Unreadable(tree, exclude.in_tree(tree))
    if not tolerant:
        unread.refuse()
    budget = Budget(lambda: sum(tree.sizes.values()))
    package = Package(tree.root, FileKind.TREE, budget, (), None, tree, closed=tree.unreadable)
    package = _filled(
        package, exclude.in_tree(tree, tree.unreadable if tolerant else ()), jobs, tolerant, is_changed
    )
    exclude.among(kpack.libraries_named(package))
    return _with_unread(package, unread)


def _of_archive(
    package: Package, archive: Archive, exclude: Patterns, jobs: int | None, tolerant: bool, is_changed: bool
) -> Package:
    from fatpack.scan.unreadable import Unreadable

    excluded = exclude.of_members(archive, archive.closed)
    unread = Unreadable(archive, excluded)
    if is_changed:
        unread.refuse()
    package = _filled(package, excluded, jobs, tolerant, is_changed)
    exclude.among(kpack.libraries_named(package))
    return _with_unread(package, unread)


def _with_unread(package: Package, unread: Unreadable) -> Package:
    return replace(
        package, notes=(*unread.notes(), *package.notes), unreadable=(*package.unreadable, *unread.binaries())
    )


def _filled(
    package: Package, excluded: Exclusions, jobs: int | None, tolerant: bool, is_changed: bool
) -> Package:
    from fatpack.scan.members import scan_members

    assert package.members
    inputs, unreadable, notes = scan_members(package.members, excluded, package.budget, jobs)
    for error in unreadable:
        if isinstance(error, StrippedError):
            notes += () if tolerant else (error.problem,)
        elif error.code == "unsupported" and not is_changed:
            notes += () if tolerant else (Problem("not-examined", f"{error}, so it was not examined"),)
        else:
            raise InputError(f"{error}; --exclude leaves it out", error.code)
    return kpack.linked(
        [replace(package, inputs=inputs, notes=notes, unreadable=unreadable, excluded=excluded)]
    )[0]
