"""One package of a batch, from its task to its row of the report."""

from __future__ import annotations

import hashlib
import os
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from fatpack.api import arguments
from fatpack.api.report import Status
from fatpack.api.settings import Settings
from fatpack.core.errors import FatpackError
from fatpack.core.model import Problem
from fatpack.drafting.draft import open_draft
from fatpack.execute.workers import Workers
from fatpack.operations.add_target import Addition
from fatpack.operations.apply import carry_out, check_settings
from fatpack.progress import silent

_TIMEOUT_SECONDS = 24 * 3600  # Each job within a package has its own, much shorter.


@dataclass(frozen=True)
class Task:
    packages: dict[str, Path]  # One, or those that are changed together.
    output: Path  # Of the whole batch.
    settings: Settings
    epoch: int | None
    cache: Path | None
    jobs: int | None


@dataclass(frozen=True)
class Artefact:
    size: int
    sha256: str


@dataclass(frozen=True)
class BatchedPackage:
    path: str  # From the directory that was named.
    status: Status
    problems: tuple[Problem, ...]
    output: str | None = None  # From the output directory. None if it failed.
    added: tuple[Addition, ...] = ()
    before: Artefact | None = None
    after: Artefact | None = None


def run_isolated(task: Task, workers: Workers | None = None) -> list[BatchedPackage]:
    """In a child, so that even a crash costs only this task."""
    with nullcontext(workers) if workers else closing(Workers(tidy=True)) as children:
        try:
            return children.call(", ".join(task.packages), _TIMEOUT_SECONDS, _run, task)
        except FatpackError as error:
            return failure(task, error)


def failure(task: Task, error: FatpackError) -> list[BatchedPackage]:
    problems = (Problem(error.code, error.message),)
    return [BatchedPackage(name, Status(error.status), problems) for name in task.packages]


def artefact(path: Path) -> Artefact | None:
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return Artefact(path.stat().st_size, hashlib.file_digest(stream, "sha256").hexdigest())


def is_written(package: BatchedPackage, output: Path) -> bool:
    return bool(package.output and package.after and artefact(output / package.output) == package.after)


@arguments.system_errors()
def _run(task: Task) -> list[BatchedPackage]:
    os.environ["SOURCE_DATE_EPOCH"] = "" if task.epoch is None else str(task.epoch)
    before, settings = {name: artefact(path) for name, path in task.packages.items()}, task.settings
    places = {path: task.output / name for name, path in task.packages.items()}
    with open_draft(
        list(places), places, settings.exclude, task.jobs, False, silent, settings.local_version
    ) as draft:
        report = carry_out(draft, settings, check_settings(settings), task.cache or False)
    rows = []
    for (name, path), item in zip(task.packages.items(), draft.items, strict=True):
        others = tuple(str(it) for it in places if it != path)
        problems = tuple(it for it in report.problems if not it.message.startswith(others))
        if report.status is Status.FAILED:
            rows.append(BatchedPackage(name, report.status, problems or report.problems))
            continue
        added = tuple(it for file in report.files if not file.path.startswith(others) for it in file.added)
        written, after = item.destination.relative_to(task.output).as_posix(), artefact(item.destination)
        rows.append(BatchedPackage(name, report.status, problems, written, added, before[name], after))
    return rows
