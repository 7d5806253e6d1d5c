"""Keep loose code objects and cubins from strip and dwz, which fail on them or damage them."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from fatpack.api import arguments
from fatpack.api.arguments import PathLike
from fatpack.api.report import Report, status_of
from fatpack.core.errors import UsageError
from fatpack.formats.archives.tree import read_tree
from fatpack.scan.members import is_device_elf


@dataclass(frozen=True)
class MovedFile:
    path: str
    output: str


@arguments.system_errors()
def shelter(root: PathLike, stash: PathLike, *, back: bool = False) -> Report[MovedFile]:
    """Move them from `root` to `stash`, or `back`. They are told by their content, not their names."""
    if Path(stash).resolve().is_relative_to(Path(root).resolve()):
        raise UsageError(f"{stash} must lie outside {root}")
    origin, destination = (Path(stash), Path(root)) if back else (Path(root), Path(stash))
    moved = []
    if origin.is_dir():
        tree = read_tree(origin)
        for name in (name for name in tree.files if is_device_elf(tree.head(name))):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(origin / name, destination / name)
            moved.append(MovedFile(tree.title(name), str(destination / name)))
        for folder in (*reversed(tree.directories), "") if back else ():
            if not os.listdir(origin / folder):
                (origin / folder).rmdir()
    return Report(status_of(has_work=bool(moved)), (), tuple(moved))
