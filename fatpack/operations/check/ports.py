"""Whether `port` could make a copy of CUDA code for an AMD GPU, and whether such a copy is whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fatpack.core.errors import InputError, RefusedError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted, first_of
from fatpack.operations.check.findings import Finding, blocked
from fatpack.planning.porting import results
from fatpack.scan.packages import Package

if TYPE_CHECKING:
    from fatpack.execute.jobs import Runner
    from fatpack.planning.porting.subjects import Subject


@dataclass(frozen=True)
class Portability:
    """What `port` would do with one library or program."""

    path: str
    target: str
    is_possible: bool
    waivers: tuple[Waiver, ...]  # Those that it would need.
    obstacles: tuple[Problem, ...]  # Why it is not possible, or needs them.
    missing_calls: tuple[str, ...] = ()
    missing_kernels: tuple[str, ...] = ()
    is_tried: bool = False  # Whether all its PTX was read.


def portability(package: Package, wanted: Sequence[Target]) -> Iterator[Portability]:
    """Of a package for CUDA alone. One that also has AMD code is judged by that."""
    gpus = [it for it in wanted if it.vendor is Vendor.AMD]
    if not gpus or Vendor.AMD in package.vendors:
        return
    from fatpack.execute.rehearsal import open_rehearsal
    from fatpack.planning.porting.subjects import survey

    ported = {it.path for it in package.inputs if results.port_of(it)}  # Without kernels, it has no AMD code.
    subjects = [it for it in survey(package).subjects if it.path not in ported]
    for gpu in gpus if subjects else ():
        with open_rehearsal() as runner:
            yield from (_rehearsed(subject, gpu, runner) for subject in subjects)


def _rehearsed(subject: Subject, gpu: Target, runner: Runner) -> Portability:
    from fatpack.drafting.ports import compile_all
    from fatpack.formats.spool import Spool
    from fatpack.planning.porting.refusals import check_targets
    from fatpack.progress import silent

    obstacles = [Problem(it.code, it.reason) for it in subject.obstacles]
    calls = tuple(subject.usage.missing if subject.usage else ())
    if subject.is_barred:
        return Portability(subject.name, str(gpu), False, (), tuple(obstacles), calls)
    try:
        check_targets([gpu])
        with closing(Spool()) as spool:
            made = compile_all([subject], [gpu], frozenset({Waiver.PARTIAL}), runner, spool, silent)[0].made
    except (RefusedError, InputError) as error:
        refusal = Problem(error.code, error.message.removeprefix(subject.name).lstrip(": "))
        return Portability(subject.name, str(gpu), False, (), (refusal, *obstacles), calls)
    waivers = [it.waiver for it in subject.obstacles if it.waiver]
    if traps := [trap for it in made for trap in it.change.trapped]:
        reason = f"{counted(len(traps), 'kernel')} cannot be compiled, the first because of {traps[0].reason}"
        obstacles.append(Problem("untranslatable", reason))
        waivers.append(Waiver.PARTIAL)
    kernels, is_tried = tuple(it.kernel for it in traps), not any(it.untried for it in made)
    needed = tuple(dict.fromkeys(waivers))
    return Portability(subject.name, str(gpu), True, needed, tuple(obstacles), calls, kernels, is_tried)


def port_blockers(package: Package, wanted: Sequence[Target]) -> Iterator[Finding]:
    for input in package.inputs:
        if port := results.port_of(input):
            faults = [(results.CODE, fault) for fault in results.stand_in_faults(package, input)]
            if port.missing:
                faults.append(("missing-calls", f"its calls of {first_of(port.missing, 3)} will fail"))
            gpus = (it for it in wanted if it.vendor is Vendor.AMD)
            yield from (blocked(input.name, gpu, *fault) for gpu in gpus for fault in faults)
