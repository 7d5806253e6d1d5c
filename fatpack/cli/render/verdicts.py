"""The reports that say yes or no."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fatpack.api.report import Report
from fatpack.cli.render import NO_CODE, SPARED, no_files, runs
from fatpack.cli.render.names import FileNames, as_arguments
from fatpack.cli.render.portability import portability
from fatpack.cli.terminal import Block, Line
from fatpack.core.wording import counted

if TYPE_CHECKING:
    from fatpack.operations.check import Checked
    from fatpack.operations.check.findings import Finding
    from fatpack.operations.verify import VerifiedFile

_VERDICTS = {
    frozenset({"fixable"}): "no, but add-target can fix that",
    frozenset({"blocked"}): "no, and add-target cannot fix that",
    frozenset({"fixable", "blocked"}): "no, and add-target can fix only a part",
}
_LABELS = {"blocked": "cannot fix: ", "fixable": "can fix: ", "covered": "has code: "}


def verify(report: Report[VerifiedFile], verbose: bool) -> Iterator[Block]:
    for file in report.files if verbose and report.files[1:] else ():
        yield from (Line(line.text) for line in _verified([file], file.path))
        yield from runs.emulated(file.runs, verbose=False)
    names = FileNames(file.path for file in report.files)
    with_code = [file for file in report.files if file.images or not file.passed]
    passed, failed = (
        [it for it in with_code or report.files if it.passed is wanted] for wanted in (True, False)
    )
    for files in filter(None, (passed, failed)):
        paths = [file.path for file in sorted(files, key=lambda it: -it.images)]
        yield from _verified(files, names.of(paths) if report.files[1:] else paths[0])
    all_runs = [run for file in report.files for run in file.runs]
    yield from runs.emulated(all_runs, verbose)
    yield from runs.closing_words(all_runs, verbose)
    yield from no_files(report.files)


def _verified(files: Sequence[VerifiedFile], name: str) -> Iterator[Line]:
    """They all passed, or all failed."""
    recorded, plain = (sum(it.images for it in files if it.has_manifest is has) for has in (True, False))
    if not files[0].passed:
        yield Line(f"{name}: failed", "bold red")
        return
    was_checked = plain or any(file.has_manifest for file in files)
    yield Line(f"{name}: ok", "bold green") if was_checked else Line(f"{name}: nothing to do: {NO_CODE}")
    if recorded:
        added = f"{sum(file.added_images for file in files):,} added and checked statically"
        yield Line(f"  {counted(recorded, 'image')} match the manifest; {added}")
    if plain:
        yield Line(f"  {counted(plain, 'image')} without a manifest, so only the structure was checked")


def check(paths: Sequence[str], exclude: Sequence[str], report: Checked, verbose: bool) -> Iterator[Block]:
    """`paths` and `exclude` are as they were given."""
    gpus, fixable = dict.fromkeys(finding.target for finding in report.files), list[str]()
    for gpu in gpus:
        own = [finding for finding in report.files if finding.target == gpu]
        states = frozenset(finding.state.value for finding in own) - {"covered"}
        if ports := [it for it in report.ports if it.target == gpu and own[0].code == "no-code"]:
            yield from portability(ports, as_arguments(paths, exclude), verbose)
            yield from findings(own[1:], verbose, _LABELS["blocked"])
            continue
        yield Line(f"{gpu}: {_VERDICTS[states]}", "bold red") if states else _yes(gpu, own, report)
        for state, label in _LABELS.items():
            if verbose or state in states:
                yield from findings([it for it in own if it.state == state], verbose, label)
        fixable += [gpu] * (states == {"fixable"})
    if others := set(report.faults) - {finding.problem for finding in report.files}:
        yield Line(
            f"no: {counted(len(others), 'other problem' if gpus else 'problem')}, named above", "bold red"
        )
    elif not gpus:
        yield Line("yes", "bold green")
    if fixable:
        yield Line(f"Next: fatpack add-target {as_arguments(paths, exclude)} {','.join(fixable)}")


def _yes(gpu: str, own: Sequence[Finding], report: Checked) -> Line:
    """It claims no more than was found, since the warnings may not be read with it."""
    if any(finding.code in SPARED for finding in own):
        return Line(f"{gpu}: yes, but some parts have no code for it; see the warnings", "bold yellow")
    if any(problem.code == "not-examined" for problem in report.problems):
        return Line(f"{gpu}: yes, but some parts were not examined; see the warnings", "bold yellow")
    return Line(f"{gpu}: yes, there is code for it", "bold green")


def findings(found: Sequence[Finding], verbose: bool, label: str) -> Iterator[Block]:
    """Of one GPU. Without `verbose`, the first of each kind speaks for the others."""
    if verbose:
        yield from (Line(f"  {label}{it.path}" + f": {it.detail}" * bool(it.detail)) for it in found)
        return
    names = FileNames(finding.path for finding in found)
    for code in dict.fromkeys(finding.code for finding in found):
        kind = [finding for finding in found if finding.code == code]
        same = [finding.path for finding in kind if finding.detail == kind[0].detail]
        yield Line(f"  {label}{names.of(same)}: {kind[0].detail}")
        if alike := [finding.path for finding in kind if finding.path not in same]:
            yield Line(f"    likewise {names.of(alike)} (-v)")
