"""Whether a port still has the stand-ins that were written beside it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fatpack.formats.open_files import open_file
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Source, sha256
from fatpack.scan.inputs import Input
from fatpack.scan.packages import Package

if TYPE_CHECKING:
    from fatpack.manifests.schema import Port

CODE = "stand-in"


def port_of(input: Input) -> Port | None:
    manifest = input.files[0].manifest if input.members is None else None
    return (manifest and manifest.port) or None


def stand_in_faults(package: Package, input: Input) -> Iterator[str]:
    port = port_of(input)
    for name, digest in port.stand_ins.items() if port else ():
        with _beside(package, input, name) as source:
            if source is None:
                yield f"its stand-in {name} is not beside it, so it cannot load"
            elif sha256(whole(source).chunks()) != digest:
                yield f"its stand-in {name} is not the one that was written"


@contextmanager
def _beside(package: Package, input: Input, name: str) -> Iterator[Source | None]:
    """The manifest's schema lets no `name` have a folder."""
    if package.members and input.path:
        member = posixpath.join(posixpath.dirname(input.path), name)
        yield package.members.open(member) if member in package.members.sizes else None
        return
    places = (folder / name for folder in (package.path.parent, package.path.resolve().parent))
    if path := next((it for it in places if it.is_file()), None):
        with open_file(path) as source:
            yield source
    else:
        yield None
