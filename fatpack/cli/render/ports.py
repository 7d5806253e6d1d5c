"""What `port` made, what the copy needs, and what it cannot do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fatpack.api.report import Status
from fatpack.cli.render import no_files
from fatpack.cli.render.names import FileNames, listed, title
from fatpack.cli.render.outputs import outputs
from fatpack.cli.terminal import Block, Line
from fatpack.core.model import Problem
from fatpack.core.wording import counted, image_name
from fatpack.operations.add_target.summary import runtime_need

if TYPE_CHECKING:
    from fatpack.operations.port import PortedFile, Ports

_TOLD = ("trapped", "hollow", "missing-calls")


def port(report: Ports, verbose: bool) -> Iterator[Block]:
    files, is_planned = report.files, report.status is Status.PLANNED
    if not files:
        yield from no_files(files)
        return
    for file in files if verbose and files[1:] else ():
        yield Line(title(file.path, file.output), "bold")
        yield from _compiled([file])
    gpus = ", ".join(dict.fromkeys(it.target for file in files for it in file.added)) or "HIP"
    names = FileNames(it.path for it in files).of(it.path for it in files)
    yield Line(f"{gpus}: {'would port' if is_planned else 'ported'} {names}", "bold green")
    yield from _compiled(files)
    replaced = listed(sorted({name for file in files for name in file.replaced}), "other")
    yield Line(f"  stand-ins that call HIP replace {replaced}")
    if report.left_out:
        yield Line(f"  left out, as NVIDIA's own: {FileNames(report.left_out).of(report.left_out)}")
    if report.dropped_requirements:
        yield Line(f"  no longer requires {listed(report.dropped_requirements, 'other')}")
    yield from _gaps(files, verbose)
    yield from outputs(report)
    if is_planned:
        yield Line("Next: run it again without --dry-run. Only a real run compiles the kernels")
        return
    written = {it.output for it in report.outputs}
    if beside := {name for it in files if it.output in written for name in it.stand_ins}:
        yield Line(
            f"  with {counted(len(beside), 'stand-in')} (libfatpack-*.so), which must stay in the same folder"
        )
    yield Line("Next: the copy has not run on a GPU, so compare its results before you rely on it")


def told(report: Ports) -> list[Problem]:
    """The problems that the summary has in other words."""
    return [problem for problem in report.problems if problem.code in _TOLD]


def _compiled(files: Sequence[PortedFile]) -> Iterator[Block]:
    added = [it for file in files for it in file.added]
    if not added:
        return
    counts = [it.kernels for it in added if it.target == added[0].target]
    kernels = "its kernels" if None in counts else counted(sum(filter(None, counts)), "kernel")
    sources = listed(list(dict.fromkeys(image_name(it.source, "ptx") for it in added)), "other")
    neediest = max(added, key=lambda it: [float(part) for part in (it.min_runtime or "inf").split(".")])
    yield Line(f"  {kernels} from {sources} PTX; {runtime_need(neediest)}")


def _gaps(files: Sequence[PortedFile], verbose: bool) -> Iterator[Block]:
    trapped = {
        it.name: f"{it.reason}: {it.name}" for file in files for each in file.added for it in each.trapped
    }
    gaps = {
        ("kernel", "could not be made, and will abort when launched"): trapped.values(),
        ("function", "that it imports will fail when called"): {it for file in files for it in file.missing},
        ("hollow kernel", "will do nothing, or abort, as on the NVIDIA GPU that the PTX is for"): {
            it for file in files for it in file.hollow
        },
    }
    for (noun, fate), names in gaps.items():
        if names:
            yield Line(f"  {counted(len(names), noun)} {fate}{'' if verbose else ' (-v)'}", "yellow")
        yield from (Line(f"    {name}") for name in sorted(names) if verbose)
