"""Plan what rocBLAS' kernel files gain, and which of them a prune makes needless.

Under its host view rocBLAS opens the donor's files, so each of those becomes a bundle that serves both GPUs.
A GPU that cannot share them gets a folder of its own, which `drafting/own_folders.py` fills.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.model import Problem
from fatpack.core.target import Target
from fatpack.core.wording import counted, first_of
from fatpack.formats.host import device_queries
from fatpack.formats.host.view.table import folder_name
from fatpack.manifests.schema import SLOWER, FolderManifest
from fatpack.planning import lost_kernels
from fatpack.planning.binaries import InputPlan, Task, plan_input
from fatpack.planning.host_views import Barred, seen_name, shown_names
from fatpack.recompile.recipe import Policy
from fatpack.recompile.routes import routes_to
from fatpack.runtime import linking_of
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import in_sets
from fatpack.scan.loose import kernel_folders
from fatpack.scan.packages import Package
from fatpack.scan.tensile import Folder, processors_in

CODE = "kernel-files"
_KINDS_SHOWN = 6
_ALWAYS_FINDS_FOLDERS = (4, 1)  # librocblas.so.4.1, of ROCm 6.1.
_HIP_THAT_FINDS_FOLDERS = 7


@dataclass(frozen=True, eq=False)
class Supply:
    """Where the kernel files for one GPU come from."""

    folder: Folder
    gpus: tuple[Target, ...]  # Its settings.
    source: str  # Whose files they are made from. It is the GPU itself if they need only be copied.
    own_name: str | None  # Of the folder that it can be sent to, if there is one.
    is_apart: bool  # Whether it is sent there even if every kernel can be made.
    viewers: tuple[Input, ...] = ()  # The libraries whose host view must then show that name.
    is_mending: bool = False  # Whether it has all its images, and needs only tables of its own.

    @property
    def gpu(self) -> str:
        return self.gpus[0].processor


def possible_donors(folder: Folder, gpu: Target, policy: Policy) -> list[str]:
    """The best first. One that an earlier run chose comes before all others."""
    routes = [
        route.source
        for route in routes_to(gpu.processor)
        if route.method in policy.methods and route.waiver in (None, *policy.waivers)
        if policy.donor is None or policy.donor.processor == route.source
    ]
    usable = [
        name
        for name in dict.fromkeys(routes)
        if folder.code_for(name) and folder.master_for(name) and name not in folder.made
    ]
    return sorted(usable, key=lambda name: folder.lack(name, gpu) is not None)


def can_use_its_own(folder: Folder, gpu: Target, folders: Sequence[Folder]) -> bool:
    """Whether the GPU's own files are there, and serve whichever donor its library is shown."""
    return (
        _can_be_sent(folder, folders)
        and _has_editable_master(folder, gpu.processor)
        and folder.lack(gpu.processor, gpu) is None
    )


def can_be_made_apart(folder: Folder, gpu: Target, folders: Sequence[Folder], policy: Policy) -> bool:
    """Whether a folder of the GPU's own can be made, which serves whichever donor its library is shown."""
    donors = possible_donors(folder, gpu, policy)
    return _can_be_sent(folder, folders) and any(_has_editable_master(folder, it) for it in donors)


def find_supply(
    folder: Folder,
    folders: Sequence[Folder],
    gpus: Sequence[Target],
    plans: Mapping[Input, InputPlan],
    policy: Policy,
    barred: Barred,
) -> Supply | None:
    """For some settings of one GPU. The files follow the name that their library will see."""
    gpu = gpus[0].processor
    shown, seen, viewers = _view(folder, gpu, plans)
    lacking = tuple(it for it in gpus if folder.lack(seen, it))
    if not lacking and not lost_kernels.dead_ends(folder, seen, gpu):
        return None
    own_name = gpu if folder.libraries else None
    if shown:
        is_whole = not any(plans[it].has_limited_view for it in viewers if it in plans)
        own_name = folder_name(gpu, shown) if is_whole and _can_be_sent(folder, folders) else None
    own_name = None if own_name and folder.inside(own_name) else own_name

    if not lacking:  # The images are there, and only the tables are wrong.
        can_mend = own_name and seen == shown and _has_editable_master(folder, seen)
        return (
            Supply(folder, tuple(gpus), seen, own_name, True, viewers, is_mending=True) if can_mend else None
        )
    supply = partial(Supply, folder, lacking, viewers=viewers)
    if shown and own_name and all(can_use_its_own(folder, it, folders) for it in lacking):
        return supply(gpu, own_name, is_apart=True)
    donors = [it for it in possible_donors(folder, lacking[0], policy) if (gpu, it) not in barred]
    if seen == shown and folder.code_for(shown) and (gpu, shown) not in barred:
        return supply(shown, own_name if _has_editable_master(folder, shown) else None, is_apart=False)
    if donors and not folder.libraries:
        return supply(donors[0], None, is_apart=False)
    if own_name and (editable := [it for it in donors if _has_editable_master(folder, it)]):
        return supply(editable[0], own_name, is_apart=True)
    if not donors:
        have = ", ".join(it for it in folder.gpus if it not in folder.made)
        problem = f"{folder.lack(seen, lacking[0])}, and there is no sound way to make {gpu} from {have}"
        raise RefusedError(f"{folder.title}: {problem}", CODE if folder.libraries else "no-route")
    problem = f"{folder.lack(seen, lacking[0])}, and its rocBLAS would not open another GPU's"
    advice = f"; restore the whole, or move its folder {seen} away" if folder.inside(seen) else ""
    raise RefusedError(f"{folder.title}: {problem}, so it runs no GEMM on {gpu}{advice}", CODE)


def unmended(folder: Folder, gpu: str, plans: Mapping[Input, InputPlan]) -> Problem | None:
    """For a GPU that gets no folder of its own in this run."""
    return lost_kernels.warning(folder, gpu, [_view(folder, gpu, plans)[1]])


def plan_supplies(supplies: Sequence[Supply], policy: Policy) -> Iterator[InputPlan]:
    """They are of one folder."""
    for source in dict.fromkeys(it.source for it in supplies if it.source != it.gpu):
        alike = [it for it in supplies if it.source == source != it.gpu]
        # The first file records what is made beside it.
        created = {name: master for it in alike for name, master in master_for_ollama(it).items()}
        for input in alike[0].folder.code_for(source):
            gpus = [gpu for it in alike for gpu in settings_for(input, it.gpus)]
            plan = plan_input(input, gpus, policy)
            plan = plan.with_tasks(partial(_bound, {it.gpu: it for it in alike}))
            if plan.changing:
                yield replace(plan, created=created)
                created = {}


def master_for_ollama(supply: Supply) -> dict[str, str]:
    """Its name, and what it is a copy of. ollama takes the name for proof that the GPU is supported."""
    folder = supply.folder
    master, own = (
        folder.file_at(posixpath.join(folder.path, f"TensileLibrary_lazy_{it}.dat"))
        for it in (supply.source, supply.gpu)
    )
    if master is None or master not in folder.members.sizes or own:
        return {}
    return {f"TensileLibrary_lazy_{supply.gpu}.dat": posixpath.basename(master)}


def folder_warnings(title: str, manifest: FolderManifest, libraries: Sequence[Input]) -> Iterator[Problem]:
    """On a folder that fatpack made."""
    if not all(map(_always_finds_folders, libraries)):
        problem = "before ROCm 6.1, rocBLAS misses this folder if ROCBLAS_TENSILE_LIBPATH is set"
        advice = f"on {manifest.gpu}, unset that or set it to this folder, or else no GEMM is run"
        yield Problem("library-path", f"{title}: {problem}; {advice}")
    if not (cost := manifest.fallback) or not cost.withdrawn:
        return
    gpu, share = manifest.gpu, f"{cost.withdrawn:,} of its {counted(cost.solutions, 'solution')}"
    instead = (
        "rocBLAS takes the nearest that is left, or else its compiled fallback kernels, which are slower"
    )
    kinds = first_of(sorted({*cost.slower, *cost.partly_lost, *cost.lost}), _KINDS_SHOWN)
    why = f"The first obstacle was in {cost.first_reason}"
    yield Problem(SLOWER, f"{title}: {share} could not be made for {gpu}. For {kinds}, {instead}. {why}")
    for names, which in ((cost.partly_lost, "some"), (cost.lost, "all")):
        if names:
            problem = f"no fallback kernel covers {first_of(names, _KINDS_SHOWN)}"
            yield Problem("no-fallback", f"{title}: {problem}, so {which} such products fail on {gpu}")


def other_folders(package: Package, known: Sequence[Folder]) -> dict[str, list[Input]]:
    """The kernel files that are in no set and no folder of Tensile's, by the titles of their folders."""
    others = set(package.inputs).difference(in_sets(package), *(folder.code for folder in known))
    folders = kernel_folders(input for input in package.inputs if input in others)
    return {package.members.title(name): files for name, files in folders.items()} if package.members else {}


def unneeded_files(folder: Folder, kept: Mapping[Input, Sequence[Target]]) -> list[str]:
    """`kept` has the targets that stay in each code file that may go. What all GPUs share stays."""
    staying = {folder.gpu_of(input.path or "") for input in kept if kept[input]}
    staying |= {target.processor for targets in kept.values() for target in targets}
    served = set(folder.gpus).union(*map(processors_in, kept))
    code = {input.path for input in folder.code}
    data = (name for name in folder.names if name not in code and name in folder.members.sizes)
    unneeded = [
        name for name in data if folder.gpu_of(name) in served - staying and folder.is_understood(name)
    ]
    return [*(input.path or "" for input in kept if not kept[input]), *unneeded]


def _view(
    folder: Folder, gpu: str, plans: Mapping[Input, InputPlan]
) -> tuple[str | None, str, tuple[Input, ...]]:
    """The donor that its libraries will be shown, the name that they will then seek, and those libraries."""
    views = {it: (plans[it].shown if it in plans else None) or shown_names(it) for it in folder.libraries}
    shown = next((view[gpu] for view in views.values() if gpu in view), None)
    viewers = tuple(it for it, view in views.items() if shown and view.get(gpu) == shown)
    return shown, seen_name(viewers[0], gpu, shown) if shown else gpu, viewers


def _can_be_sent(folder: Folder, folders: Sequence[Folder]) -> bool:
    """rocBLAS finds the donor's name inside a longer one. Other code, if it is linked with it, may not."""
    others = {library for it in folders if it is not folder for library in it.libraries}
    return bool(folder.libraries) and all(
        it not in others and _is_only_rocblas(it) for it in folder.libraries
    )


def _file_name(library: Input) -> str:
    return PurePath(library.path or library.name).name


def _always_finds_folders(library: Input) -> bool:
    """As far as its file's name tells. A DLL's has no version, but that of its runtime does."""
    if dll := library.files[0].pe:
        return (linking_of(dll).hip_major or 0) >= _HIP_THAT_FINDS_FOLDERS
    return tuple(map(int, re.findall(r"\.(\d+)", _file_name(library)))) >= _ALWAYS_FINDS_FOLDERS


def _is_only_rocblas(library: Input) -> bool:
    tables = library.files[0].tables
    return bool("rocblas" in _file_name(library).lower() and tables and not device_queries.has_ggml(tables))


def _has_editable_master(folder: Folder, name: str) -> bool:
    return ".yaml" not in (folder.master_for(name) or ".yaml").lower()


def _bound(supplies: Mapping[str, Supply], task: Task) -> Task:
    supply = supplies[task.step.result.processor]
    return replace(task, bound_to=supply.source, is_dispensable=supply.own_name is not None)


def settings_for(input: Input, gpus: Sequence[Target]) -> Iterator[Target]:
    """Its library skips a file that is named for the other xnack setting."""
    for gpu in gpus:
        is_on = "xnack+" in (name := (input.path or "").lower())
        if not is_on and "xnack-" not in name:
            yield gpu
        elif "xnack" not in processors()[gpu.processor].features:
            yield from () if is_on else [gpu]
        elif gpu.xnack in (None, is_on):
            yield replace(gpu, xnack=is_on)
