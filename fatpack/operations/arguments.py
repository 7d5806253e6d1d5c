"""Turn what the caller passed into inputs, destinations and settings."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeVar

from fatpack.core.errors import ToolError, UsageError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Words = str | Iterable[str]
Choice = TypeVar("Choice", bound=StrEnum)


@contextmanager
def system_errors() -> Iterator[None]:
    """A decorator for operations: they raise nothing but `FatpackError`."""
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise ToolError(f"{where}{error.strerror or error}", "io") from error
    except MemoryError:
        raise ToolError("out of memory; a lower -j needs less", "memory") from None


def input_paths(paths: Paths, exclude: Words = ()) -> list[Path]:
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise UsageError("no file given")
    patterns = [exclude] if isinstance(exclude, str) else list(exclude)
    return [
        path
        for path in dict.fromkeys(given)
        if not any(fnmatch(name, pattern) for pattern in patterns for name in (path.name, str(path)))
    ]


def destinations(inputs: Sequence[Path], output: PathLike | None) -> dict[Path, Path]:
    """Where each input goes. Of several names for one file that is changed in place, the first is kept."""
    if output is None:
        first_names = {os.path.realpath(path): path for path in reversed(inputs)}
        return {path: path for path in inputs if path == first_names[os.path.realpath(path)]}
    if not os.fspath(output):
        raise UsageError("the output path is empty")

    out = Path(output)
    if len(inputs) > 1 or out.is_dir() or os.fspath(output).endswith(("/", os.sep)):
        if out.exists() and not out.is_dir():
            raise UsageError(f"{out} is a file, and a directory is needed for the output")
        chosen = {path: out / path.name for path in inputs}
    else:
        chosen = dict.fromkeys(inputs, out)

    read = {os.path.realpath(path) for path in inputs}
    written: dict[str, Path] = {}
    for path, destination in chosen.items():
        real = os.path.realpath(destination)
        if os.path.lexists(real) and not os.path.isfile(real):
            raise UsageError(f"{destination} exists and is not a regular file")
        if written.setdefault(real, path) != path:
            raise UsageError(f"{written[real]} and {path} would both be written to {destination}")
        if real in read and real != os.path.realpath(path):
            raise UsageError(f"{path} would be written over {destination}, which is also an input")
    return chosen


def choices(kind: type[Choice], given: Words) -> frozenset[Choice]:
    """Members of `kind`, from names that may be joined by commas."""
    joined = given if isinstance(given, str) else ",".join(given)
    names = joined.replace(",", " ").replace(";", " ").lower().split()
    for name in names:
        if name not in list(kind):
            raise UsageError(f"unknown {kind.__name__.lower()} {name!r}: choose from {', '.join(kind)}")
    return frozenset(map(kind, names))


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise UsageError(f"the number of jobs must be at least 1, not {jobs}")
