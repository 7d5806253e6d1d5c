"""What `add-target` would do about the lacks that `check` has found in a package. It is rehearsed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fatpack.core.errors import InputError, RefusedError
from fatpack.core.target import Target
from fatpack.core.wording import counted
from fatpack.drafting.attempts import first_to_succeed, rehearse
from fatpack.drafting.images import Made
from fatpack.execute.rehearsal import open_rehearsal
from fatpack.formats.archives.kinds import UNWRITABLE
from fatpack.planning import kernel_files
from fatpack.planning.binaries import InputPlan, plan_input
from fatpack.planning.hollows import Survey
from fatpack.planning.omissions import Omissions
from fatpack.planning.packages import PackagePlan, plan_packages
from fatpack.planning.refusals import licence_bar
from fatpack.recompile.recipe import Policy
from fatpack.scan.halves import Group
from fatpack.scan.inputs import Input
from fatpack.scan.loose import is_kernel_file
from fatpack.scan.tensile import Folder

Obstacle = RefusedError | InputError


@dataclass(frozen=True)
class Outlook:
    obstacles: dict[Input, Obstacle]
    plans: Sequence[PackagePlan]  # For the others.
    made: dict[InputPlan, list[Made]]

    def remedy(self, about: Sequence[Input]) -> str:
        """For a binary, or for the files of a folder. Raises what `add-target` would."""
        for input in filter(self.obstacles.__contains__, about):
            raise self.obstacles[input]
        own = [plan for plan in self.made if plan.input in about]
        made = [image for plan in own for image in self.made[plan]]
        supplies = (it for plan in self.plans for it in plan.supplies)
        supply = next((it for it in supplies if set(it.folder.code) >= set(about)), None)
        view = next((plan.shown for plan in own if plan.shown), None)
        if made:
            ways = " and ".join(
                dict.fromkeys(f"{it.recipe.method} {it.recipe.source.processor}" for it in made)
            )
            return f"add-target can {ways}{', with a host view' * bool(view)}{_unexamined(made)}"
        if supply and supply.source == supply.gpu:
            return "add-target can send rocBLAS to the GPU's own files"
        if supply and supply.is_apart:
            return "add-target can give the GPU tables of its own"
        if view:
            return "add-target can give it a host view"
        notes = (note for plan in self.plans for note in plan.notes)
        reason = next((note.message for note in notes if note.code == kernel_files.CODE), None)
        raise RefusedError(reason or "nothing that add-target could add would be loaded", "no-route")


def foresee(
    group: Group, folders: Sequence[Folder], lacking: Collection[Input], gpu: Target, survey: Survey
) -> Outlook:
    """`add-target` stops at its first refusal. This leaves that file out, and goes on with the others."""
    obstacles = dict[Input, Obstacle]()
    involved = {*lacking, *(it for folder in folders for it in (*folder.code, *folder.libraries))}
    binaries = involved.difference(*(folder.code for folder in folders))
    for omissions in map(Omissions, group):
        if why := omissions.package.why_unwritable:
            obstacles |= dict.fromkeys(omissions.package.inputs, RefusedError(why, UNWRITABLE))
            continue
        for input in (it for it in omissions.package.inputs if it in binaries and not is_kernel_file(it)):
            if obstacle := _own_obstacle(input, gpu, omissions):
                obstacles |= dict.fromkeys(_with_partners([input], folders), obstacle)
    with open_rehearsal() as runner:
        while left := involved - obstacles.keys():
            try:
                attempt = first_to_succeed(
                    lambda barred: plan_packages(group, [gpu], Policy(), barred, survey, left),
                    lambda plans: rehearse(plans, Policy(), runner),
                )
            except (RefusedError, InputError) as error:
                blamed = set(_with_partners(_named(error, left, folders), folders)) & left
                obstacles |= dict.fromkeys(blamed or left, error)
            else:
                return Outlook(obstacles, attempt.plans, attempt.result)
    return Outlook(obstacles, (), {})


def _own_obstacle(input: Input, gpu: Target, omissions: Omissions) -> Obstacle | None:
    """Those that need no look at the rest of the package, with those that `add-target` only warns of."""
    try:
        plan = plan_input(input, [gpu], Policy(), omissions)
        problems = [note for file in plan.files for note in file.notes if note.code == "not-rewritable"]
        problems += filter(None, [licence_bar(input, ())])
    except (RefusedError, InputError) as error:
        return error
    return RefusedError(problems[0].message, problems[0].code) if problems else None


def _named(error: Obstacle, inputs: Collection[Input], folders: Sequence[Folder]) -> Sequence[Input]:
    """A message starts with what it is about."""
    subjects = {it.title: it.code for it in folders} | {it.name: (it,) for it in inputs}
    return subjects.get(max(filter(error.message.startswith, subjects), key=len, default=""), ())


def _with_partners(inputs: Sequence[Input], folders: Sequence[Folder]) -> list[Input]:
    """rocBLAS and its kernel files gain a GPU together or not at all."""
    groups = ((*folder.code, *folder.libraries) for folder in folders)
    return [*inputs, *(it for group in groups if not set(inputs).isdisjoint(group) for it in group)]


def _unexamined(made: Sequence[Made]) -> str:
    if any(it.untried and it.recipe.ir for it in made):
        return ", unless the compiler, which was not run, refuses it"
    if untried := sum(it.untried for it in made):
        total = counted(sum(it.change.kernels for it in made), "kernel")
        return f", unless it refuses one of the {untried:,} of its {total} that were not tried"
    return ""
