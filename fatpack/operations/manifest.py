"""`fatpack manifest`: the record that `add-target` leaves in a file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from fatpack.core.model import Problem
from fatpack.manifests.schema import Manifest
from fatpack.operations import arguments
from fatpack.operations.arguments import PathLike
from fatpack.operations.report import Report, status_of
from fatpack.scan import open_file


@dataclass(frozen=True)
class ManifestFile:
    path: str
    manifest: Manifest | None


@arguments.system_errors()
def manifest(path: PathLike) -> Report[ManifestFile]:
    with open_file(Path(path)) as file:
        found = file.manifest
    problems = () if found else (Problem("no-manifest", f"{file.name} has no fatpack manifest"),)
    return Report(status_of(has_work=found is not None), problems, (ManifestFile(file.name, found),))
