"""An archive in its place, and a library together with its archives."""

from __future__ import annotations

import posixpath
import re
import zlib
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fatpack.formats.fatbin.model import Entry
from fatpack.formats.kpack.archive import Archive, Name, Slot
from fatpack.formats.streams import crc32
from fatpack.manifests.schema import Change, Manifest
from fatpack.scan.inputs import Input
from fatpack.scan.kpack.places import Pattern, Place
from fatpack.scan.model import ScannedFile

if TYPE_CHECKING:
    from fatpack.scan.packages import Package

_LONGEST_NAME = 255


@dataclass(frozen=True, eq=False)
class Pack:
    package: Package  # Before it was linked.
    input: Input

    @cached_property
    def place(self) -> Place:
        return Place.of(self.package, self.input.path)

    @property
    def file_name(self) -> str:
        return self.place.path.rpartition("/")[2]

    @cached_property
    def libraries_beside(self) -> set[Place]:
        marked = (it for it in self.package.inputs if it.is_kpack_part and it.files[0].marker)
        return {Place.of(self.package, it.path) for it in marked}

    @property
    def archive(self) -> Archive:
        archive = self.input.files[0].kpack
        assert archive
        return archive

    @property
    def manifest(self) -> Manifest | None:
        return self.input.files[0].manifest

    @cached_property
    def changes(self) -> dict[Name, Change]:
        """Its manifest counts the keys of its table as fat binaries."""
        keys, changes = keys_of(self.archive), self.manifest.changes if self.manifest else ()
        return {(keys[it.fatbin], it.target): it for it in changes if it.fatbin < len(keys)}

    @cached_property
    def copies(self) -> dict[Name, str]:
        """The entries that only repeat another target's, which they would hide. Each with that target."""
        created = self.manifest.created if self.manifest else {}
        return {name: created[label] for name in self.archive.slots if (label := copy_label(name)) in created}

    @cached_property
    def by_library(self) -> dict[str, dict[int, list[Name]]]:
        """Its entries by kernel name and number. The loader would never ask for any others."""
        found: dict[str, dict[int, list[Name]]] = {}
        for name in self.archive.slots:
            library, _, number = name[0].rpartition("#")
            if number.isdecimal() and len(number) <= 10 and name[0] == key_of(library, int(number)):
                found.setdefault(library, {}).setdefault(int(number), []).append(name)
        return found

    @cached_property
    def is_intact(self) -> bool:
        """Whether the publisher's entries are what its manifest says."""
        if self.manifest is None:
            return True
        return checksums(self.archive, {*self.changes, *self.copies}) == self.manifest.original_crc32


@dataclass(frozen=True, eq=False)
class Split:
    """What a joined file was made of. Its first fat binaries are those of `keys`."""

    own: ScannedFile  # The library as it is stored. It has no marker if only its archives were named.
    kernel_name: str
    patterns: tuple[Pattern, ...]
    packs: tuple[Pack, ...]  # All that the patterns lead to, whether or not they have its code.
    keys: tuple[str, ...]
    origins: tuple[Mapping[Entry, tuple[Pack, Name]], ...]  # For each key.

    @property
    def has_library(self) -> bool:
        return self.own.marker is not None

    @cached_property
    def manifest(self) -> Manifest | None:
        """The library's, with what the archives' say of its images."""
        indices = {key: index for index, key in enumerate(self.keys)}
        changes = {
            (indices[key], target): replace(change, fatbin=indices[key])
            for pack in self.packs
            for (key, target), change in pack.changes.items()
            if key in indices
        }
        base = self.own.manifest or next((it.manifest for it in self.packs if it.manifest and changes), None)
        return base and replace(base, changes=tuple(changes.values()), original_crc32=(), created={})

    def slot(self, index: int, entry: Entry) -> Slot:
        pack, name = self.origins[index][entry]
        return pack.archive.slots[name]


def release_of(package: Package) -> str:
    """A wheel's version and tags, which a device wheel shares with its host wheel."""
    return package.path.name.partition("-")[2] if package.archive else ""


def library_names(path: str) -> list[str]:
    """A kernel name is a path in the publisher's build, and libx.so.5.2 may be installed as libx.so.5."""
    names = [posixpath.basename(path)]
    while match := re.fullmatch(r"(.*\.so(?:\.\d+)*)\.\d+", names[-1][-_LONGEST_NAME:]):
        names.append(match[1])
    return names


def key_of(kernel_name: str, number: int) -> str:
    return f"{kernel_name}#{number}"


def keys_of(archive: Archive) -> list[str]:
    return list(dict.fromkeys(key for key, _ in archive.slots))


def copy_label(name: Name) -> str:
    return " ".join(name)


def checksums(archive: Archive, added: Container[Name]) -> tuple[int, ...]:
    """For each key, of the publisher's entries as they are stored."""
    sums = dict.fromkeys(keys_of(archive), 0)
    for name, slot in archive.slots.items():
        if name not in added:
            sums[name[0]] = crc32(slot.stored.chunks(), zlib.crc32(copy_label(name).encode(), sums[name[0]]))
    return tuple(sums.values())
