"""The names in a package. Nothing is unpacked here, but whoever installs the result will."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fatpack.formats.source import Source

MAX_LINK_SIZE = 4096
_MAX_LINKS_FOLLOWED = 40
_DRIVE = re.compile(r"[A-Za-z]:")

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Name:
    text: str
    offset: int
    link: str | None = None  # What a symlink points at.


def normal(name: str) -> str:
    return "/".join(_parts(name))


def is_inside(name: str) -> bool:
    is_absolute = name.startswith("/") or _DRIVE.match(name)
    return not is_absolute and "\0" not in name and ".." not in _parts(name)


def check_names(source: Source, names: Iterable[Name], *, is_root: bool) -> None:
    """`is_root` says that the package is unpacked at /, so that an absolute link stays inside it."""
    seen: dict[Parts, Name] = {}
    for name in names:
        if not is_inside(name.text):
            raise source.error(
                name.offset, f"the member {name.text!r} lies outside the package", "unsafe-name"
            )
        if seen.setdefault(_parts(name.text), name) is not name:
            raise source.error(name.offset, f"there are two members named {name.text!r}", "duplicate-member")

    links = {parts: name.link for parts, name in seen.items() if name.link is not None}
    for parts, name in seen.items() if links else ():
        if any(parts[:length] in links for length in range(len(parts))):
            problem = f"the member {name.text!r} would be written through a link"
            raise source.error(name.offset, problem, "unsafe-name")
        if name.link is not None and _escapes(parts, links, is_root):
            problem = f"the link {name.text!r} leads out of the package, to {name.link!r}"
            raise source.error(name.offset, problem, "unsafe-name")


def _parts(name: str) -> Parts:
    return tuple(part for part in name.split("/") if part not in ("", "."))


def _escapes(start: Parts, links: Mapping[Parts, str], is_root: bool) -> bool:
    """Links are followed on the way, since `..` after one leaves the place that it points at."""
    here: Parts = ()
    ahead, followed = list(reversed(start)), 0
    while ahead and followed <= _MAX_LINKS_FOLLOWED:
        step = ahead.pop()
        if step == ".." and not here:
            return True
        here = here[:-1] if step == ".." else (*here, step)
        if (link := links.get(here)) is not None:
            if link.startswith("/") and not is_root:
                return True
            here, followed = () if link.startswith("/") else here[:-1], followed + 1
            ahead += reversed(_parts(link))
    return False
