"""Make a library's host code agree with the code that is added: one donor, and a view that shows its name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fatpack import dispatch
from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Vendor
from fatpack.core.wording import counted
from fatpack.formats.device.code_object import CodeObject, read_code_object
from fatpack.formats.host import device_queries
from fatpack.formats.host.reader import HostElf
from fatpack.formats.host.view import install, table
from fatpack.formats.patchwork import whole
from fatpack.formats.pe.reader import PeFile
from fatpack.planning.binaries import InputPlan, Task
from fatpack.recompile.recipe import Policy, Step
from fatpack.scan.inputs import Input
from fatpack.scan.model import ScannedFile, loadable_target
from fatpack.scan.tensile import Folder
from fatpack.scan.tensile_users import is_hipblaslt, is_of_another_user, is_rocblas

ITSELF = ""  # The donor of code that is to run under the GPU's own name, such as SPIR-V.
GENERIC_RISK = "generic code has one GPU's #if branches, while the library chooses by the real GPU's name"
# ggml tells these families by their macros, and RDNA3.5 and all older GPUs by their own. So its other generic
# builds take no member's branches.
_GGML_MEMBERS = {"gfx11-generic": "gfx1100", "gfx12-generic": "gfx1200"}
Barred = Collection[tuple[str, str]]  # GPUs, each with a donor whose code was refused.


@dataclass(frozen=True, eq=False)
class Host:
    """What a binary's host code does with the GPU's name. Nothing is read until it is asked for."""

    input: Input

    @cached_property
    def rating(self) -> dispatch.Rating:
        input, file = self.input, self.input.files[0]
        code = (_original_code(it, index) for it in input.files for index in range(len(it.fatbins)))
        if is_rocblas(input):
            reason = "it is rocBLAS, which opens kernel files by that name"
            return dispatch.Rating(dispatch.Level.REQUIRED, (reason,))
        if input.split and not input.split.has_library:
            return dispatch.rate_absent(input.split.kernel_name, code)
        if input.members is not None or (file.host and file.host.is_object):
            return dispatch.rate_unlinked(whole(input.source), code)
        return dispatch.rate(self.linked, code) if self.linked else dispatch.Rating(dispatch.Level.NONE)

    @property
    def needs_view(self) -> bool:
        return self.rating.level is dispatch.Level.REQUIRED

    @cached_property
    def avoids_its_stubs(self) -> bool:
        """Whether it is known to launch no kernel that is hollow on the GPU that it sees."""
        tables = self.input.files[0].tables if self.linked else None
        return bool(tables and device_queries.has_ggml(tables)) or is_rocblas(self.input)

    @cached_property
    def reads_name(self) -> bool:
        """Host code that cannot be examined may."""
        return self.linked is None or dispatch.reads_name(self.linked)

    def name_for(self, source: str, gpu: str) -> str:
        """The name that it must see on `gpu`, with code from `source`. No view can show a generic one."""
        name = source.partition(":")[0]
        if name not in processors():
            return ITSELF
        if processors()[name].is_generic:
            if not self.needs_view:
                return ITSELF
            name = _GGML_MEMBERS.get(name, name) if self.rating.is_ggml else name
        return ITSELF if name == gpu else name

    def sees_donor(self, gpu: str, donor: str) -> bool:
        """Whether, on `gpu`, it sees the name whose branches the code from `donor` has."""
        if processors()[donor].is_generic:
            return self.rating.is_ggml and shown_names(self.input).get(gpu, gpu) == _GGML_MEMBERS.get(donor)
        return shown_names(self.input).get(gpu, gpu) == donor

    def misreads_generic(self, gpu: str, generic: str) -> bool:
        return self.needs_view and not self.sees_donor(gpu, generic)

    @property
    def linked(self) -> HostElf | PeFile | None:
        file = self.input.files[0] if self.input.members is None else None
        return None if file is None or (file.host and file.host.is_object) else file.host or file.pe


@dataclass(frozen=True, eq=False)
class Dispatcher:
    """A binary that gains code for a GPU, or has gained it, and whose host code may act on the GPU's name."""

    plan: InputPlan
    host: Host

    @cached_property
    def installed(self) -> install.Installed | str | None:
        """Its new view, why it can have none, or None if it has one."""
        input = self.plan.input
        file = input.files[0]
        if self.host.linked is None:
            return "its library was not named" if input.split else install.ONLY_LINKED
        if file.manifest and file.manifest.host_view:
            return None
        if is_of_another_user(input.name.replace("(", "/").rpartition("/")[2]) and not is_hipblaslt(input):
            return "it opens kernel files by that name, and fatpack does not rewrite them"
        try:
            new = install.install(self.host.linked)
        except RefusedError as error:
            return error.message
        if new.sites and (new.sites.is_doubtful if self.host.needs_view else new.sites.has_two_names):
            return "it also compiles at run time, and asks for the name in places whose purpose is unclear"
        return new

    def donors(self, gpu: str) -> list[str] | None:
        """Those that can serve every fat binary, the best first. None if it gains nothing for the GPU."""
        choices: list[list[str]] = []
        hollows, has_gained = Counter[str](), False
        for plan in self.plan.files:
            changes = plan.file.manifest.changes if plan.file.manifest else ()
            earlier = [
                [self.host.name_for(it.source, gpu)]
                for it in changes
                if it.target.partition(":")[0] == gpu and it.kernels
            ]
            tasks = [task for task in plan.tasks if task.step.result.processor == gpu and not task.is_blank]
            new = [_donors(self.host, task) for task in tasks]
            for source, kernels in (each for task in tasks for each in task.hollows.items()):
                hollows[self.host.name_for(source.processor, gpu)] += len(kernels)
            originals = (it for index in range(len(plan.file.fatbins)) for it in plan.file.originals(index))
            has_own = any(it.label.target and it.label.target.processor == gpu for it in originals)
            choices += [*new, *earlier, *[[ITSELF]] * has_own]
            has_gained |= bool(new or earlier)
        return sorted(common(choices), key=lambda it: (_is_generic(it), hollows[it])) if has_gained else None

    def viewed(self, settled: InputPlan, donors: Mapping[str, str | None]) -> list[str]:
        """The GPUs on which it will see the name that its new code was built for."""
        shown = settled.shown or shown_names(settled.input)
        has_own_name = [gpu for gpu, donor in donors.items() if donor == ITSELF and self.host.rating.is_ggml]
        return [*has_own_name, *(gpu for gpu, donor in donors.items() if donor and shown.get(gpu) == donor)]


def find_dispatcher(plan: InputPlan, gpus: Collection[str]) -> Dispatcher | None:
    if is_hipblaslt(plan.input):  # Its view follows its kernel files.
        return None
    dispatcher = Dispatcher(plan, Host(plan.input))
    shown = shown_names(plan.input)
    has_tasks = any(task.step.result.vendor is Vendor.AMD and not task.is_blank for task in plan.tasks)
    if not has_tasks and all(gpu in shown or dispatcher.donors(gpu) is None for gpu in gpus):
        return None
    return None if dispatcher.host.rating.level is dispatch.Level.NONE else dispatcher


def shown_names(input: Input) -> dict[str, str]:
    manifest = input.files[0].manifest if input.members is None else None
    return manifest.host_view.donors if manifest and manifest.host_view else {}


def seen_name(input: Input, gpu: str, donor: str) -> str:
    """By which it looks for kernel files on `gpu`, if it is shown `donor` there."""
    manifest = input.files[0].manifest
    is_apart = manifest and manifest.host_view and gpu in manifest.host_view.own_folders
    return table.folder_name(gpu, donor) if is_apart else donor


def names_sought(folder: Folder, gpu: str) -> list[str]:
    """By the folder's libraries, as they are now."""
    return [seen_name(it, gpu, shown_names(it).get(gpu, gpu)) for it in folder.libraries] or [gpu]


def common(choices: Sequence[Sequence[str]]) -> list[str]:
    return [donor for donor in dict.fromkeys(choices[0]) if all(donor in others for others in choices)]


def _is_generic(donor: str | None) -> bool:
    return donor is not None and donor in processors() and processors()[donor].is_generic


def settle(
    dispatcher: Dispatcher, donors: Mapping[str, str | None], policy: Policy
) -> tuple[InputPlan, list[Problem]]:
    """Bind its tasks to `donors`, by GPU, and show it their names. None says that no one donor serves."""
    plan, name = dispatcher.plan, dispatcher.plan.input.name
    named = {gpu: donor for gpu, donor in donors.items() if donor and not _is_generic(donor)}
    reason = dispatcher.installed if named else None
    obstacles = [reason] if isinstance(reason, str) else []
    bound = {gpu: it for gpu, it in donors.items() if it is not None}
    unbound = [gpu for gpu in donors if gpu not in bound]
    code = "both it and its kernel files" if unbound and is_rocblas(plan.input) else "all its fat binaries"
    obstacles += (f"no one donor serves {code} for {gpu}" for gpu in unbound)
    obstacles += (
        f"no GPU is known to have the #if branches that its {donor} code took"
        for donor in filter(_is_generic, donors.values())
    )
    notes = [_without_view(dispatcher, obstacles[0], policy)] if obstacles else []
    if isinstance(reason, str):
        return plan, notes
    if reason and reason.sites:
        sites = counted(sum(map(len, reason.sites.viewed.values())), "call")
        scope = (
            f"only {sites} that dispatch see the donor's name, and {reason.sites.others} others the real one"
        )
        notes.append(Problem("host-view-limited", f"{name} also compiles at run time, so {scope}"))
    plan = plan.with_tasks(lambda task: _bound(dispatcher.host, task, bound))
    shown = {**shown_names(plan.input), **named}
    return replace(plan, shown=shown if shown != shown_names(plan.input) else None, view=reason), notes


def _without_view(dispatcher: Dispatcher, obstacle: str, policy: Policy) -> Problem:
    name, sign = dispatcher.plan.input.name, dispatcher.host.rating.reasons[0]
    if not dispatcher.host.needs_view:
        risk = f"{name} may act on the GPU's name ({sign}), and can have no host view: {obstacle}"
        return Problem("host-dispatch", f"{risk}. Check its results on the added GPU")
    risk = f"{name} may compute garbage on an added GPU: {sign}, and it can have no host view: {obstacle}"
    if Waiver.HOST_DISPATCH not in policy.waivers and dispatcher.plan.tasks:
        is_absent = dispatcher.plan.input.split and dispatcher.host.linked is None
        remedy = "Name the library or its wheel too" if is_absent else "Use a build for the GPU"
        advice = f"{remedy}, or accept the risk with --allow host-dispatch"
        raise RefusedError(f"{risk}. {advice}", "host-dispatch")
    return Problem("host-dispatch", risk)


def _donors(host: Host, task: Task) -> list[str]:
    return [host.name_for(recipe.source.processor, recipe.result.processor) for recipe in task.step.recipes]


def _bound(host: Host, task: Task, donors: Mapping[str, str]) -> Task:
    result = task.step.result
    if result.processor not in donors:
        return task
    recipes = zip(task.step.recipes, _donors(host, task), strict=True)
    step = Step(result, tuple(recipe for recipe, donor in recipes if donor == donors[result.processor]))
    if task.is_blank:
        return replace(task, step=step) if step.recipes else task
    return replace(task, step=step, bound_to=donors[result.processor])


def _original_code(file: ScannedFile, index: int) -> Iterator[CodeObject]:
    contents = file.fatbins[index].open()
    return (
        read_code_object(contents.source(image)) for image in file.originals(index) if loadable_target(image)
    )
