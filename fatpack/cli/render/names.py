"""Files and other things, named briefly for a summary."""

from __future__ import annotations

import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from fatpack.core.wording import counted

_FOLDER_DEPTH = 3  # A folder's own name, such as "library", says little.
_LONGEST_LIST, _LONGEST_PATHS = 70, 100  # Characters.


class FileNames:
    """For each of some paths, the shortest ending that tells it from the others."""

    def __init__(self, paths: Iterable[str]) -> None:
        endings = {path: _endings(path) for path in paths}
        counts = Counter(ending for each in endings.values() for ending in each)
        self._short = {
            path: next((it for it in each if counts[it] == 1), path) for path, each in endings.items()
        }

    def of(self, paths: Iterable[str]) -> str:
        return listed([self._short[path] for path in dict.fromkeys(paths)], "more file")


def split_member(path: str) -> tuple[str, str]:
    """A member of a package is written as package(member). Any other path has no second half."""
    match = re.fullmatch(r"(.*?\.\w+)\((.*)\)", path, re.DOTALL)
    return (match[1], match[2]) if match else (path, "")


def _endings(path: str) -> list[str]:
    parts = [part for half in split_member(path) for part in PurePath(half).parts] or [path]
    first = 1 if "." in parts[-1] else min(_FOLDER_DEPTH, len(parts))
    return ["/".join(parts[-depth:]) for depth in range(first, len(parts))] + [path]


def title(path: str, output: str) -> str:
    return path if path == output else f"{path} -> {split_member(output)[0]}"


def listed(names: Sequence[str], others: str) -> str:
    """As many as fit in part of a line, and a count of the `others`."""
    if len(names) == 1 or len(", ".join(names)) <= _LONGEST_LIST:
        return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
    shown = 1
    while len(", ".join(names[: shown + 1])) <= _LONGEST_LIST - len(others):
        shown += 1
    return f"{', '.join(names[:shown])} and {counted(len(names) - shown, others)}"


def as_arguments(paths: Sequence[str], exclude: Sequence[str] = ()) -> str:
    """To paste into a command line, unless they are too long to repeat."""
    words = _quoted(f"./{path}" if path.startswith("-") else path for path in paths)
    words = words if len(words) <= _LONGEST_PATHS else "PATH" + "..." * (len(paths) > 1)
    return words + "".join(f" --exclude {_quoted([pattern])}" for pattern in exclude)


def _quoted(words: Iterable[str]) -> str:
    """Windows' command prompt knows only double quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(f'"{word}"' if re.search(r"[^\w.:/\\-]", word) else word for word in words)
