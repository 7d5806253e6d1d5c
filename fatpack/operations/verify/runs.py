"""`verify --run`. The kernels of all files share one time budget, so those files are open together."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from fatpack.api.runs import Run
from fatpack.core.model import Problem
from fatpack.execute.cache import JobCache
from fatpack.execute.card import Card
from fatpack.formats.spool import Spool
from fatpack.progress import Progress
from fatpack.running import summary
from fatpack.running.emulated import emulate
from fatpack.running.orders import Orders
from fatpack.running.replayed import Replay
from fatpack.running.selection import select
from fatpack.running.subjects import Subject, added_to
from fatpack.scan import kpack
from fatpack.scan.exclusions import Patterns
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import is_made, sets_of
from fatpack.scan.loose import is_device_code
from fatpack.scan.packages import Package, is_archive, open_package

_NOTHING_RUN = Problem("nothing-run", "no kernel was run, since fatpack has added none here")


@dataclass(frozen=True)
class Runs:
    subjects: Sequence[Subject]
    seconds: float
    jobs: int | None
    replay: Replay | None

    def run(self, cache: JobCache | None, progress: Progress) -> tuple[dict[str, list[Run]], list[Problem]]:
        """The runs are by the files' names."""
        deadline = time.monotonic() + self.seconds
        outcomes = emulate(
            self.subjects, self.seconds / (2 if self.replay else 1), self.jobs, cache, progress
        )
        if self.replay:
            self.replay.run(outcomes, deadline, progress)
        runs, problems = dict[str, list[Run]](), list[Problem]()
        for (file, _), group in summary.by_target(self.subjects).items():
            run = summary.sum_up(group, outcomes)
            problems += summary.problems(file, run)
            if self.replay and (device := self.replay.sum_up(group)):
                run = replace(run, device=device)
                problems += summary.device_problems(file, run.target, device)
            runs.setdefault(file, []).append(run)
        return runs, problems if self.subjects else [_NOTHING_RUN]


def _neighbours(package: Package, input: Input, lone: Callable[[], list[Input]]) -> list[Input]:
    """Where the donor of a file that fatpack made may be: in its set, or else in any other kernel file."""
    if not any(map(is_made, input.files)):
        return []
    if package.members is None:
        return lone()
    own = (it for it in sets_of(package) if any(file.input is input for file in it.files))
    in_set = [file.input for files in own for file in files.published]
    return in_set or [it for it in package.inputs if is_device_code(it) and it.has_gpu_code]


@contextmanager
def open_runs(paths: Sequence[Path], exclude: Patterns, orders: Orders, jobs: int | None) -> Iterator[Runs]:
    with ExitStack() as stack:
        card = stack.enter_context(closing(Card())) if orders.on_device else None
        gpus = card.gpus() if card else ()
        subjects: list[Subject] = []
        spool = stack.enter_context(closing(Spool()))

        @cache
        def lone() -> list[Input]:
            files = (it for it in paths if it.is_file() and not is_archive(it))
            opened = (stack.enter_context(open_package(it, exclude, jobs, lists_damage=True)) for it in files)
            return [
                it for package in opened for it in package.inputs if is_device_code(it) and it.has_gpu_code
            ]

        held = []
        for path in paths:
            own, used = stack.enter_context(ExitStack()), spool.size
            package = own.enter_context(open_package(path, exclude, jobs, spool=spool, lists_damage=True))
            if package.kpack_parts:
                held.append(package)
                continue
            known = {subject.file for subject in subjects}  # A file may be named, and its directory too.
            new = (input for input in package.inputs if input.name not in known)
            found = [it for input in new for it in added_to(input, _neighbours(package, input, lone))]
            subjects += found
            if not found:
                own.close()
                spool.truncate(used)
        joined = {it.name: it for package in kpack.linked(held) for it in package.inputs}
        known = {subject.file for subject in subjects}
        subjects += (it for name, input in joined.items() if name not in known for it in added_to(input))
        subjects = select(subjects, orders.patterns)
        yield Runs(subjects, orders.seconds, jobs, Replay(card, gpus, subjects) if card else None)
