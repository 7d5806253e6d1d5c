"""Where files lie once they are installed, and which of them a search path leads to.

A search path is only ever compared with the places of the files that were named. It opens nothing.
"""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fatpack.core.gpus import processors
from fatpack.core.target import Target

if TYPE_CHECKING:
    from fatpack.scan.packages import Package

PLACEHOLDER = "@GFXARCH@"
_WHEEL_DATA = re.compile(r"^[^/]+\.data/(?:platlib|purelib)/")


@dataclass(frozen=True)
class Place:
    root: str  # Packages of one format are installed over one another. Empty for this machine's files.
    path: str

    @classmethod
    def of(cls, package: Package, member: str | None) -> Place:
        if package.archive:
            return cls(package.kind, _WHEEL_DATA.sub("", member or ""))
        return cls("", Path(os.path.realpath(package.path), member or "").as_posix())

    def followed(self, search_path: str) -> Pattern:
        """From a library here."""
        path = posixpath.join(posixpath.dirname(self.path), search_path.replace("\\", "/"))
        if self.root:
            path = posixpath.normpath(path).lstrip("/")
        elif not path.startswith("//"):  # On Windows, that would ask another machine.
            path = Path(os.path.realpath(path)).as_posix()
        before, placeholder, after = path.partition(PLACEHOLDER)
        return Pattern(self.root, before, after if placeholder else None)

    def presumed_pattern(self, targets: tuple[str, ...]) -> Pattern:
        """For an archive here that no library leads to, and that lists `targets`."""
        start = self.path.rfind("/") + 1
        for match in re.finditer(
            r"gfx[0-9a-f]+(?:(?:-\d+)?-generic)?(?::\w+[+-])*(?![0-9A-Za-z])", self.path[start:]
        ):
            if {it.partition(":")[0] for it in targets} <= {match[0].partition(":")[0]}:
                return Pattern(
                    self.root, self.path[: start + match.start()], self.path[start + match.end() :]
                )
        return Pattern(self.root, self.path, None)


@dataclass(frozen=True)
class Pattern:
    """The loader puts each name of the GPU between `before` and `after`."""

    root: str
    before: str
    after: str | None  # None if it names one archive for all GPUs.

    def __str__(self) -> str:
        return self.filled(PLACEHOLDER).path

    def filled(self, name: str) -> Place:
        return Place(self.root, self.before if self.after is None else self.before + name + self.after)

    def leads_to(self, place: Place) -> bool:
        return place == self.filled("") if self.after is None else self._name_in(place) is not None

    def reaches(self, place: Place, target: Target) -> bool:
        """Whether the archive there is opened on every device that `target` describes."""
        if self.after is None:
            return self.leads_to(place)
        name = self._name_in(place)
        return name is not None and stands_in(name, target)

    def _name_in(self, place: Place) -> Target | None:
        name = place.path.removeprefix(self.before).removesuffix(self.after or "")
        return target_named(name) if name.startswith("gfx") and place == self.filled(name) else None


def target_named(name: str) -> Target | None:
    """The loader compares names as text, so no other spelling counts."""
    try:
        return target if str(target := Target.from_id(name)) == name else None
    except ValueError:
        return None


def is_asked_for(target: Target) -> bool:
    """The runtime of ROCm 7.14 gives gfx90c no xnack setting, and so loads no code that has one."""
    return target.processor != "gfx90c" or not target.features


def stands_in(name: Target, target: Target) -> bool:
    """Whether the loader tries `name` on every device that `target` describes."""
    row = processors().get(name.processor)
    is_for_it = name.processor == target.processor or bool(row and target.processor in row.members)
    return is_for_it and name.features.items() <= target.features.items()


def search_order(target: Target | None) -> tuple[bool, bool, bool]:
    """The GPU's own name with all its settings comes first, and a bare generic name last."""
    if target is None:
        return True, True, True
    return target.processor.endswith("-generic"), target.sramecc is None, target.xnack is None
