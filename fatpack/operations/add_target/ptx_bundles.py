"""`add-target` of AMD GPUs to CUDA code. Its host code cannot use them, so each module gets a bundle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec

from fatpack.api.arguments import PathLike, is_folder
from fatpack.core.errors import RefusedError, UsageError
from fatpack.core.gpus import processors
from fatpack.core.model import Method, Problem
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted
from fatpack.drafting.added import TOOL, made_whole
from fatpack.drafting.draft import Draft
from fatpack.drafting.images import Made, all_made, build_all
from fatpack.execute.jobs import Runner
from fatpack.formats.fatbin import bundle, cuda
from fatpack.formats.fatbin.entry_id import HOST_ID
from fatpack.formats.fatbin.model import MANIFEST_ID
from fatpack.formats.source import Extent
from fatpack.licences import Origin, ptx_origin
from fatpack.manifests.codec import encode_manifest
from fatpack.manifests.schema import SCHEMA_VERSION, Input, Manifest
from fatpack.operations.add_target.summary import said_once
from fatpack.operations.extract import file_stems
from fatpack.planning import obstacles
from fatpack.planning.binaries import Task
from fatpack.planning.donors import find_donors
from fatpack.planning.refusals import CUDA_HOST_CODE, licence_bar
from fatpack.recompile.ir.donors import why_not_compiled_for
from fatpack.recompile.recipe import Ir, Policy, Recipe, Step
from fatpack.rewrite.archives import digest_of
from fatpack.rewrite.results import Rewritten
from fatpack.scan.model import FileKind, ScannedFile

_ONLY_KERNELS = Problem(
    "ported",
    "the bundles hold only kernels, which you launch yourself. `fatpack port` takes the host code too",
)
_MAKERS = {Origin.NVIDIA: "made", Origin.UNKNOWN: "may have made"}
_SUFFIX = ".hipfb"
_HOLD_ONLY_DEVICE_CODE = (FileKind.PTX, FileKind.CUDA_FATBIN)


@dataclass(frozen=True)
class Port:
    """One CUDA module, and the bundle that it becomes."""

    destination: Path
    tasks: tuple[Task, ...]
    made: tuple[Made, ...] = ()
    size: int | None = None


def is_port(draft: Draft, wanted: Sequence[Target]) -> bool:
    vendors = {vendor for item in draft.items for vendor in item.package.vendors}
    return vendors == {Vendor.NVIDIA} and all(target.vendor is Vendor.AMD for target in wanted)


def plan_ports(draft: Draft, wanted: Sequence[Target], policy: Policy, output: PathLike | None) -> list[Port]:
    name = draft.items[0].package.name
    if output is None or any(item.is_in_place for item in draft.items):
        raise RefusedError(f"{name} cannot gain an AMD GPU in place: {CUDA_HOST_CODE}", "other-vendor")
    if Method.RECOMPILE not in policy.methods:
        raise RefusedError(f"{name}: its PTX would serve by recompile, which --method leaves out", "no-route")
    for target in filter(lambda it: processors()[it.processor].is_generic, wanted):
        raise RefusedError(f"PTX is compiled for one GPU; name it, and not {target}", "no-route")
    for reason in filter(None, map(why_not_compiled_for, wanted)):
        raise RefusedError(f"{name}: its PTX cannot be compiled: {reason}", "no-route")
    ports = list(_ports(draft, wanted, policy, Path(output)))
    if not ports:
        which = f"no PTX for {policy.donor}" if policy.donor else "no PTX that can be used"
        raise RefusedError(
            f"{name} has {which}, and NVIDIA's machine code cannot serve an AMD GPU", "no-route"
        )
    if _names_the_bundle(output, draft, ports):
        return [Port(Path(output), ports[0].tasks)]
    if Path(output).suffix == _SUFFIX or Path(output).is_file():
        raise UsageError(f"{name} gives one bundle for each of its modules, so -o needs a directory")
    return ports


def _names_the_bundle(output: PathLike, draft: Draft, ports: Sequence[Port]) -> bool:
    is_lone = draft.items[0].package.members is None and ports[0].tasks[0].file.kind in _HOLD_ONLY_DEVICE_CODE
    return len(ports) == 1 and not is_folder(output) and (is_lone or Path(output).suffix == _SUFFIX)


def _ports(draft: Draft, wanted: Sequence[Target], policy: Policy, folder: Path) -> Iterator[Port]:
    for input, stem in file_stems([input for item in draft.items for input in item.package.inputs]):
        if bar := licence_bar(input, policy.waivers):
            draft.problems.append(bar)
            continue
        modules = [(file, index) for file in input.files for index in range(len(file.fatbins))]
        missing = 0
        for number, (file, index) in enumerate(modules):
            if tasks := _tasks(file, index, wanted, policy):
                yield Port(folder / f"{stem}.{number}{_SUFFIX}", tasks)
            elif not obstacles.is_linked_by_the_driver(file, file.fatbins[index]):
                missing += 1
        if missing:
            problem = f"{counted(missing, 'module')} without such PTX got no bundle"
            draft.problems.append(Problem("no-ptx", f"{input.name}: {problem}"))


def _tasks(file: ScannedFile, index: int, wanted: Sequence[Target], policy: Policy) -> tuple[Task, ...]:
    """The newest PTX is taken, as the driver would on a new GPU. Kernels for others may be empty."""
    fatbin, ptx = file.fatbins[index], find_donors(file, index).ptx
    source = max((it for it in ptx if policy.donor in (None, it)), key=lambda it: it.sm, default=None)
    if source is None:
        return ()
    notes = cuda.ptx_notes(fatbin, ptx[source])
    recipes = (
        Recipe(Method.RECOMPILE, source, it, True, policy.waivers, Ir.PTX, notes.options if notes else "")
        for it in wanted
    )
    return tuple(Task(file, index, Step(recipe.result, (recipe,)), ptx) for recipe in recipes)


def make_ports(draft: Draft, ports: Sequence[Port], runner: Runner) -> list[Port]:
    """Of several modules, those without kernels are left out."""
    tasks = [task for port in ports for task in port.tasks]
    results = all_made(build_all(tasks, runner, draft.spool, draft.progress))
    ports = [replace(port, made=tuple(next(results) for _ in port.tasks)) for port in ports]
    return [it for it in ports if it.made[0].change.kernels] or ports


def warnings_of(ports: Sequence[Port]) -> Iterator[Problem]:
    by_file: dict[str, list[Port]] = {}
    for port in ports:
        by_file.setdefault(port.tasks[0].file.name, []).append(port)
    for name, own in by_file.items():
        file, tasks = own[0].tasks[0].file, (port.tasks[0] for port in own)
        origin = ptx_origin(file, ((it.fatbin, it.donors[it.recipe.source]) for it in tasks))
        # A PTX file keeps its comments, so one without NVIDIA's was written in some other way.
        if origin is Origin.NVIDIA or (origin is Origin.UNKNOWN and file.kind is not FileKind.PTX):
            problem = (
                f"NVIDIA's compiler {_MAKERS[origin]} its PTX, and its licence restricts translating that"
            )
            yield Problem("licence", f"{name}: {problem}")
        yield from said_once(name, [image for port in own for image in port.made])
    yield _ONLY_KERNELS


def stage_ports(draft: Draft, ports: Sequence[Port]) -> list[Port]:
    staged, digest = [], cache(digest_of)
    for port in ports:
        new = _bundle(port.made, digest(port.tasks[0].file.source))
        draft.transaction.stage_new(port.destination, new)
        staged.append(replace(port, size=new.content.size))
    return staged


def _bundle(images: Sequence[Made], input: Input) -> Rewritten:
    # Each was made for a fat binary of the input, and is now in the only one of its file.
    changes = tuple(msgspec.structs.replace(it.change, fatbin=0) for it in images)
    manifest = Manifest(SCHEMA_VERSION, TOOL, input, changes, (0,), None)
    entries: list[tuple[str, bytes | Extent]] = [(HOST_ID, b""), *(it.entry for it in images)]
    entries.append((MANIFEST_ID, encode_manifest(manifest)))
    content = bundle.of_entries(entries)
    return made_whole(content, manifest)
