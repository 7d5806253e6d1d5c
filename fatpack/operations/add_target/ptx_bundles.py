"""`add-target` of AMD GPUs to CUDA code. Its host code cannot use them, so each module gets a bundle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fatpack import integrity
from fatpack.api.arguments import PathLike, is_folder
from fatpack.core.errors import RefusedError, UsageError
from fatpack.core.gpus import processors
from fatpack.core.model import Method, Problem
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted
from fatpack.drafting.draft import Draft
from fatpack.drafting.images import Made, build_all
from fatpack.execute.jobs import Runner
from fatpack.formats.fatbin import bundle, cuda
from fatpack.formats.fatbin.entry_id import HOST_ID
from fatpack.formats.fatbin.model import MANIFEST_ID
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Extent, Source
from fatpack.manifests.codec import encode_manifest
from fatpack.manifests.schema import SCHEMA_VERSION, Input, Manifest, Tool
from fatpack.operations.extract import file_stems
from fatpack.planning import obstacles
from fatpack.planning.binaries import Task
from fatpack.planning.donors import find_donors
from fatpack.planning.refusals import CUDA_HOST_CODE, licence_bar
from fatpack.recompile.ir.donors import why_not_compiled_for
from fatpack.recompile.recipe import Ir, Policy, Recipe, Step
from fatpack.rewrite.archives import digest_of
from fatpack.rewrite.results import Rewritten
from fatpack.scan.files import scan
from fatpack.scan.model import FileKind, ScannedFile
from fatpack.version import VERSION

ONLY_KERNELS = Problem(
    "ported",
    "the bundles hold only kernels, for HIP's module API: a CUDA library's host code still calls CUDA, and "
    "ZLUDA runs that unmodified. They have not run on AMD hardware: compare their results before relying "
    "on them",
)
_SUFFIX = ".hipfb"
_HOLD_ONLY_DEVICE_CODE = (FileKind.PTX, FileKind.CUDA_FATBIN)


@dataclass(frozen=True, eq=False)
class Port:
    """One CUDA module, and the bundle that it becomes."""

    file: ScannedFile
    destination: Path
    tasks: tuple[Task, ...]


def is_port(draft: Draft, wanted: Sequence[Target]) -> bool:
    vendors = [{vendor for input in item.package.inputs for vendor in input.vendors} for item in draft.items]
    is_only_cuda = Vendor.NVIDIA in set().union(*vendors) and not any(Vendor.AMD in it for it in vendors)
    return is_only_cuda and all(target.vendor is Vendor.AMD for target in wanted)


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
        return [Port(ports[0].file, Path(output), ports[0].tasks)]
    if Path(output).suffix == _SUFFIX or Path(output).is_file():
        raise UsageError(f"{name} gives one bundle for each of its modules, so -o needs a directory")
    return ports


def _names_the_bundle(output: PathLike, draft: Draft, ports: Sequence[Port]) -> bool:
    is_lone = draft.items[0].package.members is None and ports[0].file.kind in _HOLD_ONLY_DEVICE_CODE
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
                yield Port(file, folder / f"{stem}.{number}{_SUFFIX}", tasks)
            elif not obstacles.is_linked_by_the_driver(file, file.fatbins[index]):
                missing += 1
        if missing:
            draft.problems.append(
                Problem(
                    "no-ptx", f"{input.name}: {counted(missing, 'module')} without such PTX got no bundle"
                )
            )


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
    return tuple(Task(0, fatbin, Step(recipe.result, (recipe,)), ptx) for recipe in recipes)


def make_ports(draft: Draft, ports: Sequence[Port], runner: Runner) -> dict[Port, tuple[list[Made], int]]:
    """Of several modules, those without kernels are left out. Returns the images and the size of each."""
    results = iter(
        build_all([task for port in ports for task in port.tasks], runner, draft.spool, draft.progress)
    )
    made = {port: [next(results) for _ in port.tasks] for port in ports}
    made = {port: images for port, images in made.items() if images[0].change.kernels} or made
    digests = {source: digest_of(source) for source in {port.file.source for port in made}}
    bundles = {port: _bundle(images, digests[port.file.source]) for port, images in made.items()}
    for port, new in bundles.items():
        draft.create(port.destination, new)
    return {port: (made[port], new.content.size) for port, new in bundles.items()}


def _bundle(images: Sequence[Made], input: Input) -> Rewritten:
    manifest = Manifest(
        SCHEMA_VERSION, Tool("fatpack", VERSION), input, tuple(it.change for it in images), (0,), None
    )
    entries: list[tuple[str, bytes | Extent]] = [
        *(it.entry for it in images),
        (MANIFEST_ID, encode_manifest(manifest)),
    ]
    content = bundle.lay_out(whole(Source.of_bytes("nothing", b"")), (), [(HOST_ID, b""), *entries])
    return Rewritten(content, lambda written: integrity.mismatches(scan(written), manifest), manifest)
