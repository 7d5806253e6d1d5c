"""What stands, or may stand, in a GPU's way once it has its code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fatpack.core import xnack
from fatpack.core.model import Problem
from fatpack.core.target import Target, Vendor
from fatpack.drafting.draft import Item
from fatpack.operations.add_target.summary import Addition, runtime_floor
from fatpack.operations.check import Finding, lasting_blockers, lasting_warnings
from fatpack.planning.runtimes import Need, RuntimeSurvey
from fatpack.runtime import Floor, Linking

Added = Mapping[str, Sequence[Addition]]  # By the file's name.


def remaining_blockers(items: Sequence[Item], added: Added, wanted: Sequence[Target]) -> Iterator[Finding]:
    for gpu in wanted:
        gaining = _floors(added, gpu)
        for item in items:
            for finding in lasting_blockers(item.package, gpu, gaining):
                is_inside = finding.path.startswith(item.package.name)
                yield replace(finding, path=item.output_of(finding.path)) if is_inside else finding


def hindrances(
    items: Sequence[Item], added: Added, wanted: Sequence[Target], blockers: Sequence[Finding]
) -> Iterator[Problem]:
    """The remaining blockers, and the warnings that `check` would give."""
    runtimes, floors = RuntimeSurvey(), {gpu: _floors(added, gpu) for gpu in wanted}
    for item in items:
        runtimes.note(item.package, wanted, floors)
    linking = Linking(is_for_windows=all(item.package.is_for_windows for item in items))
    old = {input.name for item in items for input in item.package.inputs}
    for gpu in wanted:
        for name in sorted(floors[gpu].keys() - old):
            runtimes.note_need(Need(gpu, floors[gpu][name], linking))
    for gpu in (gpu for gpu in wanted if gpu.vendor is Vendor.AMD):
        left = [finding for finding in blockers if finding.target == str(gpu)]
        yield from (finding.problem for finding in left)
        if not any(finding.code == "runtime" for finding in left):
            yield from runtimes.warnings(gpu)
        yield from (warning for item in items for warning in lasting_warnings(item.package, gpu))
        targets = (Target.from_id(it.target) for each in added.values() for it in each)
        settings = {target.xnack for target in targets if target.processor == gpu.processor}
        if False in settings and True not in settings and xnack.may_be_on(gpu):
            yield xnack.warning(gpu.processor)


def _floors(added: Added, gpu: Target) -> dict[str, Floor]:
    return {name: floor for name, each in added.items() if (floor := runtime_floor(each, gpu))}
