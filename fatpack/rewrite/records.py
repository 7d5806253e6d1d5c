"""Keep the records of what is installed in a tree or an archive true. pip, uv and conda go by them."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from fatpack.core.model import Problem
from fatpack.formats.archives import record
from fatpack.formats.archives.package import MemberEdits, Members
from fatpack.formats.archives.tree import Tree
from fatpack.formats.open_files import Reader
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import FileSource, Source
from fatpack.rewrite import conda
from fatpack.rewrite.metadata import Metadata
from fatpack.rewrite.staging import PRIVATE, StagedFile


def is_record(name: str) -> bool:
    return name.endswith(".dist-info/RECORD")


class InstalledRecord:
    """All names are paths from the tree's root."""

    def __init__(self, name: str, source: Source) -> None:
        self._site = posixpath.dirname(posixpath.dirname(name))
        self._rows, self._line_ending = record.read_record(source)
        self.listed = {posixpath.normpath(posixpath.join(self._site, path)): path for path in self._rows}

    @classmethod
    def read(cls, name: str, path: Path) -> InstalledRecord:
        with path.open("rb") as stream:
            return cls(name, FileSource(str(path), stream))

    def is_true_of(self, name: str, source: Source) -> bool:
        row = self._rows[self.listed[name]]
        return not record.contradicted({name: row}, {name: record.row_for(whole(source).chunks())})

    def differences(self, other: InstalledRecord) -> set[str]:
        listed = self.listed | other.listed
        return {name for name, path in listed.items() if self._rows.get(path) != other._rows.get(path)}

    def revised(
        self, written: Mapping[str, Callable[[], Iterable[bytes]]], new: Iterable[str], removed: Iterable[str]
    ) -> Patchwork | None:
        """None if it stays as it is. `new` are those of the written files that it is to gain."""
        listed = {name: posixpath.relpath(name, self._site or ".") for name in new} | self.listed
        rows = self._rows | {
            listed[it]: record.row_for(read()) for it, read in written.items() if it in listed
        }
        for gone in listed.keys() & removed:
            del rows[listed[gone]]
        return None if rows == self._rows else Patchwork.of(record.encode_record(rows, self._line_ending))


def with_records(
    members: Members, edits: MemberEdits, link_ends: Callable[[], Mapping[str, str]], left_out: Container[str]
) -> tuple[MemberEdits, list[Problem]]:
    """With the records that must change too, and warnings. conda's come last, since they list the others."""
    names = dict.fromkeys(it for it in (members.sizes if edits else ()) if it not in left_out)
    contents = dict(edits.contents)
    for name in filter(is_record, names):
        old = InstalledRecord(name, members.open(name))
        written = {it: content.chunks for it, content in edits.contents.items()}
        # Packagers change files after pip has recorded them, and undoing must leave such a row as it was.
        if not isinstance(members, Tree):
            known = (it for it in edits.contents if it in old.listed and it in names)
            false = {it for it in known if not old.is_true_of(it, members.open(it))}
            written = {it: chunks for it, chunks in written.items() if it not in false}
        new = (it for it, model in edits.models.items() if model in old.listed)
        if content := old.revised(written, new, edits.removed):
            contents[name] = content
    of_conda, warnings = conda.revised_records(members, names, replace(edits, contents=contents), link_ends)
    return replace(edits, contents=contents | of_conda), warnings


def correctable(names: Collection[str]) -> list[str]:
    """The records among them, in the order in which to correct them."""
    return [*filter(is_record, names), *(it for it in names if conda.installed_root(it) is not None)]


def correct(root: Path, name: str, files: Collection[str], made: Iterable[str], gone: Iterable[str]) -> None:
    """Make a record say what `files` now hold. It gains those of the `made` ones that lie among its own."""
    with closing(Reader()) as reader:
        sources = {it: reader.source(str(root / it), (root / it).stat().st_size) for it in {*files, name}}
        held = {it: Patchwork.of(whole(source)) for it, source in sources.items() if it != name}
        if is_record(name):
            old = InstalledRecord(name, sources[name])
            new = conda.among_neighbours(made, old.listed)
            content = old.revised({it: held[it].chunks for it in held}, new, gone)
        else:
            content = conda.corrected(name, sources[name], held, made, gone)
    if content:
        with closing(StagedFile(root / name, PRIVATE)) as staged:
            staged.write(content)
            staged.adopt(Metadata.of(root / name).for_new_content())
            staged.sync()
            staged.commit()
