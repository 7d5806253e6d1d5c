"""Make a library's host code agree with the code that is added: one donor, and a view that shows its name."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fatpack import dispatch
from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Target, Vendor
from fatpack.formats.device.code_object import CodeObject, read_code_object
from fatpack.formats.host.view import install
from fatpack.formats.patchwork import whole
from fatpack.operations.planning import InputPlan, Task
from fatpack.operations.report import counted
from fatpack.recompile.recipe import Policy, Step
from fatpack.scan.inputs import Input
from fatpack.scan.model import ScannedFile, loadable_target
from fatpack.scan.tensile import is_of_another_user, is_rocblas

ITSELF = ""  # The donor of generic code and SPIR-V, which are built to run under the GPU's own name.
Barred = Collection[tuple[str, str]]  # GPUs, each with a donor whose code was refused.


@dataclass(frozen=True, eq=False)
class Dispatcher:
    """A binary that gains code for a GPU, or has gained it, and whose host code may act on the GPU's name."""

    plan: InputPlan
    rating: dispatch.Rating

    @property
    def is_required(self) -> bool:
        return self.rating.level is dispatch.Level.REQUIRED

    @cached_property
    def installed(self) -> install.Installed | str | None:
        """Its new view, why it can have none, or None if it has one."""
        input = self.plan.input
        file = input.files[0]
        if input.members is not None or file.host is None:
            return "only linked x86-64 ELF files can have one"
        if file.manifest and file.manifest.host_view:
            return None
        if is_of_another_user(input.name.replace("(", "/").rpartition("/")[2]):
            return "it opens kernel files by that name, and fatpack does not rewrite them"
        try:
            new = install.install(file.host)
        except RefusedError as error:
            return error.message
        if self.is_required and new.sites and new.sites.is_doubtful:
            return "it also compiles at run time, and asks for the name in places whose purpose is unclear"
        return new

    def donors(self, gpu: str) -> list[str] | None:
        """Those that can serve every fat binary, the best first. None if it gains nothing for the GPU."""
        choices: list[list[str]] = []
        has_gained = False
        for plan in self.plan.files:
            changes = plan.file.manifest.changes if plan.file.manifest else ()
            earlier = [[donor_of(it.source, gpu)] for it in changes if it.target.partition(":")[0] == gpu]
            new = [_donors(task) for task in plan.tasks if task.step.result.processor == gpu]
            originals = (it for index in range(len(plan.file.fatbins)) for it in plan.file.originals(index))
            has_own = any(it.label.target and it.label.target.processor == gpu for it in originals)
            choices += [*new, *earlier, *[[ITSELF]] * has_own]
            has_gained |= bool(new or earlier)
        return common(choices) if has_gained else None


def find_dispatcher(plan: InputPlan, gpus: Collection[str]) -> Dispatcher | None:
    unrated = Dispatcher(plan, dispatch.Rating(dispatch.Level.NONE))
    shown = shown_names(plan.input)
    has_tasks = any(task.step.result.vendor is Vendor.AMD for file in plan.files for task in file.tasks)
    if not has_tasks and all(gpu in shown or unrated.donors(gpu) is None for gpu in gpus):
        return None
    rating = rate(plan.input)
    return None if rating.level is dispatch.Level.NONE else Dispatcher(plan, rating)


def shown_names(input: Input) -> dict[str, str]:
    manifest = input.files[0].manifest if input.members is None else None
    return manifest.host_view.donors if manifest and manifest.host_view else {}


def rate(input: Input) -> dispatch.Rating:
    file = input.files[0]
    code = (_original_code(file, index) for file in input.files for index in range(len(file.fatbins)))
    if is_rocblas(input):
        return dispatch.Rating(
            dispatch.Level.REQUIRED, ("it is rocBLAS, which opens kernel files by that name",)
        )
    if input.members is not None or (file.host and file.host.is_object):
        return dispatch.rate_unlinked(whole(input.source), code)
    if file.pe:
        return dispatch.rate_pe(file.pe, code)
    return dispatch.rate(file.host, code) if file.host else dispatch.Rating(dispatch.Level.NONE)


def common(choices: Sequence[Sequence[str]]) -> list[str]:
    return [donor for donor in dict.fromkeys(choices[0]) if all(donor in others for others in choices)]


def donor_of(source: str, gpu: str) -> str:
    name = source.partition(":")[0]
    return ITSELF if name == gpu or name not in processors() or processors()[name].is_generic else name


def settle(
    dispatcher: Dispatcher, donors: Mapping[str, str | None], policy: Policy
) -> tuple[InputPlan, list[Problem]]:
    """Bind its tasks to `donors`, by GPU, and show it their names. None says that no one donor serves."""
    plan, name = dispatcher.plan, dispatcher.plan.input.name
    named = {gpu: donor for gpu, donor in donors.items() if donor}
    reason = dispatcher.installed if named else None
    obstacles = [reason] if isinstance(reason, str) else []
    bound = {gpu: it for gpu, it in donors.items() if it is not None}
    obstacles += (f"no one donor serves all its fat binaries for {gpu}" for gpu in donors if gpu not in bound)
    notes = [_without_view(dispatcher, obstacles[0], policy)] if obstacles else []
    if isinstance(reason, str):
        return plan, notes
    if reason and reason.sites:
        sites = counted(sum(map(len, reason.sites.viewed.values())), "call")
        scope = (
            f"only {sites} that dispatch see the donor's name, and {reason.sites.others} others the real one"
        )
        notes.append(Problem("host-view-limited", f"{name} also compiles at run time, so {scope}"))
    files = tuple(replace(it, tasks=tuple(_bound(task, bound) for task in it.tasks)) for it in plan.files)
    shown = {**shown_names(plan.input), **named}
    return replace(
        plan, files=files, shown=shown if shown != shown_names(plan.input) else None, view=reason
    ), notes


def _without_view(dispatcher: Dispatcher, obstacle: str, policy: Policy) -> Problem:
    name, reasons = dispatcher.plan.input.name, "; ".join(dispatcher.rating.reasons)
    if not dispatcher.is_required:
        risk = f"{name} may act on the GPU's name ({reasons}), and can have no host view: {obstacle}"
        return Problem("host-dispatch", f"{risk}. Check its results on the added GPU")
    risk = (
        f"{name} chooses its kernels by the GPU's name ({reasons}), and can have no host view: {obstacle}. "
        "On an added GPU it may report success and compute garbage"
    )
    has_tasks = any(file.tasks for file in dispatcher.plan.files)
    if Waiver.HOST_DISPATCH not in policy.waivers and has_tasks:
        advice = "Use a build made for the GPU, or accept the risk with --allow host-dispatch"
        raise RefusedError(f"{risk}. {advice}", "host-dispatch")
    return Problem("host-dispatch", risk)


def _donors(task: Task) -> list[str]:
    return [donor_of(recipe.source.processor, recipe.result.processor) for recipe in task.step.recipes]


def _bound(task: Task, donors: Mapping[str, str]) -> Task:
    result: Target = task.step.result
    if result.processor not in donors:
        return task
    recipes = zip(task.step.recipes, _donors(task), strict=True)
    step = Step(result, tuple(recipe for recipe, donor in recipes if donor == donors[result.processor]))
    return replace(task, step=step, is_bound=True)


def _original_code(file: ScannedFile, index: int) -> Iterator[CodeObject]:
    contents = file.fatbins[index].open()
    return (
        read_code_object(contents.source(image)) for image in file.originals(index) if loadable_target(image)
    )
