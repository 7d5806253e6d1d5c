"""The wheels of a batch that must be changed together: a kpack library's, and those with its archives."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fatpack.core.errors import InputError
from fatpack.scan.exclusions import Patterns
from fatpack.scan.packages import open_package


def families(packages: Mapping[str, Path]) -> Iterator[dict[str, Path]]:
    """A device wheel goes with all wheels of its version and tags. Any other package stands alone."""
    copies, alike = Counter(it.name for it in packages.values()), defaultdict[object, dict[str, Path]](dict)
    for name, path in packages.items():
        release = path.name.partition("-")[2], path.parent if copies[path.name] > 1 else None
        alike[release if name.endswith(".whl") else name][name] = path
    for family in alike.values():
        if len(family) > 1 and any(map(_is_device_wheel, family.values())):
            yield family
        else:
            yield from ({name: path} for name, path in family.items())


def _is_device_wheel(path: Path) -> bool:
    if "gfx" in path.name.lower():
        with (
            suppress(InputError, OSError),
            open_package(path, Patterns("*")) as wheel,
        ):  # Its run reports that.
            return any(it.endswith(".kpack") for it in (wheel.members.sizes if wheel.members else ()))
    return False
