"""What every operation returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from fatpack.core.errors import FatpackError, InputError, RefusedError, ToolError, UsageError
from fatpack.core.model import Problem

File = TypeVar("File", covariant=True)


class Status(StrEnum):
    OK = "ok"
    NOTHING_TO_DO = "nothing-to-do"
    PLANNED = "planned"  # A dry run found work to do.
    FAILED = "failed"  # `check` or `verify` says no.
    # A batch has the status of its worst package. Elsewhere these are exceptions.
    USAGE_ERROR = UsageError.status
    REFUSED = RefusedError.status
    BAD_INPUT = InputError.status
    ERROR = ToolError.status

    @property
    def exit_code(self) -> int:
        errors = {kind.status: kind.exit_code for kind in FatpackError.__subclasses__()}
        return errors.get(self, int(self is Status.FAILED))


@dataclass(frozen=True)
class Report(Generic[File]):
    """`--json` prints exactly these fields, after `schema`."""

    status: Status
    problems: tuple[Problem, ...]
    files: tuple[File, ...]


@dataclass(frozen=True)
class Written:
    """One of the paths that were named, and what became of it."""

    path: str
    output: str
    size: int
    new_size: int | None  # None in a dry run.


@dataclass(frozen=True)
class Changes(Report[File]):
    outputs: tuple[Written, ...]


def status_of(*, has_work: bool, dry_run: bool = False) -> Status:
    return Status.NOTHING_TO_DO if not has_work else Status.PLANNED if dry_run else Status.OK


def distinct(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(dict.fromkeys(problems))
