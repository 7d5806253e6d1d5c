"""`fatpack check`: whether there is code for some GPUs, what could be added, and what could not."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

from fatpack.api import arguments
from fatpack.api.arguments import Paths, Words
from fatpack.api.report import Report, Status, distinct
from fatpack.core.errors import UsageError
from fatpack.core.model import Problem
from fatpack.core.target import Target, Vendor
from fatpack.names import check_versions, parse_targets
from fatpack.operations.check import blockers, kernel_sets
from fatpack.operations.check.assertions import oversize as oversize
from fatpack.operations.check.assertions import unwanted_code
from fatpack.operations.check.coverage import group_findings, group_warnings, zluda_warnings
from fatpack.operations.check.findings import Finding as Finding
from fatpack.operations.check.findings import State, blocked
from fatpack.operations.check.ports import Portability as Portability
from fatpack.operations.check.ports import port_blockers, portability
from fatpack.planning.hollows import open_survey
from fatpack.planning.runtimes import RuntimeSurvey
from fatpack.scan.exclusions import Patterns
from fatpack.scan.halves import open_groups
from fatpack.scan.packages import Package


@dataclass(frozen=True)
class Checked(Report[Finding]):
    faults: tuple[Problem, ...] = ()  # Those of the problems that make the answer no.
    ports: tuple[Portability, ...] = ()  # Of CUDA code, for each AMD GPU.


@arguments.system_errors()
def check(
    paths: Paths,
    targets: Words | None = None,
    *,
    max_size: int | str | None = None,
    no_ptx: bool = False,
    only: bool = False,
    exclude: Words = (),
    jobs: int | None = None,
) -> Checked:
    """The status is `ok` only if each GPU has code in every fat binary of its vendor, and no blocker.

    With `no_ptx` there must be no PTX, and with `only` no code for other GPUs than `targets`.
    """
    if targets is None and (only or (max_size is None and not no_ptx)):
        what = "--only needs --target" if only else "say what to check: --target, --max-size or --no-ptx"
        raise UsageError(f"{what}, as in `fatpack check lib.so --target gfx1100`")
    targets = None if targets is None else arguments.words(targets)
    wanted = () if targets is None else parse_targets(targets)
    limit = None if max_size is None else arguments.byte_count(max_size)
    arguments.check_jobs(jobs)
    findings, faults, notes, cuda = list[Finding](), list[Problem](), list[Problem](), list[Problem]()
    patterns, vendors = Patterns(exclude), set[Vendor]()
    inputs = arguments.input_paths(paths, patterns)
    runtimes, ports = RuntimeSurvey(), list[Portability]()
    for group in open_groups(inputs, patterns, jobs):
        with open_survey() as survey:
            for gpu in wanted:
                findings += group_findings(group, gpu, survey)
                notes += group_warnings(group, gpu)
        for package in group:
            runtimes.note(package, wanted)
            findings += port_blockers(package, wanted)
            ports += portability(package, wanted)
            cuda += zluda_warnings(package) if any(gpu.vendor is Vendor.AMD for gpu in wanted) else ()
            faults += filter(None, [] if limit is None else [oversize(package.name, package.size, limit)])
            faults += unwanted_code(package, wanted if only else None, no_ptx)
            faults += (note for note in package.notes if note.code == "interrupted")
            notes += package.notes
            vendors |= package.vendors
    check_versions(targets or (), vendors)
    notes += patterns.warnings()
    for gpu in wanted:
        if not any(finding.target == str(gpu) for finding in findings):
            where = ", ".join(map(str, inputs))
            findings.append(blocked(where, gpu, "no-code", f"no code for {gpu.vendor} GPUs"))
        if not any(it.target == str(gpu) and it.code == "runtime" for it in findings):
            notes += runtimes.warnings(gpu)
        findings += blockers.leftover_override(gpu) if gpu.vendor is Vendor.AMD else ()
    faults += (finding.problem for finding in findings if finding.state is not State.COVERED)
    notes += (finding.problem for finding in findings if finding.state is State.COVERED and finding.detail)
    status = Status.FAILED if faults else Status.OK
    return Checked(
        status, distinct([*faults, *notes, *cuda]), tuple(findings), distinct(faults), tuple(ports)
    )


def lasting_blockers(package: Package, gpu: Target, gaining: Container[str]) -> Iterator[Finding]:
    """Those that lie outside the fat binaries, and so are still there after `add-target`."""
    yield from kernel_sets.blockers(package, gpu)
    if gpu.vendor is Vendor.AMD:
        yield from blockers.blockers(package, gpu, gaining)
        yield from blockers.leftover_override(gpu) if Vendor.AMD in package.vendors else ()


def lasting_warnings(package: Package, gpu: Target) -> Iterator[Problem]:
    yield from blockers.warnings(package, gpu) if gpu.vendor is Vendor.AMD else ()
