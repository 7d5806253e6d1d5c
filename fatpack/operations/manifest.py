"""`fatpack manifest`: the record that `add-target` leaves in a file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from fatpack.api import arguments
from fatpack.api.arguments import PathLike
from fatpack.api.report import Report, status_of
from fatpack.core.model import Problem
from fatpack.manifests.schema import Manifest
from fatpack.scan import kpack
from fatpack.scan.packages import open_package


@dataclass(frozen=True)
class ManifestFile:
    path: str
    manifest: Manifest | None


@arguments.system_errors()
def manifest(path: PathLike) -> Report[ManifestFile]:
    """An archive or a package has one for each member that was changed."""
    with open_package(Path(path)) as package:
        files = (file for input in kpack.unlinked(package).inputs for file in input.files)
        found = tuple(ManifestFile(file.name, file.manifest) for file in files if file.manifest)
    problems = () if found else (Problem("no-manifest", f"{package.name} has no fatpack manifest"),)
    notes = tuple(it for it in package.notes if it.code == "not-examined")
    return Report(
        status_of(has_work=bool(found)), (*problems, *notes), found or (ManifestFile(package.name, None),)
    )
