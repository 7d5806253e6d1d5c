"""`fatpack add-target`: scan, plan, build, validate, stage, verify, rename."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, product
from typing import TYPE_CHECKING

from fatpack.api import arguments
from fatpack.api.arguments import PathLike, Paths, Words
from fatpack.api.report import Changes, Status, Written, distinct
from fatpack.api.runs import Run
from fatpack.core.errors import UsageError
from fatpack.core.model import Method, Problem, Waiver
from fatpack.core.pool import thread_pool
from fatpack.core.target import Target
from fatpack.drafting.added import Histories, with_additions
from fatpack.drafting.attempts import as_rehearsed, first_to_succeed, rehearse
from fatpack.drafting.draft import Draft, Item, open_draft
from fatpack.drafting.images import Made, all_made, build_all
from fatpack.drafting.new_files import add_new_files
from fatpack.drafting.own_folders import OwnFolder, set_apart
from fatpack.execute.cache import chosen_cache
from fatpack.execute.jobs import open_runner
from fatpack.execute.rehearsal import open_rehearsal
from fatpack.names import check_versions, parse_target, parse_targets
from fatpack.operations.add_target import lone_files
from fatpack.operations.add_target.hindrances import hindrances, remaining_blockers
from fatpack.operations.add_target.ptx_bundles import (
    Port,
    is_port,
    make_ports,
    plan_ports,
    stage_ports,
    warnings_of,
)
from fatpack.operations.add_target.summary import Addition as Addition
from fatpack.operations.add_target.summary import notices as notices
from fatpack.operations.add_target.summary import runtime_floor as runtime_floor
from fatpack.operations.add_target.summary import said_once as said_once
from fatpack.operations.add_target.summary import sum_up as sum_up
from fatpack.operations.check import Finding
from fatpack.planning import kernel_files, kernel_sets, known_faults
from fatpack.planning.binaries import InputPlan, Task
from fatpack.planning.hollows import open_survey
from fatpack.planning.host_views import Barred, shown_names
from fatpack.planning.packages import PackagePlan, plan_packages
from fatpack.planning.runtimes import Need, RuntimeSurvey
from fatpack.progress import Progress, silent
from fatpack.recompile.recipe import Policy
from fatpack.rewrite.results import Rewritten
from fatpack.rewrite.views import with_view
from fatpack.running.orders import orders_for
from fatpack.scan.coverage import support
from fatpack.scan.inputs import Input
from fatpack.scan.loose import is_kernel_file
from fatpack.scan.model import LONE_IMAGES, ScannedFile

if TYPE_CHECKING:
    from fatpack.drafting.validated import Validator

_NOTHING_RUN = Problem(
    "nothing-run", "nothing was added, so no kernel was run; `fatpack verify --run` runs earlier additions"
)


@dataclass(frozen=True)
class ChangedFile:
    path: str
    output: str
    added: tuple[Addition, ...]
    covered: tuple[str, ...]  # The wanted targets for which it had code already.
    host_view: dict[str, str] = field(default_factory=dict)  # By GPU, the name that it now sees instead.
    runs: tuple[Run, ...] = ()  # With `validate`, one for each added target.
    is_new: bool = False  # Whether the output is a kernel file for the added GPU alone.


@dataclass(frozen=True)
class Additions(Changes[ChangedFile]):
    blockers: tuple[Finding, ...] = ()  # What `check` would still object to.


@dataclass(frozen=True)
class _Built:
    """Of one package."""

    made: dict[InputPlan, list[Made]]
    folders: list[OwnFolder]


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
    local_version: str | None = None,
    separate: bool = False,
    validate: bool = False,
    kernels: Words = (),
    time_budget: float | str | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    cache: bool | PathLike = True,
    progress: Progress = silent,
) -> Additions:
    """Give every fat binary in `paths` code for `targets`. If anything is refused, nothing is written.

    CUDA code cannot hold an AMD GPU's, so its PTX becomes HIP bundles at `output`.
    With `separate`, a lone kernel file gives a file of the same form that is for the new GPU alone.
    With `validate`, the new kernels are first run in the emulator. If one differs from its donor, the status
    is `failed` and nothing is written.
    """
    targets = arguments.words(targets)
    wanted, policy = parse_targets(targets), make_policy(source, methods, allow)
    validator = None
    if orders := orders_for("--validate", validate, kernels, time_budget):
        from fatpack.drafting.validated import Validator

        validator = Validator(orders, jobs, chosen_cache(cache), progress)
    with open_draft(paths, output, exclude, jobs, dry_run, progress, local_version) as draft:
        check_versions(targets, draft.vendors)
        present = [it for it in draft.items if lone_files.send_apart(it, wanted, separate=separate)]
        draft.items = [it for it in draft.items if it not in present]
        if is_port(draft, wanted):
            return Additions(
                **vars(_port(draft, plan_ports(draft, wanted, policy, output), cache, validator))
            )
        files, left = add_to(draft, draft.items, wanted, policy, cache, validator)
        covered = tuple(map(str, wanted))
        files += (ChangedFile(it.package.name, str(it.destination), (), covered) for it in present)
        if validator and validator.has_found_a_difference:
            return Additions(Status.FAILED, distinct(validator.problems), tuple(files), ())
        if validator and not dry_run:
            draft.problems += validator.problems if validator.runs else [_NOTHING_RUN]
        is_changed = any(item.repacking.version or item.files for item in draft.items)
        if any(item.package.kpack_parts for item in draft.items):
            from fatpack.drafting.kpack.outputs import set_device_wheels_apart

            set_device_wheels_apart(draft)
        has_work = is_changed or any(file.added or file.host_view for file in files)
        return Additions(**vars(draft.finish(files, has_work=has_work)), blockers=left)


def _port(
    draft: Draft, ports: Sequence[Port], cache: bool | PathLike, validator: Validator | None
) -> Changes[ChangedFile]:
    if not draft.dry_run:
        with open_runner(draft.jobs, chosen_cache(cache)) as runner:
            ports = make_ports(draft, ports, runner)
        if validator:  # It can only record that there is no machine code to compare them with.
            made = iter(
                validator.validated([(str(port.destination), 0, it) for port in ports for it in port.made])
            )
            ports = [replace(port, made=tuple(next(made) for _ in port.made)) for port in ports]
            draft.problems += validator.problems
        ports = stage_ports(draft, ports)
        draft.transaction.commit()
    files, outputs, runtimes = [], [], RuntimeSurvey()
    for port in ports:
        task, output, added = port.tasks[0], str(port.destination), sum_up(port.made or port.tasks)
        runs = validator.runs.get(output, ()) if validator else ()
        files.append(ChangedFile(task.file.name, output, added, (), runs=runs))
        outputs.append(Written(task.file.name, output, task.fatbin.stored.size, port.size))
        draft.problems += notices(output, added)
        gpu = task.step.result
        runtimes.note_need(Need(gpu, runtime_floor(added, gpu), folder=port.destination.parent))
    gpus = dict.fromkeys(port.tasks[0].step.result for port in ports)
    draft.problems += (warning for gpu in gpus for warning in runtimes.warnings(gpu))
    draft.problems += warnings_of(ports)
    return draft.report(files, outputs, has_work=True)


def make_policy(source: str | None, methods: Words | None, allow: Words) -> Policy:
    chosen = frozenset(Method) if methods is None else arguments.choices(Method, methods)
    if not chosen:
        raise UsageError(f"no method given: choose from {', '.join(Method)}")
    return Policy(None if source is None else parse_target(source), chosen, arguments.choices(Waiver, allow))


def add_to(
    draft: Draft,
    items: Sequence[Item],
    wanted: Sequence[Target],
    policy: Policy,
    cache: bool | PathLike,
    validator: Validator | None = None,
) -> tuple[list[ChangedFile], tuple[Finding, ...]]:
    """With the blockers that remain."""
    with thread_pool(1) as background:
        histories = Histories(background)
        for file in () if draft.dry_run else _likely_to_change(items, wanted):
            histories.of(file)
        plans, made = _plan_and_make(draft, items, wanted, policy, cache, histories, validator)
    runs, pairs = validator.runs if validator else {}, list(zip(items, plans, strict=True))
    if validator and validator.has_found_a_difference:
        inputs = {it.name: item for item in items for it in item.package.inputs}
        inputs |= {it.input.name: item for item, plan in pairs for it in plan.inputs}
        ran = [ChangedFile(at, it.output_of(at), (), (), runs=runs.get(at, ())) for at, it in inputs.items()]
        return ran, ()
    draft.problems += (note for plan in plans for note in plan.notes)
    for input in (input for item in items for input in item.package.inputs):
        if early := known_faults.early_translation(input, [target.processor for target in wanted]):
            draft.problems.append(Problem(known_faults.EARLY, f"{input.name}: {early}"))
    draft.problems += _warnings(made)
    files = []
    for item, plan in pairs:
        whole = ChangedFile(item.package.name, str(item.destination), (), tuple(map(str, plan.covered)))
        own = (each for it in plan.inputs for each in _sum_up(draft, item, it, made.get(it), wanted, runs))
        files += list(own) or [whole]
        if any(it.tasks for it in plan.inputs):
            draft.problems += lone_files.unopened(item.package, wanted)
    added = {file.path: file.added for file in files}
    left = tuple(dict.fromkeys(remaining_blockers(items, added, wanted)))
    draft.problems += hindrances(items, added, wanted, left)
    return files, left


def _warnings(made: Mapping[InputPlan, Sequence[Made]]) -> Iterator[Problem]:
    """A hundred kernel files would repeat one another, so their folder speaks for them."""
    groups: dict[str, list[Made]] = {}
    for plan, images in made.items():
        name, file = plan.input.name, posixpath.basename(plan.input.path or "")
        title = name.replace(f"/{file}", "") if is_kernel_file(plan.input) else name
        groups.setdefault(title, []).extend(images)
    for title, images in groups.items():
        yield from said_once(title, images)


def _likely_to_change(items: Sequence[Item], wanted: Sequence[Target]) -> Iterator[ScannedFile]:
    """Of the files that were named themselves. Much in a package is left alone."""
    named = (input for item in items for input in item.package.inputs if input.path is None)
    for file in (file for input in named for file in input.files):
        pairs = product(file.fatbins, wanted)
        if any(gpu.vendor in fatbin.vendors and not support(fatbin.images, gpu) for fatbin, gpu in pairs):
            yield file


def _plan_and_make(
    draft: Draft,
    items: Sequence[Item],
    wanted: Sequence[Target],
    policy: Policy,
    cache: bool | PathLike,
    histories: Histories,
    validator: Validator | None,
) -> tuple[list[PackagePlan], dict[InputPlan, list[Made]]]:
    def plan(barred: Barred) -> list[PackagePlan]:
        with open_survey() as survey:
            plans = plan_packages([item.package for item in items], wanted, policy, barred, survey)
        for item, plan in zip(items, plans, strict=True):
            for each in (it for it in plan.inputs if it.changing):
                _check_can_change_in_place(item, each.input)
        return plans

    def build(plans: list[PackagePlan]) -> list[_Built] | None:
        has_work = any(plan.supplies or any(it.changing for it in plan.inputs) for plan in plans)
        return (
            _build(draft, plans, policy, cache, histories, keeps_images=bool(validator)) if has_work else None
        )

    if draft.dry_run:
        with open_rehearsal() as runner:
            rehearsal = first_to_succeed(plan, lambda plans: rehearse(plans, policy, runner))
        draft.problems += rehearsal.notes
        return [as_rehearsed(it, rehearsal.result) for it in rehearsal.plans], {}
    attempt = first_to_succeed(plan, build)
    draft.problems += attempt.notes
    if (built := attempt.result) is None:
        return attempt.plans, {}
    plans = [replace(plan, inputs=tuple(it.made)) for plan, it in zip(attempt.plans, built, strict=True)]
    return plans, _compose(draft, items, built, histories, validator)


def _build(
    draft: Draft,
    plans: Sequence[PackagePlan],
    policy: Policy,
    cache: bool | PathLike,
    histories: Histories,
    *,
    keeps_images: bool,
) -> list[_Built]:
    inputs = [it for plan in plans for it in plan.inputs]
    for file in (file for it in inputs if not it.makes_files for file in it.changing.values()):
        histories.of(file.file)
    with open_runner(draft.jobs, chosen_cache(cache)) as runner:
        tasks = [task for it in inputs for task in it.tasks]
        keeps_images |= any(it.makes_files for it in inputs)
        results = iter(build_all(tasks, runner, draft.spool, draft.progress, keeps_images=keeps_images))
    outcomes = {it: [next(results) for _ in it.tasks] for it in inputs}
    built = [_Built({}, []) for _ in plans]
    owners = {it.input: own for plan, own in zip(plans, built, strict=True) for it in plan.inputs}
    for plan, own in zip(plans, built, strict=True):
        for supply in plan.supplies:  # Its library may be in another package.
            outcomes, folder = set_apart(supply, outcomes, policy, draft.spool)
            own.folders.extend(filter(None, [folder]))
            owners |= dict.fromkeys(folder.inputs if folder else (), own)
    for input, each in outcomes.items():
        owners[input.input].made[input] = list(all_made(each))
    return built


def _compose(
    draft: Draft,
    items: Sequence[Item],
    built: Sequence[_Built],
    histories: Histories,
    validator: Validator | None,
) -> dict[InputPlan, list[Made]]:
    made = {plan: images for each in built for plan, images in each.made.items()}
    if validator:
        placed = (zip(_places(plan), images, strict=True) for plan, images in made.items())
        checked = iter(validator.validated([(*place, it) for each in placed for place, it in each]))
        if validator.has_found_a_difference:
            return {}
        made = {plan: [next(checked) for _ in images] for plan, images in made.items()}
    for item, each in zip(items, built, strict=True):
        for folder in each.folders:  # First, since the library will be sent there.
            folder.add_to(item)
            title, libraries = item.output_of(folder.title), folder.supply.folder.libraries
            draft.problems += kernel_files.folder_warnings(title, folder.manifest, libraries)
        for plan in each.made:
            if plan.makes_files:
                add_new_files(item, made[plan])
            elif not plan.input.split:
                item.change(plan.input, dict(_with_images(draft, plan, iter(made[plan]), histories)))
        created = [(posixpath.dirname(plan.input.path or ""), plan.created) for plan in each.made]
        created += ((it.supply.folder.path, it.manifest.created) for it in each.folders)
        for place, copies in created:  # Last, since they say that the rest is there.
            for names in copies.items():
                item.copy(*(posixpath.join(place, it) for it in names))
    if any(plan.input.split for plan in made):
        from fatpack.drafting.kpack.additions import add_to_archives

        add_to_archives(draft, made, histories)
    return made


def _with_images(
    draft: Draft, plan: InputPlan, made: Iterator[Made], histories: Histories
) -> Iterator[tuple[int, Rewritten]]:
    shown = shown_names(plan.input) if plan.shown is None else plan.shown
    for index, file in plan.changing.items():
        images, past = [next(made) for _ in file.tasks], histories.of(file.file).result()
        viewed = with_view(file.file, shown, plan.view, plan.own_folders)
        yield index, with_additions(file.file, images, past, viewed, plan.created, draft.spool, draft.jobs)


def _places(plan: InputPlan) -> Iterator[tuple[str, int]]:
    """For each task, the input's name and the fat binary's number, counted through an archive's members."""
    firsts = accumulate((len(each.file.fatbins) for each in plan.files), initial=0)
    for each, first in zip(plan.files, firsts, strict=False):
        yield from ((plan.input.name, first + task.index) for task in each.tasks)


def _sum_up(
    draft: Draft,
    item: Item,
    plan: InputPlan,
    made: Sequence[Made] | None,
    wanted: Sequence[Target],
    runs: Mapping[str, tuple[Run, ...]],
) -> Iterator[ChangedFile]:
    name, members = plan.input.name, item.package.members
    served = {target for file in plan.files for target in file.served}
    needed = {target for file in plan.files for target in file.needed}
    covered = tuple(str(it) for it in wanted if it in served - needed)
    by_path: dict[str, list[Made | Task]] = {}
    for image in plan.tasks if made is None else made:
        task = image.task if isinstance(image, Made) else image
        if members and task.new_file and task.new_file.path:
            by_path.setdefault(members.title(task.new_file.path), []).append(image)
            draft.problems.append(kernel_sets.own_list(task.step.result))
        else:
            by_path.setdefault(name, []).append(image)
    for path, images in (by_path or {name: []}).items():
        added = sum_up(images)
        ran = tuple(run for run in runs.get(name, ()) if any(it.target == run.target for it in added))
        draft.problems += notices(path, added, ran)
        yield ChangedFile(path, item.output_of(path), added, covered, plan.shown or {}, ran, plan.makes_files)


def _check_can_change_in_place(item: Item, input: Input) -> None:
    if input.kind in LONE_IMAGES and input.path is None and item.is_in_place:
        problem = f"{input.name} is a lone image, which cannot hold a second target"
        raise UsageError(f"{problem}; give -o for a fat binary, or --separate for another lone image")
