"""`fatpack add-target`: scan, plan, build, stage, verify, rename."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fatpack.core.errors import UsageError
from fatpack.core.model import Method, Waiver
from fatpack.core.target import Target
from fatpack.core.target_names import parse_target, parse_targets
from fatpack.execute.jobs import open_runner
from fatpack.execute.pool import thread_pool
from fatpack.operations import arguments
from fatpack.operations.additions import Addition, Outcome, notices, said_once, sum_up
from fatpack.operations.arguments import PathLike, Paths, Words
from fatpack.operations.building import Made, build_all
from fatpack.operations.planning import FilePlan, guard_host_dispatch, plan_file
from fatpack.operations.recording import read_history, stage_additions
from fatpack.operations.report import Report, distinct, status_of
from fatpack.progress import Progress, silent
from fatpack.recompile.planner import Policy
from fatpack.rewrite.spool import open_spool
from fatpack.rewrite.transaction import Transaction
from fatpack.scan import FileKind, open_file


@dataclass(frozen=True)
class ChangedFile:
    path: str
    output: str
    added: tuple[Addition, ...]
    covered: tuple[str, ...]  # The wanted targets for which it had code already.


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
        changing = {path: plan for path, plan in plans.items() if plan.tasks}
        if output is None:
            _check_can_change_in_place(changing.values())
        to_write = {} if dry_run else changing
        # Hashing an input takes as long as all the rest, so it starts first.
        background = stack.enter_context(thread_pool(1))
        histories = {path: background.submit(read_history, plan.file) for path, plan in to_write.items()}
        problems = [note for plan in plans.values() for note in plan.notes]
        for plan in changing.values():
            problems += guard_host_dispatch(plan.file, policy)

        made: dict[Path, list[Made]] = {}
        if to_write:
            spool = stack.enter_context(open_spool(destinations[next(iter(to_write))]))
            with open_runner(jobs, use_cache=cache) as runner:
                tasks = [task for plan in to_write.values() for task in plan.tasks]
                results = iter(build_all(tasks, runner, spool, progress))
            for done, (path, plan) in enumerate(to_write.items()):
                progress("writing", done, len(to_write))
                made[path] = [next(results) for _ in plan.tasks]
                history, destination = histories[path].result(), destinations[path]
                problems += stage_additions(transaction, plan.file, destination, made[path], history, spool)
            progress("writing", len(to_write), len(to_write))
        if not dry_run:
            for path in (path for path in plans if path not in changing):
                problems += transaction.stage_unchanged(plans[path].file.source, destinations[path])
            transaction.commit()

    files = []
    for path, plan in plans.items():
        name, added = plan.file.name, sum_up(_outcomes(plan, made.get(path)))
        problems += said_once(name, (warning for each in made.get(path, ()) for warning in each.warnings))
        problems += notices(name, destinations[path], added)
        files.append(ChangedFile(name, str(destinations[path]), added, tuple(map(str, plan.covered))))
    return Report(status_of(has_work=bool(changing), dry_run=dry_run), distinct(problems), tuple(files))


def _policy(source: str | None, methods: Words | None, allow: Words) -> Policy:
    chosen = frozenset(Method) if methods is None else arguments.choices(Method, methods)
    if not chosen:
        raise UsageError(f"no method given: choose from {', '.join(Method)}")
    return Policy(None if source is None else parse_target(source), chosen, arguments.choices(Waiver, allow))


def _plan(
    stack: ExitStack, transaction: Transaction, path: Path, wanted: Sequence[Target], policy: Policy
) -> FilePlan:
    file = stack.enter_context(open_file(path))
    transaction.watch(file.source)
    return plan_file(file, wanted, policy)


def _check_can_change_in_place(plans: Iterable[FilePlan]) -> None:
    for plan in plans:
        if plan.file.kind is FileKind.CODE_OBJECT:
            raise UsageError(
                f"{plan.file.name} is a lone code object, which cannot hold a second target; "
                "give -o, and the result will be a bundle"
            )


def _outcomes(plan: FilePlan, made: Sequence[Made] | None) -> list[Outcome]:
    if made is None:
        return [Outcome(task.step.recipes[0], task.floor(task.step.recipes[0])) for task in plan.tasks]
    return [Outcome(each.recipe, each.task.floor(each.recipe), each.change) for each in made]
