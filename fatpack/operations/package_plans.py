"""Decide what `add-target` adds to each binary of a package."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem
from fatpack.core.target import Target, Vendor
from fatpack.coverage import Support, support
from fatpack.operations.guards import foreign_targets, guard, licence_bar
from fatpack.operations.planning import FilePlan, plan_file
from fatpack.operations.report import counted
from fatpack.recompile.recipe import Policy
from fatpack.scan.inputs import Input
from fatpack.scan.loose import is_kernel_file, kernel_folders
from fatpack.scan.packages import Package


@dataclass(frozen=True, eq=False)
class InputPlan:
    input: Input
    files: tuple[FilePlan, ...]

    @property
    def changing(self) -> dict[int, FilePlan]:
        return {index: plan for index, plan in enumerate(self.files) if plan.tasks}


@dataclass(frozen=True)
class PackagePlan:
    inputs: tuple[InputPlan, ...]
    covered: tuple[Target, ...]  # By its kernel files.
    notes: tuple[Problem, ...]


def plan_package(package: Package, wanted: Sequence[Target], policy: Policy) -> PackagePlan:
    """Code that cannot be rewritten is a warning if the package has some that can, and else a refusal."""
    notes = [note] if (note := foreign_targets(package, wanted)) else []
    plans, left = [], []
    for input in package.inputs:
        if is_kernel_file(input) or (input.path and not input.vendors & {target.vendor for target in wanted}):
            continue
        if bar := _licence_bar(input, wanted, policy):
            left.append(bar)
            continue
        try:
            plans.append(plan_input(input, wanted, policy))
        except RefusedError as error:
            if input.path is None:
                raise
            if error.code != "not-rewritable":
                raise RefusedError(
                    f"{error}. To change the rest, leave it out with --exclude", error.code
                ) from None
            left.append(Problem(error.code, error.message))
    left += _missing_kernel_files(package, wanted)
    if left and not plans:
        raise RefusedError(left[0].message, left[0].code)
    for plan in plans:
        notes += (note for file in plan.files for note in file.notes)
        notes += guard(plan.input, plan.files, policy)
    vendors = {vendor for input in filter(is_kernel_file, package.inputs) for vendor in input.vendors}
    return PackagePlan(tuple(plans), tuple(it for it in wanted if it.vendor in vendors), (*notes, *left))


def plan_input(input: Input, wanted: Sequence[Target], policy: Policy) -> InputPlan:
    return InputPlan(input, tuple(plan_file(file, wanted, policy) for file in input.files))


def folder_support(files: Sequence[Input], gpu: Target) -> Support | None:
    """None if the folder has no code of the GPU's vendor."""
    fatbins = [
        it for input in files for file in input.files for it in file.fatbins if gpu.vendor in it.vendors
    ]
    return max((support(fatbin.images, gpu) for fatbin in fatbins), default=None)


def _licence_bar(input: Input, wanted: Sequence[Target], policy: Policy) -> Problem | None:
    fatbins = [fatbin for file in input.files for fatbin in file.fatbins if Vendor.NVIDIA in fatbin.vendors]
    gpus = [gpu for gpu in wanted if gpu.vendor is Vendor.NVIDIA]
    lacks_code = any(support(fatbin.images, gpu) < Support.NATIVE for fatbin in fatbins for gpu in gpus)
    return licence_bar(input, policy.waivers) if lacks_code else None


def _missing_kernel_files(package: Package, wanted: Sequence[Target]) -> Iterator[Problem]:
    for folder, files in kernel_folders(package.inputs).items():
        if missing := [str(gpu) for gpu in wanted if folder_support(files, gpu) is Support.NONE]:
            where = package.members.title(folder) if package.members else package.name
            problem = f"{counted(len(files), 'kernel file')}, and none is for {', '.join(missing)}"
            reason = "only their library knows which names it would look for, so they stay as they are"
            yield Problem("not-rewritable", f"{where} has {problem}; {reason}")
