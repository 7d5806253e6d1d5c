"""Plan what rocBLAS' kernel files gain, and which of them a prune makes needless.

Under its host view rocBLAS opens the donor's files, so each of those becomes a bundle that serves both GPUs.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.target import Target
from fatpack.planning.binaries import InputPlan, plan_input
from fatpack.recompile.recipe import Policy
from fatpack.recompile.routes import routes_to
from fatpack.scan.inputs import Input
from fatpack.scan.loose import kernel_folders
from fatpack.scan.packages import Package
from fatpack.scan.tensile import Folder


def possible_donors(folder: Folder, gpu: Target, policy: Policy) -> list[str]:
    """The best first. One that an earlier run chose comes before all others."""
    routes = [
        route.source
        for route in routes_to(gpu.processor)
        if route.method in policy.methods and route.waiver in (None, *policy.waivers)
        if policy.donor is None or policy.donor.processor == route.source
    ]
    usable = [name for name in dict.fromkeys(routes) if folder.code_for(name) and folder.master_for(name)]
    return sorted(usable, key=lambda name: folder.lack(name, gpu) is not None)


def plan_folder(folder: Folder, donors: Mapping[Target, str], policy: Policy) -> Iterator[InputPlan]:
    for donor in dict.fromkeys(donors.values()):
        gpus = [gpu for gpu in donors if donors[gpu] == donor]
        # The first file records what is made beside it.
        created = {name: master for gpu in gpus for name, master in _master_for_ollama(folder, gpu, donor)}
        for input in folder.code_for(donor):
            try:
                plan = plan_input(input, list(_settings_for(input, gpus)), policy)
            except RefusedError as error:
                raise RefusedError(f"rocBLAS' kernel file {error}", error.code) from None
            plan = plan.with_tasks(partial(replace, bound_to=donor))
            if plan.changing:
                yield replace(plan, created=created)
                created = {}


def other_folders(package: Package, known: Sequence[Folder]) -> dict[str, list[Input]]:
    """The kernel files that are not rocBLAS', by the titles of their folders."""
    others = set(package.inputs).difference(*(folder.code for folder in known))
    folders = kernel_folders(input for input in package.inputs if input in others)
    return {package.members.title(name): files for name, files in folders.items()} if package.members else {}


def unneeded_files(folder: Folder, kept: Mapping[Input, Sequence[Target]]) -> list[str]:
    """`kept` has the targets that stay in each code file. What all GPUs share is never among the result."""
    staying = {folder.gpu_of(input.path or "") for input in folder.code if kept[input]}
    staying |= {target.processor for targets in kept.values() for target in targets}
    images = (it for input in folder.code for fatbin in input.files[0].fatbins for it in fatbin.images)
    served = {*folder.gpus, *(it.label.name.partition(":")[0] for it in images)}
    code = {input.path for input in folder.code}
    data = (name for name in folder.names if name not in code and name in folder.members.sizes)
    unneeded = [name for name in data if folder.gpu_of(name) in served - staying]
    return [*(input.path or "" for input in folder.code if not kept[input]), *unneeded]


def _settings_for(input: Input, gpus: Sequence[Target]) -> Iterator[Target]:
    """rocBLAS skips a file that is named for the other xnack setting."""
    for gpu in gpus:
        is_on = "xnack+" in (input.path or "")
        if not is_on and "xnack-" not in (input.path or ""):
            yield gpu
        elif "xnack" not in processors()[gpu.processor].features:
            yield from () if is_on else [gpu]
        elif gpu.xnack in (None, is_on):
            yield replace(gpu, xnack=is_on)


def _master_for_ollama(folder: Folder, gpu: Target, donor: str) -> Iterator[tuple[str, str]]:
    """rocBLAS never opens it. ollama takes its name for proof that the GPU is supported."""
    master, name = f"TensileLibrary_lazy_{donor}.dat", f"TensileLibrary_lazy_{gpu.processor}.dat"
    if (
        posixpath.join(folder.path, master) in folder.members.sizes
        and posixpath.join(folder.path, name) not in folder.names
    ):
        yield name, master
