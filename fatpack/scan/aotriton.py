"""AOTriton's kernels, for attention. Each folder in `aotriton.images` is for one GPU, or for a family."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from fatpack.scan.packages import Package

IMAGES = "aotriton.images"
_MEMBER = re.compile(r"(?:((?:.*/)?aotriton\.images)/)?amd-(gfx[0-9a-fx]+)/.+")
_OWN_FILES = (".aks2", ".zip", "/__signature__")


@dataclass(frozen=True)
class Family:
    name: str  # As gfx942 or gfx11xx.
    files: list[str]  # Those of its members whose names fatpack understands.

    def takes_in(self, gpu: str) -> bool:
        """The library opens the folder only on those of them that it was built for."""
        return re.fullmatch("gfx" + self.name.removeprefix("gfx").replace("x", "."), gpu) is not None


def find_images(package: Package) -> Iterator[tuple[str, list[Family]]]:
    """Each `aotriton.images`, by its title. What a prune has left of a family does not count."""
    if (members := package.members) is None:
        return
    is_itself = package.path.resolve().name == IMAGES
    found: dict[str, dict[str, Family]] = {}
    for name in (it for it in members.sizes if "amd-gfx" in it and it not in package.excluded):
        if (match := _MEMBER.fullmatch(name)) and (match[1] or is_itself):
            families = found.setdefault(match[1] or "", {})
            family = families.setdefault(match[2], Family(match[2], []))
            family.files.extend([name] if name.endswith(_OWN_FILES) else ())
    for folder, families in found.items():
        every = [families[it] for it in sorted(families)]
        yield members.title(folder), [it for it in every if it.files] or every
