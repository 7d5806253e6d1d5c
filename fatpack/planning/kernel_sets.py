"""Plan the files that a set of kernel files gains: one for each new GPU, beside its donor's."""

from __future__ import annotations

import posixpath
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem
from fatpack.core.nvidia import cubin_runs_on
from fatpack.core.target import Target, Vendor
from fatpack.formats.host.search import contains
from fatpack.formats.patchwork import whole
from fatpack.formats.source import sha256
from fatpack.planning.binaries import FilePlan, InputPlan, NewFile, Task, plan_input
from fatpack.planning.host_views import shown_names
from fatpack.planning.known_faults import ADVICE
from fatpack.planning.omissions import needs_more
from fatpack.recompile.recipe import Policy
from fatpack.recompile.routes import routes_to
from fatpack.scan.coverage import Support, support
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import KernelFile, KernelSet, in_the_way, pooled, sets_of
from fatpack.scan.model import LONE_IMAGES, FileKind
from fatpack.scan.packages import Package
from fatpack.scan.path_names import PathName

CODE, STALE = "kernel-files", "stale-file"
Views = Mapping[Input, Mapping[str, str]]  # For each library, the name that it sees on each added GPU.
_LOADS_MODULES = b"hipModuleLoad"
# A search is a pass over a large file, and each of a thousand sets may ask.
_searched = WeakKeyDictionary[Input, dict[bytes, bool]]()


def own_list(gpu: Target) -> Problem:
    doubt = "a program that keeps its own list of GPUs may not open them"
    return Problem("own-list", f"the kernel files for {gpu.processor} are fatpack's; {doubt}")


def support_of(files: Iterable[KernelFile], gpu: Target) -> Support:
    return support([image for file in files for image in file.images], gpu)


def fallbacks(files: KernelSet, gpu: Target) -> list[KernelFile]:
    """Those that run on a GPU without a file of its own. Generic code and PTX are shipped for that."""
    usable = [it for it in files.files if support(it.images, gpu)]
    general = [it for it in usable if it.input.kind is FileKind.PTX or "generic" in it.name.gpu.processor]
    return general or usable


def stale(files: KernelSet) -> Iterator[tuple[KernelFile, str]]:
    """The files of fatpack's that an upgrade has left behind, each with what is wrong."""
    for file in (it for it in files.files if it.is_made and it.path == it.input.path):
        manifest, pool = file.input.files[0].manifest, files.donors.files[0].fatbins[0]
        for change in manifest.changes[:1] if manifest else ():
            donors = (it for it in pool.images if str(it.label.target) == change.source)
            digests = [sha256(pool.open().content(it).chunks()) for it in donors]
            if digests and change.source_sha256 not in digests:
                yield file, f"it was made from {change.source} code that has been replaced since; {ADVICE}"


def is_left_out(files: KernelSet, gpu: Target) -> bool:
    """Whether the publisher has other kernel files for the GPU, and meant these only for other GPUs."""
    own = files.gpus
    if gpu.vendor is Vendor.NVIDIA:
        is_of_another_kind = needs_more(own, gpu)
    else:
        related = {gpu.processor, *(route.source for route in routes_to(gpu.processor))}
        is_of_another_kind = related.isdisjoint(it.processor for it in own)
    builds = (it for it in files.fellows if any(_serves(name, gpu) for name in it))
    return bool(own) and any(is_of_another_kind or own.isdisjoint(it.gpu for it in each) for each in builds)


def _serves(name: PathName, gpu: Target) -> bool:
    return name.is_for(gpu) or (gpu.vendor is Vendor.NVIDIA and cubin_runs_on(name.gpu, gpu))


def occupant(files: KernelSet, gpu: Target) -> str | None:
    """What has the name that the GPU's file would have, though it is none of the set's."""
    paths = (it.name.path_for(gpu) for it in files.files if it.input.kind is not FileKind.PTX)
    return next(filter(None, (in_the_way(files.members, it) for it in paths)), None)


def plan_sets(
    package: Package, wanted: Sequence[Target], policy: Policy, only: Container[Input] | None
) -> tuple[list[InputPlan], list[Problem]]:
    """And a word on each that can gain no file for a GPU."""
    plans, left = [], []
    for files in (it for it in sets_of(package) if only is None or it.donors in only):
        tasks, notes = list[Task](), list[Problem]()
        for gpu in (it for it in wanted if it.vendor is files.vendor):
            if support_of(files.named_for(gpu), gpu) > Support.COMPILED_AT_LOAD:
                continue
            if is_left_out(files, gpu) and not policy.asks_for_code:
                continue
            try:
                plan = plan_file(files, gpu, policy)
            except RefusedError as error:
                is_served = fallbacks(files, gpu) and not occupant(files, gpu)
                left += [] if is_served else [Problem(CODE, error.message)]
                continue
            results = [it.step.result for it in tasks]
            tasks += (it for it in plan.tasks if it.step.result not in results)
            notes += plan.notes
        if tasks:
            gpus = frozenset(wanted)
            file = FilePlan(files.donors.files[0], tuple(_fitting(tasks)), gpus, gpus, tuple(notes))
            plans.append(InputPlan(files.donors, (file,)))
    return plans, left


def plan_file(files: KernelSet, gpu: Target, policy: Policy) -> FilePlan:
    def refusal(problem: str) -> RefusedError:
        return RefusedError(f"{files.title}: {problem}", CODE)

    models = [it for it in files.published if it.input.kind is not FileKind.PTX]
    if not models or not files.donors.files[0].fatbins[0].images:
        raise refusal(_without_donor(files, gpu))

    def placed(task: Task) -> Task:
        model = min(models, key=lambda it: _distance(it, task))
        path = model.name.path_for(task.step.result)
        if taken := in_the_way(files.members, path):
            raise refusal(f"{taken} is in the way of the file for {gpu}; move it away")
        if other := _lacking_companion(files, model, path):
            problem = f"a folder for {gpu} would lack {other}, which is no kernel file"
            raise refusal(f"{problem}; copy it there yourself, or accept that with --exclude")
        return replace(task, whole=files.place[0], new_file=NewFile(path, model.input))

    def is_made(result: Target) -> bool:
        return support_of(files.named_for(result), result) is Support.NATIVE

    (plan,) = plan_input(files.donors, [gpu], policy).files
    if not (tasks := tuple(placed(it) for it in plan.tasks if not is_made(it.step.result))):
        raise refusal(f"no file that is named for {gpu} holds its code")
    return replace(plan, tasks=tasks)


def plan_lone(input: Input, gpu: Target, policy: Policy) -> InputPlan:
    """A file that was named itself, and whose result takes its place as the output."""
    if input.kind is not FileKind.PTX and support(input.files[0].fatbins[0].images, gpu) is Support.NATIVE:
        return plan_input(input, [gpu], policy)
    donors = pooled(input.name, None, gpu.vendor, [input])
    plan = plan_input(donors if donors.vendors else input, [gpu], policy)
    tasks = _fitting(replace(it, new_file=NewFile(None, input)) for it in plan.tasks)
    return replace(plan, files=(replace(plan.files[0], tasks=tuple(tasks)),))


def views_in(group: Iterable[Package], plans: Iterable[InputPlan] = ()) -> Views:
    """A library and the files that it opens need not be in one package."""
    views = {it: shown for package in group for it in package.inputs if (shown := shown_names(it))}
    return views | {it.input: it.shown for it in plans if it.shown}


def misled(files: KernelSet, views: Views, gpu: Target) -> Iterator[Target]:
    """The names that host views show on the GPU, to libraries that look as if they open these files."""
    suffix = posixpath.splitext(files.pattern)[1].encode() + b"\0"
    for library, shown in views.items():
        if gpu.processor in shown and _has(library, _LOADS_MODULES) and _has(library, suffix):
            yield Target(shown[gpu.processor], **gpu.features)


def plan_for_views(
    package: Package, views: Views, gpus: Sequence[Target], policy: Policy
) -> Iterator[InputPlan]:
    """Such a library opens the donor's file, which must then serve both GPUs, as rocBLAS' do."""
    for files in (it for it in sets_of(package) if it.vendor is Vendor.AMD):
        opened = dict[Input, list[Target]]()
        for gpu in gpus:
            for file in (it for donor in misled(files, views, gpu) for it in files.named_for(donor)):
                opened.setdefault(file.input, []).append(gpu)
        found = (plan_input(input, list(dict.fromkeys(own)), policy) for input, own in opened.items())
        yield from (plan for plan in found if plan.tasks)


def _has(library: Input, text: bytes) -> bool:
    known = _searched.setdefault(library, {})
    if text not in known:
        known[text] = contains(whole(library.source), text)
    return known[text]


def _distance(model: KernelFile, task: Task) -> tuple[int, bool]:
    """A new cubin has PTX for its donor, so it takes after the nearest cubin."""
    source, result = task.recipe.source, task.step.result
    if result.vendor is Vendor.NVIDIA:
        return abs(model.name.gpu.sm[0] - result.sm[0]), bool(model.name.gpu.sm[1])
    return model.name.gpu.processor != source.processor, not model.name.gpu.agrees_with(result)


def _fitting(tasks: Iterable[Task]) -> Iterator[Task]:
    """A lone image has one setting, so it gets that of a GPU as it is usually run."""
    by_file: dict[str | None, list[Task]] = {}
    for task in tasks:
        assert task.new_file
        by_file.setdefault(task.new_file.path, []).append(task)
    for alike in by_file.values():
        is_lone = alike[0].new_file and alike[0].new_file.model.kind in LONE_IMAGES
        usual = max(alike, key=lambda it: (not it.step.result.xnack, bool(it.step.result.sramecc)))
        yield from [usual] if is_lone else alike


def _lacking_companion(files: KernelSet, model: KernelFile, path: str) -> str | None:
    """A folder that is named for a GPU may also hold lists or settings, which only their program knows."""
    if (old := model.name.folder) is None:
        return None
    new = "/".join(path.split("/")[: old.count("/") + 1])
    for name in files.companions(old):
        if new + name.removeprefix(old) not in files.members.names:
            return name
    return None


def _without_donor(files: KernelSet, gpu: Target) -> str:
    if not files.published:
        return "none of these files holds a publisher's code for the GPU of its name"
    if files.donors.files[0].fatbins[0].images:
        return f"its PTX is for later GPUs than {gpu}"
    return f"there is no PTX to make a file for {gpu} from"
