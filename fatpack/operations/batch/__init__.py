"""`fatpack batch`: apply the same settings to every package of a repository."""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from concurrent.futures import as_completed
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from fatpack.api import arguments
from fatpack.api.arguments import PathLike, Paths
from fatpack.api.report import Report
from fatpack.api.settings import Settings
from fatpack.core.errors import ToolError, UsageError
from fatpack.core.model import Problem
from fatpack.core.pool import job_count, thread_pool
from fatpack.execute import toolchain
from fatpack.execute.cache import chosen_directory
from fatpack.execute.cluster import run_on_cluster
from fatpack.execute.workers import Workers
from fatpack.formats.archives import kinds
from fatpack.formats.archives.tree import read_tree
from fatpack.names import doubtful_versions
from fatpack.operations.apply import NO_TARGETS, check_settings
from fatpack.operations.batch.families import families
from fatpack.operations.batch.names import check_new_names
from fatpack.operations.batch.resume import REPORT_NAME, Ledger
from fatpack.operations.batch.tasks import BatchedPackage, Task, failure, is_written, run_isolated
from fatpack.progress import Progress, silent
from fatpack.rewrite.locks import Lock
from fatpack.scan.exclusions import UNUSED, Patterns
from fatpack.scan.unreadable import Unreadable


@dataclass(frozen=True)
class BatchReport(Report[BatchedPackage]):
    report: str  # Where it is kept, for the next run.
    resumed: tuple[str, ...]  # The packages that an earlier run had finished.


@arguments.system_errors()
def batch(
    paths: Paths,
    settings: Settings,
    output: PathLike,
    *,
    scheduler: str | None = None,
    jobs: int | None = None,
    cache: bool | PathLike = True,
    progress: Progress = silent,
) -> BatchReport:
    """`paths` are packages, or directories of them. A package that fails is reported, and the rest go on.

    The workers of a Dask `scheduler` must see the packages, the output and the cache at the same paths.
    """
    orders, out = check_settings(settings), Path(os.path.abspath(arguments.output_path(output)))
    if orders.lack_targets:
        raise UsageError(NO_TARGETS, "settings")
    arguments.check_jobs(jobs)
    patterns = Patterns(settings.exclude)
    packages = _find_packages(arguments.input_paths(paths, patterns), out, patterns)
    if settings.local_version is not None:
        check_new_names(packages, out, arguments.version_label(settings.local_version))
    # `native` means this machine's GPUs, and the epoch this process's.
    named = tuple(doubtful_versions(settings.targets) or map(str, orders.wanted))
    settings, epoch = replace(settings, targets=named), arguments.source_date_epoch()
    shared = chosen_directory(cache)
    notes: list[Problem] = []
    with closing(Lock()) as lock, closing(Ledger(out, (settings, epoch, toolchain.describe()))) as ledger:
        lock.take([out / REPORT_NAME])  # Each package's process locks what it writes.
        out.mkdir(parents=True, exist_ok=True)
        finished = set(ledger.resume(packages))
        due = [it for it in families(packages) if not it.keys() <= finished]
        resumed = tuple(sorted(finished.difference(*due)))
        threads = None if scheduler else max(1, job_count(jobs) // max(1, len(due)))
        due.sort(key=lambda it: -sum(map(_size, it.values())))
        tasks = [Task(it, out, settings, epoch, shared, threads) for it in due]
        progress("packages", 0, len(tasks))
        results = _on_cluster(scheduler, tasks, notes) if scheduler and tasks else _locally(tasks, jobs)
        with closing(results):
            for done, result in enumerate(results, 1):
                for row in result:
                    ledger.add(row)
                progress("packages", done, len(tasks))
        report = ledger.report()
    notes += (it for it in patterns.warnings() if all(it in row.problems for row in report.files))
    rows = tuple(  # A pattern need not match in every package.
        replace(row, problems=tuple(it for it in row.problems if it.code != UNUSED)) for row in report.files
    )
    return BatchReport(report.status, (*report.problems, *notes), rows, str(out / REPORT_NAME), resumed)


def _find_packages(paths: Sequence[Path], out: Path, patterns: Patterns) -> dict[str, Path]:
    """By their paths from the directory that was named."""
    found: dict[str, Path] = {}
    for path in (Path(os.path.abspath(path)) for path in paths):
        root, names = path.parent, [path.name]
        if path.is_dir():
            tree = read_tree(path)
            excluded = patterns.in_tree(tree)
            Unreadable(tree, excluded).refuse(only_folders=True)  # A package fails by itself.
            root, names = path, list(filter(_is_batched, (*tree.files, *tree.links)))
        else:
            path.stat()
            excluded = patterns.among(names)
        if out.resolve() == root.resolve():
            raise UsageError(f"a batch keeps its inputs, so its output cannot be {root}")
        is_output_inside = out.resolve().is_relative_to(root.resolve())
        for name in (name for name in names if name not in excluded):
            if is_output_inside and (root / name).parent.resolve().is_relative_to(out.resolve()):
                continue
            if found.setdefault(name, root / name) != root / name:
                raise UsageError(f"{found[name]} and {root / name} would both be written to {out / name}")
    return dict(sorted(found.items()))


def _is_batched(name: str) -> bool:
    kind = kinds.kind_by_suffix(name)
    return kind is not None and not kind.why_unwritable


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _locally(tasks: Sequence[Task], jobs: int | None) -> Generator[list[BatchedPackage]]:
    with closing(Workers(tidy=True)) as workers, thread_pool(jobs) as pool:
        try:
            futures = [pool.submit(run_isolated, task, workers) for task in tasks]
            yield from (future.result() for future in as_completed(futures))
        finally:
            workers.stop()  # Before the pool waits for its threads.


def _on_cluster(
    scheduler: str, tasks: Sequence[Task], notes: list[Problem]
) -> Generator[list[BatchedPackage]]:
    for task, result in run_on_cluster(scheduler, run_isolated, tasks, notes):
        if isinstance(result, ToolError):
            yield failure(task, result)
        elif any(it.output and not is_written(it, task.output) for it in result):
            yield failure(
                task, ToolError("its worker wrote it to a disk that this machine does not share", "io")
            )
        else:
            yield result
