"""What `add-target` did for each GPU, what still stands in its way, and what to do next."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fatpack.api.report import Changes, Status
from fatpack.cli.render import MADE, NO_CODE, SPARED, no_files, runs
from fatpack.cli.render.names import FileNames, as_arguments, listed, title
from fatpack.cli.render.outputs import outputs
from fatpack.cli.render.problems import abridged
from fatpack.cli.render.verdicts import findings
from fatpack.cli.terminal import Block, Line
from fatpack.core.model import Method, Problem
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted, image_name
from fatpack.operations.add_target.summary import Addition, runtime_need
from fatpack.recompile.recipe import Ir

if TYPE_CHECKING:
    from fatpack.operations.add_target import Additions, ChangedFile
    from fatpack.operations.apply import AppliedFile

# Of the problems that name a part which is left without the GPU.
_LEFT_BEHIND = ("not-rewritable", "vendor-licensed", "kernel-files", "lost-kernels", "known-fault")


def add_target(exclude: Sequence[str], report: Additions, verbose: bool) -> Iterator[Block]:
    if report.status is Status.FAILED:
        yield Line("Nothing was written, since the new code failed its validation", "bold red")
        yield from runs.emulated([run for file in report.files for run in file.runs], verbose)
        return
    for file in report.files if verbose else ():
        yield from of_file(file, report)
        if file.covered:
            yield Line(f"  already had code for {', '.join(file.covered)}")
    covered = [gpu for file in report.files for gpu in file.covered]
    gpus = dict.fromkeys([*gpus_of(report.files), *map(_processor, covered)])
    gpus |= dict.fromkeys(_processor(it.target) for it in report.blockers)
    for gpu in gpus:
        blockers = [it for it in report.blockers if _processor(it.target) == gpu]
        if lines := list(gains(report.files, gpu, report, verbose)):
            yield from lines
        elif blockers or _left_behind(report) or any(it.code in SPARED for it in report.problems):
            yield Line(f"{gpu}: nothing was added", "bold")
        else:
            yield Line(f"{gpu}: nothing to do: no code is missing", "bold")
        own_runs = [run for file in report.files for run in file.runs if _processor(run.target) == gpu]
        yield from runs.emulated(own_runs, verbose)
        yield from findings(blockers, verbose, "still in the way: ")
    if report.files and not gpus:
        yield Line(f"nothing to do: {NO_CODE} in {listed([it.path for it in report.outputs], 'more path')}")
    left = _left_behind(report)
    messages = (it.message for it in left) if verbose else abridged(left, are_faults=False)
    yield from (Line(f"Still in the way: {message}", "yellow") for message in messages)
    yield from outputs(report)
    if step := _next_step(report, list(gpus), exclude):
        yield Line(f"Next: {step}")
    if report.status is Status.OK:
        yield Line(f"Undo: {_undoing(report)}")
    yield from no_files(report.outputs)


def told(report: Additions) -> list[Problem]:
    """The problems that the summary has in other words."""
    if report.status is Status.FAILED:
        return []
    codes = ["trapped", *_LEFT_BEHIND, *["translated"] * (not _is_obstructed(report))]  # See `_next_step`.
    retold = [problem for problem in report.problems if problem.code in codes]
    return [*retold, *(finding.problem for finding in report.blockers)]


def _left_behind(report: Additions) -> list[Problem]:
    blockers = {finding.problem for finding in report.blockers}
    return [it for it in report.problems if it.code in _LEFT_BEHIND and it not in blockers]


def _is_obstructed(report: Additions) -> bool:
    return bool(report.blockers or _left_behind(report))


def gpus_of(files: Sequence[ChangedFile | AppliedFile]) -> list[str]:
    """Those that gained something."""
    added = (_processor(it.target) for file in files for it in file.added)
    return list(dict.fromkeys([*added, *(gpu for file in files for gpu in file.host_view)]))


def gains(
    files: Sequence[ChangedFile | AppliedFile], gpu: str, report: Changes[Any], verbose: bool
) -> Iterator[Block]:
    names = FileNames(file.output for file in files)
    added = [(file.output, it) for file in files for it in file.added if _processor(it.target) == gpu]
    added.sort(key=lambda pair: (-pair[1].fatbins, -(pair[1].kernels or 0)))
    viewers = [file for file in files if gpu in file.host_view]
    if added:
        additions = [addition for _, addition in added]
        targets = " and ".join(sorted({it.target for it in additions}))
        where = names.of(path for path, _ in added)
        yield Line(f"{targets}: {_verb(report)} {_amount(additions)} to {where}", "bold green")
        ways = "; ".join(dict.fromkeys(_how(it) for it in _by_method(additions)))
        yield Line(f"  {ways}; {runtime_need(max(additions, key=_demand))}")
        yield from _traps(additions, verbose)
    elif viewers:
        yield Line(f"{gpu}: no new code is needed", "bold green")
    for donor in dict.fromkeys(file.host_view[gpu] for file in viewers):
        own = [file.output for file in viewers if file.host_view[gpu] == donor]
        yield Line(
            f"  host view: {names.of(own)} will take this GPU for a {donor}, and choose kernels that fit"
        )


def of_file(file: ChangedFile | AppliedFile, report: Changes[Any]) -> Iterator[Block]:
    yield Line(title(file.path, file.output), "bold")
    for each in file.added:
        fatbins = f" in {counted(each.fatbins, 'fat binary', 'fat binaries')}" * (each.kernels is not None)
        what = f"{_amount([each])}{fatbins}, {MADE[each.method]} from {_donor(each)}"
        yield Line(f"  {_verb(report)} {each.target}: {what}; {runtime_need(each)}")
    yield from (Line(f"  host view: on {gpu} it sees {donor}") for gpu, donor in file.host_view.items())


def _processor(target: str) -> str:
    return target.partition(":")[0]


def _verb(report: Changes[Any]) -> str:
    return "would add" if report.status is Status.PLANNED else "added"


def _amount(additions: Sequence[Addition]) -> str:
    """A kernel that is made for two settings of one GPU counts once."""
    settings = [[it for it in additions if it.target == target] for target in {it.target for it in additions}]
    if additions[0].kernels is None:
        return counted(max(sum(it.fatbins for it in each) for each in settings), "image")
    return counted(max(sum(it.kernels or 0 for it in each) for each in settings), "kernel")


def _by_method(additions: Sequence[Addition]) -> list[list[Addition]]:
    return [each for method in Method if (each := [it for it in additions if it.method is method])]


def _how(additions: Sequence[Addition]) -> str:
    method, donors = additions[0].method, listed(sorted(set(map(_donor, additions))), "more")
    if method is Method.RELABEL:
        return f"{MADE[method]} from {donors}, whose machine code is valid there too"
    return f"{MADE[method]} from {donors}" + " machine code" * (method is Method.TRANSLATE)


def _donor(addition: Addition) -> str:
    if addition.ir is Ir.PTX:
        return f"{image_name(addition.source, 'ptx')} PTX"
    return f"{addition.source} {addition.ir}" if addition.ir else addition.source


def _demand(addition: Addition) -> list[float]:
    """Of the runtime or the driver. No known release at all is the highest."""
    return [float(part) for part in (addition.min_driver or addition.min_runtime or "inf").split(".")]


def _traps(additions: Sequence[Addition], verbose: bool) -> Iterator[Block]:
    trapped = list(dict.fromkeys(kernel for each in additions for kernel in each.trapped))
    if trapped:
        count, more = counted(len(trapped), "other kernel"), "" if verbose else " (-v lists them)"
        yield Line(f"  {count} could not be made, and will abort when launched{more}", "yellow")
    yield from (Line(f"    {kernel.reason}: {kernel.name}") for kernel in trapped if verbose)


def _next_step(report: Additions, gpus: Sequence[str], exclude: Sequence[str]) -> str | None:
    added = [addition for file in report.files for addition in file.added]
    results = as_arguments([it.output for it in report.outputs], exclude)
    if report.status is Status.PLANNED:
        return "run it again without --dry-run. Only a real run tries every kernel"
    if _is_obstructed(report):
        command = f"fatpack check {results} -t {','.join(gpus)}"
        return f"clear or exclude what is in the way, until `{command}` says yes"
    if any(map(_can_be_tried, added)):
        donors = [it.path for it in report.files if it.is_new and it.path in {w.path for w in report.outputs}]
        results += f" {as_arguments(donors)}" * bool(donors)
        return f"the new code has not run on a GPU. Try it on yours: fatpack verify --run --device {results}"
    return (
        "the new code has not run on a GPU, so compare its results before you rely on it" if added else None
    )


def _undoing(report: Additions) -> str:
    if in_place := [it.path for it in report.outputs if it.path == it.output]:
        return f"fatpack restore {as_arguments(in_place)}"
    return "delete what was written. The input is unchanged"


def _can_be_tried(addition: Addition) -> bool:
    """`verify --run` compares AMD code with a donor of machine code, on Linux."""
    is_amd = Target.from_id(addition.target).vendor is Vendor.AMD
    return is_amd and addition.ir in (None, Ir.EMBEDDED_BITCODE) and sys.platform == "linux"
