"""`fatpack check`: whether there is code for some GPUs, what could be added, and what could not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from fatpack.core.errors import InputError, RefusedError, UsageError
from fatpack.core.model import Problem
from fatpack.core.target import Target, Vendor
from fatpack.core.target_names import parse_targets
from fatpack.coverage import Support, support
from fatpack.operations import arguments, obstacles
from fatpack.operations.arguments import Paths, Words
from fatpack.operations.report import Report, Status, counted, distinct, size_text
from fatpack.scan.inputs import Input
from fatpack.scan.loose import is_kernel_file, kernel_folders
from fatpack.scan.packages import Package, open_package

_CAVEATS = {
    (Support.GENERIC, Vendor.AMD): "by generic code, which needs ROCm 6.4 or later",
    (Support.COMPILED_AT_LOAD, Vendor.AMD): "by SPIR-V, which ROCm 6.4 or later compiles as it loads",
    (
        Support.COMPILED_AT_LOAD,
        Vendor.NVIDIA,
    ): "by PTX, which a driver as new as the PTX compiles as it loads",
}


class State(StrEnum):
    COVERED = "covered"
    FIXABLE = "fixable"  # By `add-target`, unless a kernel is refused.
    BLOCKED = "blocked"


@dataclass(frozen=True)
class Finding:
    path: str
    target: str
    state: State
    code: str
    detail: str


@arguments.system_errors()
def check(
    paths: Paths,
    targets: Words | None = None,
    *,
    max_size: int | str | None = None,
    exclude: Words = (),
    jobs: int | None = None,
) -> Report[Finding]:
    """The status is `ok` only if each GPU has code, and has it in every fat binary of its vendor."""
    if targets is None and max_size is None:
        raise UsageError("say what to check: --target TARGETS, --max-size SIZE or both")
    wanted = () if targets is None else parse_targets(targets)
    limit = None if max_size is None else arguments.byte_count(max_size)
    arguments.check_jobs(jobs)
    findings, faults, notes = list[Finding](), list[Problem](), list[Problem]()
    inputs = arguments.input_paths(paths, exclude)
    for path in inputs:
        with open_package(path, arguments.words(exclude), jobs, tolerant=True) as package:
            findings += (finding for gpu in wanted for finding in _findings(package, gpu))
            faults += filter(None, [] if limit is None else [oversize(package.name, package.size, limit)])
            faults += (note for note in package.notes if note.code == "interrupted")
            notes += package.notes
    for gpu in wanted:
        if not any(finding.target == str(gpu) for finding in findings):
            where = ", ".join(map(str, inputs))
            findings.append(
                Finding(where, str(gpu), State.BLOCKED, "no-code", f"no code for {gpu.vendor} GPUs")
            )
    faults += (_as_problem(finding) for finding in findings if finding.state is not State.COVERED)
    notes += (
        _as_problem(finding) for finding in findings if finding.state is State.COVERED and finding.detail
    )
    return Report(Status.FAILED if faults else Status.OK, distinct([*faults, *notes]), tuple(findings))


def oversize(name: str, size: int, limit: int | None) -> Problem | None:
    if limit is None or size <= limit:
        return None
    excess = f"{counted(size - limit, 'byte')} above the limit of {size_text(limit)}"
    return Problem("too-large", f"{name} has {size_text(size)}, which is {excess}")


def _as_problem(finding: Finding) -> Problem:
    return Problem(finding.code, f"{finding.path}: {finding.target}: {finding.detail}")


def _findings(package: Package, gpu: Target) -> Iterator[Finding]:
    for error in package.unreadable:
        yield Finding(package.name, str(gpu), State.BLOCKED, error.code, error.message)
    for input in package.inputs:
        if gpu.vendor in input.vendors and not is_kernel_file(input):
            yield _input_finding(input, gpu)
    for folder, files in kernel_folders(package.inputs).items():
        fatbins = [it for input in files for it in input.files[0].fatbins if gpu.vendor in it.vendors]
        level = max((support(fatbin.images, gpu) for fatbin in fatbins), default=None)
        where = package.members.title(folder) if package.members else package.name
        if level is Support.NONE:
            detail = f"none of its {counted(len(files), 'kernel file')} is for this GPU"
            yield Finding(where, str(gpu), State.BLOCKED, "kernel-files", detail)
        elif level:
            yield _covered(where, gpu, level)


def _input_finding(input: Input, gpu: Target) -> Finding:
    levels = [
        support(fatbin.images, gpu)
        for file in input.files
        for fatbin in file.fatbins
        if gpu.vendor in fatbin.vendors and not obstacles.is_linked_by_the_driver(file, fatbin)
    ]
    if min(levels, default=Support.NATIVE):
        return _covered(input.name, gpu, min(levels, default=Support.NATIVE))
    lack = f"no code in {levels.count(Support.NONE)} of {counted(len(levels), 'fat binary', 'fat binaries')}"
    try:
        return Finding(input.name, str(gpu), State.FIXABLE, "not-covered", f"{lack}; {_remedy(input, gpu)}")
    except (RefusedError, InputError) as error:
        reason = error.message.removeprefix(input.name).lstrip(": ")
        return Finding(input.name, str(gpu), State.BLOCKED, error.code, f"{lack}; {reason}")


def _covered(path: str, gpu: Target, level: Support) -> Finding:
    caveat = _CAVEATS.get((level, gpu.vendor))
    return Finding(
        path,
        str(gpu),
        State.COVERED,
        level.name.lower().replace("_", "-"),
        f"covered {caveat}" if caveat else "",
    )


def _remedy(input: Input, gpu: Target) -> str:
    """Raises what `add-target` would."""
    from fatpack.operations.guards import guard, licence_bar
    from fatpack.operations.package_plans import plan_input
    from fatpack.recompile.recipe import Policy

    plan = plan_input(input, [gpu], Policy())
    fixed = [note for file in plan.files for note in file.notes if note.code == "not-rewritable"]
    for problem in filter(None, [*fixed, licence_bar(input, ())]):
        raise RefusedError(problem.message, problem.code)
    guard(input, plan.files, Policy())
    recipes: Sequence[str] = [
        f"{task.step.recipes[0].method} {task.step.recipes[0].source}"
        for file in plan.files
        for task in file.tasks
    ]
    if not recipes:
        raise RefusedError("the entry that the runtime would pick cannot load", "shadowed")
    return f"add-target can {' and '.join(dict.fromkeys(recipes))}"
