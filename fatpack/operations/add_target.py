"""`fatpack add-target`: scan, plan, build, stage, verify, rename."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fatpack.core.errors import RefusedError, UsageError
from fatpack.core.model import Method, Problem, Waiver
from fatpack.core.target import Target
from fatpack.core.target_names import parse_target, parse_targets
from fatpack.execute.jobs import open_runner
from fatpack.execute.pool import thread_pool
from fatpack.operations import arguments
from fatpack.operations.additions import Addition, Outcome, notices, said_once, sum_up
from fatpack.operations.arguments import PathLike, Paths, Words
from fatpack.operations.building import Made, build_all
from fatpack.operations.guards import guard
from fatpack.operations.planning import FilePlan, plan_file
from fatpack.operations.recording import read_history, with_additions
from fatpack.operations.report import Report, distinct, status_of
from fatpack.progress import Progress, silent
from fatpack.recompile.recipe import Policy
from fatpack.rewrite.results import stage_input
from fatpack.rewrite.spool import open_spool
from fatpack.rewrite.transaction import Transaction
from fatpack.scan.inputs import Input, open_input
from fatpack.scan.model import LONE_IMAGES


@dataclass(frozen=True)
class ChangedFile:
    path: str
    output: str
    added: tuple[Addition, ...]
    covered: tuple[str, ...]  # The wanted targets for which it had code already.


@dataclass(frozen=True)
class _InputPlan:
    input: Input
    files: tuple[FilePlan, ...]

    @property
    def changing(self) -> dict[int, FilePlan]:
        return {index: plan for index, plan in enumerate(self.files) if plan.tasks}


@arguments.system_errors()
def add_target(
    paths: Paths,
    targets: Words,
    *,
    output: PathLike | None = None,
    source: str | None = None,
    methods: Words | None = None,
    allow: Words = (),
    exclude: Words = (),
    dry_run: bool = False,
    jobs: int | None = None,
    cache: bool = True,
    progress: Progress = silent,
) -> Report[ChangedFile]:
    """Give every fat binary in `paths` code for `targets`. If anything is refused, nothing is written."""
    wanted = parse_targets(targets)
    policy = _policy(source, methods, allow)
    arguments.check_jobs(jobs)
    destinations = arguments.destinations(arguments.input_paths(paths, exclude), output)

    with ExitStack() as stack:
        transaction = Transaction(stack)
        plans = {path: _plan(stack, transaction, path, wanted, policy) for path in destinations}
        changing = {(path, n): file for path, plan in plans.items() for n, file in plan.changing.items()}
        if output is None:
            _check_can_change_in_place(changing.values())
        to_write = {} if dry_run else changing
        # Hashing an input takes as long as all the rest, so it starts first.
        background = stack.enter_context(thread_pool(1))
        histories = {key: background.submit(read_history, file.file) for key, file in to_write.items()}
        problems = [note for plan in plans.values() for note in _notes(plan, wanted, policy)]

        made: dict[tuple[Path, int], list[Made]] = {}
        if to_write:
            spool = stack.enter_context(open_spool(destinations[next(iter(to_write))[0]]))
            with open_runner(jobs, use_cache=cache) as runner:
                tasks = [task for file in to_write.values() for task in file.tasks]
                results = iter(build_all(tasks, runner, spool, progress))
            made = {key: [next(results) for _ in file.tasks] for key, file in to_write.items()}
        for done, (path, plan) in enumerate({} if dry_run else plans.items()):
            if to_write:
                progress("writing", done, len(plans))
            rewritten = {
                n: with_additions(file.file, made[path, n], histories[path, n].result(), spool)
                for n, file in plan.changing.items()
            }
            problems += stage_input(transaction, plan.input, destinations[path], rewritten)
        transaction.commit()
        if to_write:
            progress("writing", len(plans), len(plans))

    files = []
    for path, plan in plans.items():
        results_here = [each for n in plan.changing for each in made.get((path, n), ())]
        name, added = plan.input.name, sum_up(_planned(plan) if dry_run else map(_outcome, results_here))
        problems += said_once(name, (warning for each in results_here for warning in each.warnings))
        problems += notices(name, destinations[path], added)
        files.append(ChangedFile(name, str(destinations[path]), added, _covered(plan, wanted)))
    return Report(status_of(has_work=bool(changing), dry_run=dry_run), distinct(problems), tuple(files))


def _policy(source: str | None, methods: Words | None, allow: Words) -> Policy:
    chosen = frozenset(Method) if methods is None else arguments.choices(Method, methods)
    if not chosen:
        raise UsageError(f"no method given: choose from {', '.join(Method)}")
    return Policy(None if source is None else parse_target(source), chosen, arguments.choices(Waiver, allow))


def _plan(
    stack: ExitStack, transaction: Transaction, path: Path, wanted: Sequence[Target], policy: Policy
) -> _InputPlan:
    input = stack.enter_context(open_input(path))
    transaction.watch(input.source)
    return _InputPlan(input, tuple(plan_file(file, wanted, policy) for file in input.files))


def _notes(plan: _InputPlan, wanted: Sequence[Target], policy: Policy) -> Iterator[Problem]:
    name = plan.input.name
    vendors = {vendor for file in plan.input.files for fatbin in file.fatbins for vendor in fatbin.vendors}
    if foreign := [str(target) for target in wanted if vendors and target.vendor not in vendors]:
        message = f"{name} has code only for {vendors.pop()} GPUs, which cannot serve {', '.join(foreign)}"
        if len(foreign) == len(wanted):
            raise RefusedError(message, "other-vendor")
        yield Problem("other-vendor", message)
    yield from (note for file in plan.files for note in file.notes)
    yield from guard(plan.input, plan.files, policy)


def _covered(plan: _InputPlan, wanted: Sequence[Target]) -> tuple[str, ...]:
    served = {target for file in plan.files for target in file.served}
    needed = {target for file in plan.files for target in file.needed}
    return tuple(str(target) for target in wanted if target in served - needed)


def _check_can_change_in_place(plans: Iterable[FilePlan]) -> None:
    for plan in plans:
        if plan.file.kind in LONE_IMAGES:
            raise UsageError(
                f"{plan.file.name} is a lone image, which cannot hold a second target; "
                "give -o, and the result will be a fat binary"
            )


def _planned(plan: _InputPlan) -> Iterator[Outcome]:
    tasks = (task for file in plan.files for task in file.tasks)
    return (Outcome(task.step.recipes[0], task.floor(task.step.recipes[0])) for task in tasks)


def _outcome(made: Made) -> Outcome:
    return Outcome(made.recipe, made.task.floor(made.recipe), made.change)
