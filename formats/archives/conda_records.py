"""conda's lists of files: those in a package's `info`, and the record of each package in an environment.

They are edited as text. Every builder lays its JSON out in its own way, and undoing must give that back.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import msgspec

from fatpack.core.model import Problem
from fatpack.core.pool import map_in_order
from fatpack.core.wording import first_of
from fatpack.formats.archives import record
from fatpack.formats.archives.names import normal
from fatpack.formats.archives.package import Archive
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source, sha256

INDEX, PATHS = "info/index.json", "info/paths.json"
FILES, HAS_PREFIX, NO_LINK = "info/files", "info/has_prefix", "info/no_link"
_FIRST_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"  # For a line that has only a path.
_PREFIX_LINE = re.compile(r'(?:"?(.+?)"? (text|binary) )?"?(.*?)"?')
_ABSENT = msgspec.Raw()
Decoded = TypeVar("Decoded")


class Facts(NamedTuple):
    sha256: str
    size: int

    @classmethod
    def of(cls, content: Patchwork) -> Facts:
        return cls(sha256(content.chunks()), content.size)


class Placeholder(NamedTuple):
    """The folder that a file was built for. An installer writes its own over that."""

    text: str
    mode: str


@dataclass(frozen=True)
class Revision:
    """By paths from the root of the package or the environment."""

    changed: Mapping[str, tuple[Facts | None, Facts]]  # What each was, if that is known, and what it is.
    new: Mapping[str, tuple[Facts, Placeholder | None]]
    removed: Container[str]


class Entry(msgspec.Struct, frozen=True):
    path: str = msgspec.field(name="_path")
    path_type: str | None = None
    sha256: str | None = None
    sha256_in_prefix: str | None = None
    size_in_bytes: int | None = None
    prefix_placeholder: str | None = None
    file_mode: str | None = None

    @property
    def name(self) -> str:
        return normal(self.path.replace("\\", "/"))


class _Paths(msgspec.Struct):
    paths: msgspec.Raw = _ABSENT


class _Document(_Paths):
    files: msgspec.Raw = _ABSENT
    paths_data: _Paths | None = None


class PathsDocument:
    """`info/paths.json`, or a file of `conda-meta`."""

    def __init__(self, source: Source) -> None:
        self._source, self._text = source, record.read_whole(source)
        document = self._decode(self._text, _Document)
        self._is_installed = document.paths_data is not None
        self._paths = bytes((document.paths_data or document).paths)
        self._files = bytes(document.files)
        self.entries = self._decode(self._paths or b"[]", list[Entry])
        self._file_names = [
            normal(it.replace("\\", "/")) for it in self._decode(self._files or b"[]", list[str])
        ]

    @cached_property
    def listed(self) -> set[str]:
        return {*self._file_names, *(entry.name for entry in self.entries)}

    @property
    def placeholders(self) -> dict[str, Placeholder]:
        return {
            it.name: Placeholder(it.prefix_placeholder, it.file_mode or "text")
            for it in self.entries
            if it.prefix_placeholder
        }

    def revised(self, revision: Revision) -> bytes:
        def entries(old: Sequence[bytes]) -> list[bytes]:
            pairs = zip(self.entries, old, strict=True)
            kept = [(it, text) for it, text in pairs if _stays(it.name, revision)]
            new = (self._new_entry(name, *rest) for name, rest in revision.new.items())
            return [*(_with_facts(it, text, revision.changed.get(it.name)) for it, text in kept), *new]

        def files(old: Sequence[bytes]) -> list[bytes]:
            kept = (text for name, text in zip(self._file_names, old, strict=True) if _stays(name, revision))
            return [*kept, *(json.dumps(name).encode() for name in revision.new)]

        return _with_list(_with_list(self._text, "paths", self._paths, entries), "files", self._files, files)

    def _new_entry(self, name: str, facts: Facts, placeholder: Placeholder | None) -> bytes:
        entry = {"_path": name, "path_type": "hardlink", "sha256": facts.sha256, "size_in_bytes": facts.size}
        entry |= {"sha256_in_prefix": facts.sha256} if self._is_installed else {}
        entry |= (
            {"file_mode": placeholder.mode, "prefix_placeholder": placeholder.text} if placeholder else {}
        )
        return json.dumps(entry, sort_keys=True).encode()

    def _decode(self, text: bytes, kind: type[Decoded]) -> Decoded:
        try:
            return msgspec.json.decode(text, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self._source.error(
                self._text.find(text), f"conda's list of files is damaged: {error}"
            ) from None


class PathLines:
    """`info/files`, `info/has_prefix` or `info/no_link`. Old packages have only these."""

    def __init__(self, name: str, source: Source) -> None:
        self._name, self._text = name, record.read_whole(source).decode("utf-8", "surrogateescape")
        self._ending = "\r\n" if "\r\n" in self._text else "\n"
        self._lines = self._text.removesuffix(self._ending).split(self._ending) if self._text else []

    @cached_property
    def listed(self) -> set[str]:
        return {self._parsed(line)[0] for line in self._lines}

    @property
    def placeholders(self) -> dict[str, Placeholder]:
        return {name: placeholder for name, placeholder in map(self._parsed, self._lines) if placeholder}

    def revised(self, revision: Revision) -> bytes:
        lines = [line for line in self._lines if _stays(self._parsed(line)[0], revision)]
        for name, (_, placeholder) in revision.new.items():
            if self._name == FILES:
                lines.append(name)
            elif self._name == HAS_PREFIX and placeholder:
                words = (placeholder.text, placeholder.mode, name)
                lines.append(" ".join(f'"{it}"' if " " in it else it for it in words))
        last = self._ending if lines and self._text.endswith(self._ending) else ""
        return (self._ending.join(lines) + last).encode("utf-8", "surrogateescape")

    def _parsed(self, line: str) -> tuple[str, Placeholder | None]:
        match = _PREFIX_LINE.fullmatch(line.strip()) if self._name == HAS_PREFIX else None
        if match is None:
            return normal(line.strip()), None
        return normal(match[3]), Placeholder(match[1] or _FIRST_PLACEHOLDER, match[2] or "text")


def stale(package: Archive, jobs: int | None) -> Problem | None:
    if INDEX not in package.sizes or PATHS not in package.sizes:
        return None

    def is_wrong(entry: Entry) -> bool:
        if entry.name not in package.sizes:
            return entry.name not in package.names and entry.path_type != "directory"
        facts = Facts.of(Patchwork.of(whole(package.open(entry.name))))
        return entry.sha256 not in (None, facts.sha256) or entry.size_in_bytes not in (None, facts.size)

    entries = list({it.name: it for it in PathsDocument(package.open(PATHS)).entries}.values())
    wrong = [
        it.path for it, fails in zip(entries, map_in_order(is_wrong, entries, jobs), strict=True) if fails
    ]
    message = f"{package.source.name}: its {PATHS} does not match {first_of(wrong)}"
    return Problem("stale-paths", message) if wrong else None


def _stays(name: str, revision: Revision) -> bool:
    return name not in revision.removed and name not in revision.new


def _with_facts(entry: Entry, text: bytes, change: tuple[Facts | None, Facts] | None) -> bytes:
    """Only what was true of the old content changes.

    A link's entry may describe the link or its file, and an installed file may differ from the package's.
    """
    if change is None:
        return text
    old, new = change
    old = old or Facts(entry.sha256_in_prefix or entry.sha256 or "", entry.size_in_bytes or 0)
    digests = re.compile(rb'("sha256(?:_in_prefix)?"\s*:\s*")%s(?=")' % re.escape(old.sha256.encode()))
    size = re.compile(rb'("size_in_bytes"\s*:\s*)%d\b' % old.size)
    return size.sub(rb"\g<1>%d" % new.size, digests.sub(rb"\g<1>" + new.sha256.encode(), text))


def _with_list(
    text: bytes, key: str, old: bytes, revise: Callable[[Sequence[bytes]], Iterable[bytes]]
) -> bytes:
    """`old` is the text of the list under that key. Its new items are spaced as the old ones are."""
    items = [bytes(it) for it in msgspec.json.decode(old or b"[]", type=list[msgspec.Raw])]
    if not items:
        return text
    start, end = old.index(items[0], 1), old.rindex(items[-1]) + len(items[-1])
    first_end = start + len(items[0])
    comma = old[first_end : old.index(items[1], first_end)] if items[1:] else b"," + old[1:start]
    keys = re.finditer(rb'"%s"\s*:\s*' % key.encode(), text)
    at = next((it.end() for it in keys if text.startswith(old, it.end())), text.index(old))
    return text[: at + start] + comma.join(revise(items)) + text[at + end :]
