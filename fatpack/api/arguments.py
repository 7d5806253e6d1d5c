"""Turn what the caller passed into inputs, destinations and settings."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import partial, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from fatpack.core.errors import FatpackError, UsageError
from fatpack.core.failures import explained
from fatpack.formats.archives.kinds import SUFFIXES, suffixes_like
from fatpack.scan.exclusions import Patterns
from fatpack.scan.packages import is_archive

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Words = str | Iterable[str]
Choice = TypeVar("Choice", bound=StrEnum)
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)([kmgt]?)(ib|i|b|)")
_TIME = re.compile(r"([0-9]*\.?[0-9]+)(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?|$)")
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "": 1}
_LONGEST_BUDGET = 20 * 24 * 3600.0  # A wait in milliseconds must fit in 32 bits.


def system_errors() -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A decorator for public functions: they raise nothing but `FatpackError`."""
    return _guarded


def _guarded(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """What is the caller's own passes: the error of a wrong call, or one with which `progress` ends a run."""

    @wraps(function)
    def guarded(*given: Any, **options: Any) -> Result:
        own: list[Exception] = []
        if "progress" in options:
            options["progress"] = partial(_noting_errors, own, options["progress"])
        try:
            return function(*given, **options)
        except Exception as error:
            is_wrong_call = error.__traceback__ and not error.__traceback__.tb_next
            if isinstance(error, FatpackError) or error in own or is_wrong_call:
                raise
            raise explained(error) from error

    return guarded


def _noting_errors(errors: list[Exception], function: Callable[..., None], *given: object) -> None:
    try:
        function(*given)
    except Exception as error:
        errors.append(error)
        raise


def words(given: Words) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def input_paths(paths: Paths, exclude: Patterns) -> list[Path]:
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given:
        raise UsageError("no file given")
    return exclude.without(list(dict.fromkeys(given)))


def destinations(inputs: Sequence[Path], output: PathLike | None) -> dict[Path, Path]:
    """Where each input goes. Of several names for one file that is changed in place, the first is kept."""
    if output is None:
        first_names = {os.path.realpath(path): path for path in reversed(inputs)}
        trees = [real for real, path in first_names.items() if path.is_dir()]
        outermost = {
            it for real, it in first_names.items() if not any(_is_below(real, tree) for tree in trees)
        }
        return {path: path for path in inputs if path in outermost}
    if not os.fspath(output):
        raise UsageError("the output path is empty")

    out = output_path(output)
    if len(inputs) > 1 or (inputs and _names_a_folder(output, inputs[0])):
        if out.exists() and not out.is_dir():
            raise UsageError(f"{out} is a file, and a directory is needed for the output")
        chosen = {path: out / Path(os.path.abspath(path)).name for path in inputs}
    else:
        chosen = dict.fromkeys(inputs, out)

    check_destinations(chosen)
    return chosen


def check_destinations(chosen: Mapping[Path, Path]) -> None:
    """By their inputs."""
    read = {os.path.realpath(path) for path in chosen}
    written: dict[str, Path] = {}
    for path, destination in chosen.items():
        real = os.path.realpath(destination)
        _check_can_take(path, destination)
        if written.setdefault(real, path) != path:
            raise UsageError(f"{written[real]} and {path} would both be written to {destination}")
        if real in read and real != os.path.realpath(path):
            raise UsageError(f"{path} would be written over {destination}, which is also an input")


def output_path(output: PathLike) -> Path:
    try:
        os.stat(output)
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise UsageError(f"{os.fspath(output)} leads into a loop of symbolic links") from None
    return Path(output)


def _names_a_folder(output: PathLike, input: Path) -> bool:
    """A directory's output is its copy. A package's is a folder, unless it is named like one."""
    if input.is_dir():
        return False
    if is_folder(output) or not is_archive(input):
        return is_folder(output)
    name, own = Path(output).name, suffixes_like(input.name)
    if input.name.endswith((".whl", "deb")):
        own = (".whl", ".deb")
    elif own and name.endswith(SUFFIXES) and not name.endswith(own):
        problem = f"fatpack keeps the format and the compression of {input.name}, so {name} would be misnamed"
        raise UsageError(f"{problem}; end it in {own[0]}, or name a folder")
    return not name.endswith((*filter(None, [input.suffix]), *(own or SUFFIXES)))


def is_folder(output: PathLike) -> bool:
    return Path(output).is_dir() or os.fspath(output).endswith(("/", os.sep))


def _check_can_take(path: Path, destination: Path) -> None:
    real, source = os.path.realpath(destination), os.path.realpath(path)
    if not path.is_dir():
        if os.path.lexists(real) and not os.path.isfile(real):
            raise UsageError(f"{destination} exists and is not a regular file")
    elif _is_below(real, source):
        raise UsageError(f"the copy of {path} cannot go inside it, to {destination}")


def _is_below(path: str, folder: str) -> bool:
    return path != folder and Path(path).is_relative_to(folder)


def choices(kind: type[Choice], given: Words) -> frozenset[Choice]:
    """Members of `kind`, from names that may be joined by commas."""
    joined = given if isinstance(given, str) else ",".join(given)
    names = joined.replace(",", " ").replace(";", " ").lower().split()
    for name in names:
        if name not in list(kind):
            raise UsageError(f"unknown {kind.__name__.lower()} {name!r}: choose from {', '.join(kind)}")
    return frozenset(map(kind, names))


def choice(kind: type[Choice], given: str) -> Choice:
    chosen = choices(kind, given)
    if len(chosen) != 1:
        raise UsageError(f"{kind.__name__.lower()} takes one of {', '.join(kind)}")
    return next(iter(chosen))


def check_told_where(output: PathLike | None, in_place: bool, dry_run: bool) -> None:
    if output is not None and in_place:
        raise UsageError("give -o OUT or --in-place, not both")
    if output is None and not in_place and not dry_run:
        raise UsageError("this cannot be undone, so say where to write: -o OUT or --in-place")


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise UsageError(f"the number of jobs must be at least 1, not {jobs}")


def version_label(text: str) -> str:
    label = re.sub("[-_]", ".", text.strip().removeprefix("+").lower())
    if not re.fullmatch(r"[a-z0-9]+(\.[a-z0-9]+)*", label):
        raise UsageError(f"{text!r} is no local version: use letters, digits and dots, as in gfx1031.1")
    return ".".join(part.lstrip("0") or "0" if part.isdigit() else part for part in label.split("."))


def source_date_epoch() -> int | None:
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if text and not re.fullmatch("-?[0-9]{1,18}", text):
        raise UsageError(f"SOURCE_DATE_EPOCH must be a number of seconds, not {text!r}")
    return int(text) if text else None


def byte_count(size: int | str) -> int:
    """MB is a million bytes. MiB, and M alone, are 1,048,576."""
    match = _SIZE.fullmatch(re.sub(r"[\s_]", "", str(size)).lower())
    if match is None:
        raise UsageError(f"{size!r} is no size: write it as 100MiB, 1.5GB or a number of bytes")
    number, prefix, unit = match.groups()
    base: int = (1000 if unit == "b" else 1024) ** " kmgt".index(prefix or " ")
    return round(float(number) * base)


def seconds(time: float | str) -> float:
    text = re.sub(r"\s", "", time).lower() if isinstance(time, str) else f"{time:f}"
    total = sum(float(number) * _SECONDS_IN[unit[:1]] for number, unit in _TIME.findall(text))
    if _TIME.sub("", text) or re.search("[hm][a-z]*[0-9.]+$", text) or not total:  # Is 1h30 ninety minutes?
        raise UsageError(f"{time!r} is no time budget: write one above zero, as 90, 90s, 5m or 1h30m")
    return min(total, _LONGEST_BUDGET)


def release(text: str | float, what: str, example: str) -> tuple[int, ...]:
    match = re.fullmatch(r"(?:rocm|v|r)?[ -]?([0-9]{1,4}(?:\.[0-9]{1,4}){0,2})", str(text).strip().lower())
    if match is None:
        raise UsageError(f"{text!r} is no {what} version: write it as {example}")
    return (*map(int, match[1].split(".")), 0)[: max(2, match[1].count(".") + 1)]
