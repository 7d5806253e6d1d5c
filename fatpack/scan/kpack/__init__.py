"""A library whose kernels are in kpack archives.

A scan finds the *parts*: marked libraries, and archives. Linking then joins each library with its code
objects in all the archives that it would open, as if they were its own fat binaries.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fatpack.scan.packages import Package

CODE = "kpack"


def linked(packages: Sequence[Package]) -> list[Package]:
    """The packages of one run: a library and its archives may be in any of them."""
    if not any(it.kpack_parts or any(input.is_kpack_part for input in it.inputs) for it in packages):
        return list(packages)
    from fatpack.scan.kpack.joining import link

    return link([unlinked(it) for it in packages])


def libraries_named(package: Package) -> set[str]:
    """By its archives. `--exclude` takes these names too."""
    archives = [archive for it in package.kpack_parts if (archive := it.files[0].kpack)]
    if not archives:
        return set()
    from fatpack.scan.kpack.model import library_names

    return {name for it in archives for key, _ in it.slots for name in library_names(key.rpartition("#")[0])}


def unlinked(package: Package) -> Package:
    """With the files as they are stored."""
    if not package.kpack_parts:
        return package
    inputs = (*(it for it in package.inputs if not it.split), *package.kpack_parts)
    notes = tuple(it for it in package.notes if it.code != CODE)
    return replace(package, inputs=inputs, notes=notes, kpack_parts=())
