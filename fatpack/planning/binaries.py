"""Decide what `add-target` adds to a file. A plan is a value: nothing is built or written here."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted
from fatpack.formats.fatbin import cuda
from fatpack.formats.fatbin.model import Fatbin, Image
from fatpack.formats.host.view.install import Installed
from fatpack.planning import obstacles
from fatpack.planning.donors import Donors, find_donors, is_labelled_for
from fatpack.planning.kernelless import blank_step
from fatpack.planning.omissions import Omission, Omissions, Spared, warning
from fatpack.recompile.cuda.planner import plan_cuda
from fatpack.recompile.planner import plan_fatbin
from fatpack.recompile.recipe import (
    PTX_CODE_OBJECT_VERSION,
    SPIRV_CODE_OBJECT_VERSION,
    FatbinPlan,
    Ir,
    Policy,
    Recipe,
    Step,
)
from fatpack.runtime import Floor, oldest_runtime
from fatpack.scan.coverage import best_cubins, support
from fatpack.scan.inputs import Input
from fatpack.scan.loose import is_kernel_file
from fatpack.scan.model import ScannedFile, code_header

_PLAIN_CODE_OBJECT = 4  # The version that asks nothing of a runtime.


@dataclass(frozen=True)
class NewFile:
    """A kernel file that is made for one GPU."""

    path: str | None  # Within the package. That of a lone file is the run's output.
    model: Input  # Whose form it has.


@dataclass(frozen=True)
class Task:
    """One image to add to one fat binary."""

    file: ScannedFile
    index: int
    step: Step
    donors: dict[Target, Image]
    bound_to: str | None = None  # Its donor, if that was chosen for a whole library and not for it alone.
    hollows: Mapping[Target, Mapping[str, str]] = field(default_factory=dict)  # By donor.
    traps_hollows: bool = False
    whole: str = ""  # What its image is a part of: a binary, or a folder of kernel files.
    left_out: str = ""  # Why further donors are not among its recipes.
    is_blank: bool = False  # Whether its image has no kernels, and so need not come from any one donor.
    is_dispensable: bool = False  # Whether its library can be kept from the kernels that are refused.
    new_file: NewFile | None = None  # Where its image goes, if not into the fat binary.

    @property
    def fatbin(self) -> Fatbin:
        return self.file.fatbins[self.index]

    @property
    def recipe(self) -> Recipe:
        """The one that is tried first."""
        return self.step.recipes[0]

    def floor(self, recipe: Recipe) -> Floor | None:
        if recipe.result.vendor is Vendor.NVIDIA:
            return None
        if recipe.ir is Ir.PTX:
            return oldest_runtime(recipe.result.processor, PTX_CODE_OBJECT_VERSION, None)
        holder = self.new_file.model.files[0].fatbins[0] if self.new_file else self.fatbin
        code, compression = code_header(self.donors[recipe.source]), holder.compression
        of_ir = SPIRV_CODE_OBJECT_VERSION if recipe.ir is Ir.SPIRV else _PLAIN_CODE_OBJECT
        version = code.version if code else of_ir
        return oldest_runtime(recipe.result.processor, version, compression.version if compression else None)


@dataclass(frozen=True)
class FilePlan:
    file: ScannedFile
    tasks: tuple[Task, ...]
    served: frozenset[Target]  # The wanted targets for whose vendor it has code.
    needed: frozenset[Target]  # Those of them that it lacked.
    notes: tuple[Problem, ...]


@dataclass(frozen=True, eq=False)
class InputPlan:
    input: Input
    files: tuple[FilePlan, ...]
    shown: dict[str, str] | None = None  # The donors that its host view is to show, if they change.
    view: Installed | None = None  # If it has none yet.
    created: dict[str, str] = field(default_factory=dict)  # Copies to make beside it, and what of.
    own_folders: tuple[str, ...] = ()  # The GPUs that its view is now to send to kernel files of their own.

    @property
    def has_limited_view(self) -> bool:
        """Whether only some of its calls see the view."""
        manifest = self.input.files[0].manifest
        old = manifest.host_view if manifest else None
        return old.call_sites is not None if old else bool(self.view and self.view.sites)

    @property
    def changing(self) -> dict[int, FilePlan]:
        return {index: plan for index, plan in enumerate(self.files) if plan.tasks or self.shown}

    @property
    def tasks(self) -> list[Task]:
        return [task for file in self.files for task in file.tasks]

    @property
    def makes_files(self) -> bool:
        """If so, its input stands for their donors, and is not changed."""
        return any(task.new_file for task in self.tasks)

    def with_tasks(self, change: Callable[[Task], Task]) -> InputPlan:
        files = (replace(file, tasks=tuple(map(change, file.tasks))) for file in self.files)
        return replace(self, files=tuple(files))


def plan_input(
    input: Input, wanted: Sequence[Target], policy: Policy, omissions: Omissions | None = None
) -> InputPlan:
    def spared(file: ScannedFile, fatbin: Fatbin, gpu: Target) -> Omission | None:
        return (
            omissions.of(input, file, fatbin, gpu) if omissions and not support(fatbin.images, gpu) else None
        )

    plan = InputPlan(input, tuple(_plan_file(file, wanted, policy, spared) for file in input.files))
    whole = posixpath.dirname(input.name) if is_kernel_file(input) else input.name
    return plan.with_tasks(lambda task: replace(task, whole=whole))


def _plan_file(file: ScannedFile, wanted: Sequence[Target], policy: Policy, spared: Spared) -> FilePlan:
    tasks: list[Task] = []
    notes: list[Problem] = []
    served: set[Target] = set()
    needed: set[Target] = set()
    omitted = Counter[tuple[Omission, Target]]()
    for index, fatbin in enumerate(file.fatbins):
        targets = [target for target in wanted if target.vendor in fatbin.vendors]
        served.update(targets)
        if not targets or obstacles.is_linked_by_the_driver(file, fatbin):
            continue
        if file.manifest and file.manifest.port and not all(support(fatbin.images, it) for it in targets):
            problem = "a port no longer has its PTX, so run `fatpack port` on the original, for all the GPUs"
            raise RefusedError(f"{file.name}: {problem}", "ported-already")
        if obstacle := obstacles.why_fixed(file, fatbin):
            notes += _fixed_notes(
                file, fatbin, [it for it in targets if not spared(file, fatbin, it)], obstacle
            )
            continue
        donors, steps, blanks = find_donors(file, index), list[Step](), list[Step]()
        for target in targets:
            omission = spared(file, fatbin, target)
            if omission is Omission.FOR_OTHER_GPUS and not policy.asks_for_code:
                omitted[omission, target] += 1
                continue
            try:
                plan = _plan(fatbin, donors, target, policy, [step.result for step in steps])
            except RefusedError as error:
                if error.code == "no-route" and (blank := blank_step(donors, target, policy)):
                    plan = FatbinPlan(steps=(blank,))
                    blanks.append(blank)
                elif omission:
                    omitted[omission, target] += 1
                    continue
                else:
                    raise RefusedError(f"{file.name}: {error}", error.code) from None
            steps += plan.steps
            blanks += plan.steps if omission is Omission.NO_KERNELS else ()
            notes += (Problem(note.code, f"{file.name}: {note.message}") for note in plan.notes)
            needed.update([target] if plan.steps else [])
        if steps:
            obstacles.check_can_grow(fatbin, steps)
        tasks += (Task(file, index, step, donors.images, is_blank=step in blanks) for step in steps)

    if file.split:
        from fatpack.planning.kpack import home_of

        for task in tasks:  # It refuses what has no archive to go to.
            home_of(file.split, task.index, task.donors[task.recipe.source], task.step.result)
    for (omission, target), count in omitted.items():
        note = warning(omission, count, len(file.fatbins), target)
        notes.append(Problem(note.code, f"{file.name}: {target}: {note.message}"))
    obstacles.check_can_rewrite(file, {task.index for task in tasks})
    return FilePlan(file, tuple(tasks), frozenset(served), frozenset(needed), tuple(notes))


def _plan(
    fatbin: Fatbin, donors: Donors, wanted: Target, policy: Policy, planned: Sequence[Target]
) -> FatbinPlan:
    made = [*donors.made, *planned]
    if wanted.vendor is Vendor.NVIDIA:
        cubins = [target for target in (*donors.present, *made) if target.vendor is Vendor.NVIDIA]
        plan = plan_cuda(cubins, list(donors.ptx), wanted, policy)
        return replace(plan, steps=tuple(_with_options(step, fatbin, donors) for step in plan.steps))
    obstacles.check_not_shadowed(fatbin, wanted)
    present = [target for target in donors.present if target.vendor is Vendor.AMD]
    # Looking for embedded bitcode reads every image, so it waits until something is missing.
    is_covered = any(target.serves(wanted) for target in (*present, *made))
    return plan_fatbin(present, wanted, policy, made, {} if is_covered else donors.ir)


def _with_options(step: Step, fatbin: Fatbin, donors: Donors) -> Step:
    recipes = []
    for recipe in step.recipes:
        notes = cuda.ptx_notes(fatbin, donors.ptx[recipe.source])
        if notes is None:
            raise RefusedError(
                "its PTX lies in a group, which does not say how to compile it", "ptxas-option"
            )
        recipes.append(replace(recipe, options=notes.options))
    return Step(step.result, tuple(recipes))


def _fixed_notes(
    file: ScannedFile, fatbin: Fatbin, targets: Sequence[Target], obstacle: str
) -> list[Problem]:
    """A fat binary that cannot be changed is a warning if its vendor has one that can, else a refusal."""
    missing = [target for target in targets if not any(_serves(image, target) for image in fatbin.images)]
    if not missing:
        return []
    what = (
        f"{counted(len(fatbin.images), 'image')} {obstacle}, and none is for {', '.join(map(str, missing))}"
    )
    changeable = {vendor for it in file.fatbins if not obstacles.why_fixed(file, it) for vendor in it.vendors}
    if any(target.vendor not in changeable for target in missing):
        raise RefusedError(f"{file.name} cannot be rewritten: it has {what}", "not-rewritable")
    return [Problem("not-rewritable", f"{file.name} also has {what}; they stay as they are")]


def _serves(image: Image, wanted: Target) -> bool:
    if wanted.vendor is Vendor.AMD:
        return is_labelled_for(image, wanted)
    return bool(best_cubins([image], wanted))
