"""What every operation returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from fatpack.core.model import Problem

File = TypeVar("File", covariant=True)


class Status(StrEnum):
    OK = "ok"
    NOTHING_TO_DO = "nothing-to-do"
    PLANNED = "planned"  # A dry run found work to do.
    FAILED = "failed"  # `verify` says no.


@dataclass(frozen=True)
class Report(Generic[File]):
    """`--json` prints exactly these fields, after `schema`."""

    status: Status
    problems: tuple[Problem, ...]
    files: tuple[File, ...]


def status_of(*, has_work: bool, dry_run: bool = False) -> Status:
    return Status.NOTHING_TO_DO if not has_work else Status.PLANNED if dry_run else Status.OK


def distinct(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(dict.fromkeys(problems))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
