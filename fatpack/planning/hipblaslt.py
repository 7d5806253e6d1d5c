"""Plan what hipBLASLt and its kernel files gain: a sibling's code, and a view that shows that sibling.

Its programs can do without it, so a GPU that it cannot gain holds up nothing else in a package.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from fatpack.core.errors import InputError, RefusedError
from fatpack.core.gpus import processors
from fatpack.core.kernel_names import short_name
from fatpack.core.model import Method, Problem
from fatpack.core.target import Target
from fatpack.formats.budget import OverBudgetError
from fatpack.formats.device.code_object import read_code_object
from fatpack.planning.binaries import InputPlan, Task, plan_input
from fatpack.planning.host_views import Dispatcher, Host, names_sought, shown_names
from fatpack.planning.kernel_files import possible_donors, settings_for
from fatpack.recompile.recipe import Policy, Step
from fatpack.recompile.routes import find_route
from fatpack.scan.coverage import support
from fatpack.scan.inputs import Input
from fatpack.scan.packages import Package
from fatpack.scan.tensile import Folder
from fatpack.scan.tensile_users import User, is_hipblaslt

CODE = "hipblaslt"
OPTIONAL = "PyTorch can do without it; to accept that, --exclude hipblaslt"
_LEFT_OUT = "not-rewritable"
_FIT = "vgpr-budget"
_CHECKS_OF_DESCRIPTORS = {_FIT, "user-sgpr-init16"}
# Those that add up the parts of a split product allow 1,024 work-items, and are always launched with 256.
_SUMMING_KERNEL, _SUMMING_WORKGROUP = re.compile(r"Cijk_\w+_PostGSU\d*(?:_VW\d+)?"), 256


def with_additions(
    plans: Sequence[InputPlan], folders: Sequence[Folder], gpus: Sequence[Target], policy: Policy
) -> tuple[list[InputPlan], list[Problem]]:
    """`plans` are for everything else. If there is nothing else, a GPU that is left out is refused."""
    settled, left = {it.input: it for it in plans}, list[Problem]()
    for folder in (it for it in folders if it.user is User.HIPBLASLT):
        own, problems = _plan_folder(folder, gpus, settled, policy)
        settled |= {it.input: it for it in own}
        left += problems
    has_others = any(it.input.has_gpu_code for it in plans) or any(it.user is User.ROCBLAS for it in folders)
    for problem in (it for it in left if it.code == _LEFT_OUT and not has_others):
        raise RefusedError(problem.message, problem.code)
    return list(settled.values()), left


def _plan_folder(
    folder: Folder, gpus: Sequence[Target], plans: Mapping[Input, InputPlan], policy: Policy
) -> tuple[list[InputPlan], list[Problem]]:
    chosen, left = dict[Target, str](), list[Problem]()
    for name in dict.fromkeys(gpu.processor for gpu in gpus):
        settings = [gpu for gpu in gpus if gpu.processor == name]
        if any(lack(folder, gpu) for gpu in settings):
            try:
                chosen |= dict.fromkeys(settings, choose_donor(folder, settings, policy))
            except RefusedError as error:
                left.append(Problem(_LEFT_OUT, f"{folder.title} cannot gain {name}: {error.message}"))
    donors = {gpu.processor: donor for gpu, donor in chosen.items()}
    left += (warning for gpu, donor in chosen.items() for warning in _omissions(folder, gpu, donor))
    viewed = (_with_view(plans.get(it) or plan_input(it, (), policy), donors) for it in folder.libraries)
    return [*_plan_files(folder, chosen, policy), *(it for it in viewed if it.shown)], left


def lack(folder: Folder, gpu: Target) -> str | None:
    """For its libraries as they are now."""
    return next(filter(None, (folder.lack(it, gpu) for it in names_sought(folder, gpu.processor))), None)


def choose_donor(folder: Folder, settings: Sequence[Target], policy: Policy) -> str:
    """For some settings of one GPU. Raises `RefusedError` with the reason why none serves."""
    donors = possible_donors(folder, settings[0], _relabelling(policy))
    if not donors:
        if possible_donors(folder, settings[0], _relabelling(Policy())):
            raise RefusedError("--from or --method leaves out the GPUs whose code would serve", CODE)
        raise RefusedError(f"no code that it has ({', '.join(folder.gpus)}) runs on this GPU", CODE)
    if not folder.libraries:
        raise RefusedError("its library must change too, so name libhipblaslt with it", CODE)
    for library in folder.libraries:
        if obstacle := _why_no_view(library):
            raise RefusedError(f"its library can have no host view: {obstacle}", CODE)
    obstacles = []
    for donor in donors:
        if (obstacle := _why_not(folder, donor, settings, policy)) is None:
            return donor
        obstacles.append(f"the files for {donor} cannot serve, since {obstacle}")
    raise RefusedError(obstacles[0], CODE)


def group_warnings(folders: Mapping[Package, Sequence[Folder]], gpus: Sequence[Target]) -> Iterator[Problem]:
    """`folders` are those of a group of packages."""
    own = [it for each in folders.values() for it in each if it.user is User.HIPBLASLT]
    for package in folders if gpus else ():
        yield from _stray_libraries(package, own)
    for folder, gpu in product(own, gpus):
        yield from () if lack(folder, gpu) else _omissions(folder, gpu, gpu.processor)


def _omissions(folder: Folder, gpu: Target, name: str) -> Iterator[Problem]:
    """Files that all GPUs share, from which the publisher has left out the GPU `name`."""
    for input in (it for it in folder.shared_code if it not in folder.code_opened_as(name)):
        if not all(support(it.images, gpu) for it in input.files[0].fatbins):
            yield Problem(CODE, f"{input.name} has no code for {gpu}, so hipblasLtMatrixTransform fails")


def _stray_libraries(package: Package, paired: Sequence[Folder]) -> Iterator[Problem]:
    """No blocker, since some programs bring it only because rocBLAS links it."""
    names = package.members.sizes if package.members else ()
    for input in filter(is_hipblaslt, package.inputs):
        is_known = any(input in it.libraries for it in paired)
        if not is_known and not any(CODE in it and it in package.excluded for it in names):
            yield Problem(CODE, f"{input.name} comes without its kernel files; name their folder too")


def _relabelling(policy: Policy) -> Policy:
    return replace(policy, methods=policy.methods & {Method.RELABEL})


def _plan_files(folder: Folder, chosen: Mapping[Target, str], policy: Policy) -> Iterator[InputPlan]:
    wanted = defaultdict[Input, list[Target]](list)
    for gpu, donor in chosen.items():
        for input in folder.code_opened_as(donor):
            wanted[input] += settings_for(input, [gpu])
    donors = {gpu.processor: donor for gpu, donor in chosen.items()}
    for input, gpus in wanted.items():
        plan = plan_input(input, gpus, _relabelling(policy)).with_tasks(lambda it: _bound(it, donors))
        if plan.changing:
            yield plan


def _bound(task: Task, donors: Mapping[str, str]) -> Task:
    """A file that all GPUs share has other donors too."""
    result = task.step.result
    recipes = tuple(it for it in task.step.recipes if it.source.processor == donors[result.processor])
    return replace(task, step=Step(result, recipes or task.step.recipes))


def _with_view(plan: InputPlan, donors: Mapping[str, str]) -> InputPlan:
    shown = {**shown_names(plan.input), **donors}
    if shown == shown_names(plan.input):
        return plan
    view = Dispatcher(plan, Host(plan.input)).installed
    assert not isinstance(view, str)
    return replace(plan, shown=shown, view=view)


def _why_no_view(library: Input) -> str | None:
    view = Dispatcher(InputPlan(library, ()), Host(library)).installed
    if isinstance(view, str):
        return view
    return "it also compiles at run time, which needs the real name" if view and view.sites else None


def _why_not(folder: Folder, donor: str, settings: Sequence[Target], policy: Policy) -> str | None:
    is_added = not any(folder.lack(donor, gpu) for gpu in settings)
    if not is_added and (missing := folder.lack(donor, Target(donor))):
        return missing
    try:
        if not folder.table(folder.master_for(donor) or "").serves_any_card(donor):
            return "their tables are only for particular cards"
        plans = _plan_files(folder, dict.fromkeys(settings, donor), policy)
        return next((misfit for plan in plans for task in plan.tasks for misfit in _misfits(task)), None)
    except OverBudgetError:
        raise
    except (RefusedError, InputError) as error:
        return error.message.removeprefix(f"{folder.title}/")


def _misfits(task: Task) -> Iterator[str]:
    """The tables would go on choosing a kernel whose workgroup limit is lowered, so that is a misfit too."""
    from fatpack.recompile.strategies.relabel import find_faults
    from fatpack.recompile.strategies.workgroups import lower_limits

    recipe = replace(task.recipe, needs_llvm=False)
    route = find_route(recipe.source.processor, recipe.result.processor, Method.RELABEL)
    if route and not _CHECKS_OF_DESCRIPTORS.isdisjoint(route.checks):
        code = read_code_object(task.fatbin.open().source(task.donors[recipe.source]))
        summing = (it for it in code.kernels if _SUMMING_KERNEL.fullmatch(it.name))
        limits = lower_limits(summing, code, processors()[route.destination])
        for fault in find_faults(recipe, route, code):
            if fault.code != _FIT or limits.get(fault.function, 0) < _SUMMING_WORKGROUP:
                yield f"kernel '{short_name(fault.function)}' does not fit: {fault.reason}"
