"""Decide what `add-target` adds to each binary of a package, before anything is made."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted
from fatpack.licences import nvidia_library
from fatpack.planning import hipblaslt, host_views, kernel_files, kernel_sets
from fatpack.planning.binaries import InputPlan, plan_input
from fatpack.planning.donor_costs import cheapest_first
from fatpack.planning.doubts import first_doubt
from fatpack.planning.hollow_donors import vetted
from fatpack.planning.hollows import Survey
from fatpack.planning.host_views import Barred, Dispatcher
from fatpack.planning.kernel_files import Supply
from fatpack.planning.omissions import Omissions
from fatpack.planning.refusals import foreign_targets, licence_bar
from fatpack.recompile.recipe import Policy
from fatpack.scan import kpack
from fatpack.scan.coverage import Support, support
from fatpack.scan.halves import folders_of, grouped
from fatpack.scan.inputs import Input
from fatpack.scan.loose import folder_support, is_kernel_file
from fatpack.scan.packages import Package
from fatpack.scan.runtimes import is_runtime
from fatpack.scan.tensile import Folder
from fatpack.scan.tensile_users import User, is_rocblas


@dataclass(frozen=True)
class PackagePlan:
    inputs: tuple[InputPlan, ...]
    covered: tuple[Target, ...]  # By its kernel files.
    notes: tuple[Problem, ...]
    supplies: tuple[Supply, ...]


def plan_packages(
    packages: Sequence[Package],
    wanted: Sequence[Target],
    policy: Policy,
    barred: Barred,
    survey: Survey,
    only: Container[Input] | None = None,
) -> list[PackagePlan]:
    """One for each. `only` leaves the other binaries and folders out."""
    plans, amd = dict[Package, PackagePlan](), [gpu for gpu in wanted if gpu.vendor is Vendor.AMD]
    for group in grouped(packages):
        folders = folders_of(group)
        alone = {it: _plan_alone(it, folders[it], wanted, policy, only) for it in group}
        chosen = [it for own in folders.values() for it in own if only is None or it.code[0] in only]
        binaries = [it for plan in alone.values() for it in plan.inputs]
        of_rocblas = [it for it in chosen if it.user is User.ROCBLAS]
        inputs, supplies, agreed = _agree(binaries, of_rocblas, amd, policy, barred, survey)
        inputs, left = hipblaslt.with_additions(inputs, chosen, amd, policy)
        agreed += (*left, *hipblaslt.group_warnings(folders, amd))
        views = kernel_sets.views_in(group, inputs)
        for package, plan in alone.items():
            members = {*package.inputs, *(it.input for it in plan.inputs)}
            own = tuple(it for it in inputs if it.input in members)
            own += tuple(kernel_sets.plan_for_views(package, views, amd, policy))
            notes = (*_notes(own, wanted, survey), *agreed, *plan.notes)
            supplied = tuple(it for it in supplies if it.folder in folders[package])
            plans[package] = PackagePlan(own, plan.covered, notes, supplied)
    return [plans[package] for package in packages]


def _plan_alone(
    package: Package,
    folders: Sequence[Folder],
    wanted: Sequence[Target],
    policy: Policy,
    only: Container[Input] | None,
) -> PackagePlan:
    """Code that cannot be rewritten is a warning if the package has some that can, and else a refusal."""
    if package.is_donor:
        return PackagePlan((kernel_sets.plan_lone(package.inputs[0], wanted[0], policy),), (), (), ())
    notes = [note] if (note := foreign_targets(package, wanted)) else []
    if package.inputs and not package.own_inputs:
        notes.append(Problem("own-runtime", f"{package.name} has no GPU code but a runtime's own"))
    in_folders = {it for folder in folders for it in folder.code}
    inputs = [it for it in package.inputs if it not in in_folders and (only is None or it in only)]
    plans, left = _plan_binaries(inputs, Omissions(package), wanted, policy)
    left += _missing_kernel_files(package, folders, wanted)
    of_sets, unserved = kernel_sets.plan_sets(package, wanted, policy, only)
    plans, left = [*plans, *of_sets], [*left, *unserved]
    left += (it for it in package.notes if it.code == kpack.CODE and not plans and not package.vendors)
    if left and not plans and not folders:
        raise RefusedError(left[0].message, left[0].code)
    vendors = {vendor for input in filter(is_kernel_file, package.inputs) for vendor in input.vendors}
    return PackagePlan(tuple(plans), tuple(it for it in wanted if it.vendor in vendors), (*notes, *left), ())


def _notes(plans: Sequence[InputPlan], wanted: Sequence[Target], survey: Survey) -> Iterator[Problem]:
    yield from (note for plan in plans for file in plan.files for note in file.notes)
    for plan, gpu in product(plans, wanted):
        is_covered = not plan.shown and not any(gpu in file.needed for file in plan.files)
        if is_covered and (doubt := first_doubt(plan.input, gpu, survey)):
            yield Problem(doubt.code, f"{plan.input.name}: {doubt.reason}")


def _agree(
    plans: Sequence[InputPlan],
    folders: Sequence[Folder],
    gpus: Sequence[Target],
    policy: Policy,
    barred: Barred,
    survey: Survey,
) -> tuple[list[InputPlan], list[Supply], list[Problem]]:
    """Choose each GPU's donor, for the libraries that dispatch and for rocBLAS' kernel files."""
    names = list(dict.fromkeys(gpu.processor for gpu in gpus))
    settled, dispatchers, notes = dict[Input, InputPlan](), list[Dispatcher](), list[Problem]()
    # A dispatcher is vetted again below, once it is known whether it has its view.
    for plan in map(cheapest_first, plans):
        dispatcher = host_views.find_dispatcher(plan, names)
        may_trap = _may_trap(dispatcher, policy)
        settled[plan.input], _ = vetted(plan, survey, names if dispatcher else (), may_trap=may_trap)
        dispatchers += [replace(dispatcher, plan=settled[plan.input])] if dispatcher else ()
    choices: dict[Dispatcher, dict[str, str | None]] = {dispatcher: {} for dispatcher in dispatchers}
    for gpu in gpus:
        for dispatcher, donor in _choose(dispatchers, folders, gpu, policy, barred):
            choices[dispatcher][gpu.processor] = donor
    for dispatcher, donors in choices.items():
        plan, warnings = host_views.settle(dispatcher, donors, policy)
        viewed, may_trap = dispatcher.viewed(plan, donors), _may_trap(dispatcher, policy)
        settled[plan.input], avoided = vetted(plan, survey, viewed, may_trap=may_trap)
        notes += (*warnings, *avoided)
        if not folders and is_rocblas(dispatcher.plan.input):
            problem = "runs no GEMM on the new GPU without its kernel files; name them too"
            notes.append(Problem("kernel-files", f"{dispatcher.plan.input.name} {problem}"))
    supplies: list[Supply] = []
    for folder in folders:
        settings = ([gpu for gpu in gpus if gpu.processor == name] for name in names)
        found = (kernel_files.find_supply(folder, folders, it, settled, policy, barred) for it in settings)
        own = list(filter(None, found))
        settled |= {plan.input: plan for plan in kernel_files.plan_supplies(own, policy)}
        supplies += own
        sent = {it.gpu for it in own if it.own_name}
        notes += filter(None, (kernel_files.unmended(folder, it, settled) for it in names if it not in sent))
    for viewer in (it for supply in supplies if supply.is_apart for it in supply.viewers if it in settled):
        # Its view changes even if it gains no code, which a dry run must tell.
        shown = settled[viewer].shown or host_views.shown_names(viewer)
        settled[viewer] = replace(settled[viewer], shown=shown)
    return list(settled.values()), supplies, [*notes, *filter(None, map(_note, supplies))]


def _may_trap(dispatcher: Dispatcher | None, policy: Policy) -> bool:
    """Who accepts that a library may launch the wrong kernel is better served by a trap than by silence."""
    is_waived = dispatcher and dispatcher.host.needs_view and Waiver.HOST_DISPATCH in policy.waivers
    return bool(is_waived) or Waiver.PARTIAL in policy.waivers


def _plan_binaries(
    inputs: Sequence[Input], omissions: Omissions, wanted: Sequence[Target], policy: Policy
) -> tuple[list[InputPlan], list[Problem]]:
    """And a word on each that is left as it is."""
    plans, left = [], []
    for input in inputs:
        is_asked_for = input.path is None or Waiver.VENDOR_LICENSED in policy.waivers
        if is_runtime(input) and not (is_asked_for and nvidia_library(input)):
            continue
        if is_kernel_file(input) or (input.path and not input.vendors & {target.vendor for target in wanted}):
            continue
        if input.split and not input.has_gpu_code:
            continue
        if bar := _licence_bar(input, wanted, policy):
            left.append(bar)
            continue
        try:
            plans.append(plan_input(input, wanted, policy, omissions))
        except RefusedError as error:
            if input.path is None:
                raise
            if error.code != "not-rewritable":
                raise RefusedError(
                    f"{error}. To change the rest, leave it out with --exclude", error.code
                ) from None
            left.append(Problem(error.code, error.message))
    return plans, left


def _choose(
    dispatchers: Sequence[Dispatcher], folders: Sequence[Folder], gpu: Target, policy: Policy, barred: Barred
) -> Iterator[tuple[Dispatcher, str | None]]:
    """Libraries may hand one another data that depends on the name, so they share a donor if they can."""
    options: dict[Dispatcher, list[str]] = {}
    for dispatcher in dispatchers:
        if (donors := dispatcher.donors(gpu.processor)) is not None:
            own = [it for it in folders if dispatcher.plan.input in it.libraries]
            binding = [it for it in own if not kernel_files.can_use_its_own(it, gpu, folders)]
            both = host_views.common([donors, *(_folder_options(it, gpu, policy) for it in binding)])
            is_apart = all(kernel_files.can_be_made_apart(it, gpu, folders, policy) for it in binding)
            options[dispatcher] = _unbarred(both or donors * is_apart, gpu, barred)
    required = [donors for dispatcher, donors in options.items() if dispatcher.host.needs_view and donors]
    shared = host_views.common(required)[:1] if required else []
    for dispatcher, donors in options.items():
        yield dispatcher, next(iter([*(it for it in shared if it in donors), *donors]), None)


def _unbarred(donors: Sequence[str], gpu: Target, barred: Barred) -> list[str]:
    return [donor for donor in donors if (gpu.processor, donor) not in barred]


def _folder_options(folder: Folder, gpu: Target, policy: Policy) -> list[str]:
    is_covered = folder.lack(gpu.processor, gpu) is None
    return [*kernel_files.possible_donors(folder, gpu, policy), *[host_views.ITSELF] * is_covered]


def _note(supply: Supply) -> Problem | None:
    title, gpu = supply.folder.title, supply.gpu
    if not supply.folder.libraries:
        advice = f"it is of use once its rocBLAS has gained {gpu} with --from {supply.source}"
        return Problem(kernel_files.CODE, f"{title} comes without its library; {advice}")
    if supply.is_mending:
        how = f"so it gets tables of its own, in the folder {supply.own_name}"
        return Problem("own-folder", f"{title} has {gpu} kernels that cannot be launched, {how}")
    if supply.source == gpu:
        how = f"so rocBLAS opens copies of them, in the folder {supply.own_name}"
        return Problem("own-folder", f"{title} has kernel files for {gpu} already, {how}")
    how = f"those made from {supply.source} go into the folder {supply.own_name}"
    return Problem("own-folder", f"{title} has no kernel files for {gpu}; {how}") if supply.is_apart else None


def _licence_bar(input: Input, wanted: Sequence[Target], policy: Policy) -> Problem | None:
    fatbins = [fatbin for file in input.files for fatbin in file.fatbins if Vendor.NVIDIA in fatbin.vendors]
    gpus = [gpu for gpu in wanted if gpu.vendor is Vendor.NVIDIA]
    lacks_code = any(support(fatbin.images, gpu) < Support.NATIVE for fatbin in fatbins for gpu in gpus)
    return licence_bar(input, policy.waivers) if lacks_code else None


def _missing_kernel_files(
    package: Package, known: Sequence[Folder], wanted: Sequence[Target]
) -> Iterator[Problem]:
    for where, files in kernel_files.other_folders(package, known).items():
        if missing := [str(gpu) for gpu in wanted if folder_support(files, gpu) is Support.NONE]:
            problem = f"{counted(len(files), 'kernel file')}, and none is for {', '.join(missing)}"
            reason = "only their library knows which names it would look for, so they stay as they are"
            yield Problem("not-rewritable", f"{where} has {problem}; {reason}")
