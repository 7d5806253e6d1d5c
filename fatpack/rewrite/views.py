"""A file with the host view that its manifest is to record."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import msgspec

from fatpack.formats.host.reader import HostElf, read_host
from fatpack.formats.host.view import install, patches, table
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.pe.headers import read_headers
from fatpack.formats.pe.reader import PeFile, read_pe
from fatpack.manifests.schema import HostView
from fatpack.scan.model import ScannedFile


@dataclass(frozen=True)
class Viewed:
    name: str
    content: Patchwork | None  # None if the file stays as it is.
    record: HostView | None

    @cached_property
    def host(self) -> HostElf | None:
        return read_host(self.content.as_source(self.name)) if self.content else None

    @cached_property
    def pe(self) -> PeFile | None:
        headers = self.content and read_headers(self.content.as_source(self.name))
        return read_pe(headers) if headers else None


def with_view(
    file: ScannedFile,
    donors: Mapping[str, str],
    new: install.Installed | None = None,
    own_folders: Collection[str] = (),
) -> Viewed:
    """It shows exactly `donors`, by GPU, and has no view if there are none. A first view needs `new`.

    `own_folders` are further GPUs on which it shows the name of their folder of kernel files.
    """
    old = file.manifest.host_view if file.manifest else None
    apart = tuple(sorted(donors.keys() & {*own_folders, *(old.own_folders if old else ())}))
    is_same = (donors, apart) == ((old.donors, old.own_folders) if old else ({}, ()))
    if is_same or file.tables is None:
        return Viewed(file.name, None, old)
    tables, rows = file.tables, table.encode(donors, apart)
    if old and not donors:
        return Viewed(file.name, install.removed(tables, patches.decode(old.patches, tables)), None)
    if old:
        record = msgspec.structs.replace(old, donors=dict(donors), own_folders=apart)
        return Viewed(file.name, install.showing(tables, rows), record)

    assert new
    tables = install.reread(new.content, tables)
    section = install.section_of(tables)
    assert section
    record = HostView(
        donors=dict(donors),
        call_sites=sum(map(len, new.sites.viewed.values())) if new.sites else None,
        hidden_symbols=new.hidden_symbols,
        code_sha256=install.code_digest(section),
        patches=patches.encode(new.patches),
        own_folders=apart,
    )
    return Viewed(file.name, install.showing(tables, rows).resolved(tables.source, new.content), record)
