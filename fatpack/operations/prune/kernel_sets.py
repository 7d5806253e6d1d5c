"""Which files of the sets of kernel files a prune deletes."""

from __future__ import annotations

from collections import defaultdict

from fatpack.core.model import Problem
from fatpack.core.target import Target
from fatpack.planning.kernel_sets import is_left_out
from fatpack.planning.selection import Selection
from fatpack.scan.coverage import Support, support
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import KernelSet, sets_of
from fatpack.scan.packages import Package


def unwanted_files(
    package: Package, selection: Selection
) -> tuple[dict[KernelSet, list[Input]], list[Problem]]:
    """A program keeps all its files if a set that it needs would go whole, or `check` would then say yes."""
    unwanted = {files: _unwanted(files, selection) for files in sets_of(package)}
    staying = defaultdict[object, set[Target]](set)
    for files, inputs in unwanted.items():
        staying[files.place].update(it.name.gpu for it in files.files if it.input not in inputs)

    def is_spare(files: KernelSet) -> bool:
        gpus = [it for it in selection.gpus if it.vendor is files.vendor] or staying[files.place]
        return bool(staying[files.place]) and all(is_left_out(files, gpu) for gpu in gpus)

    emptied = (it for it in unwanted if {file.input for file in it.files} <= set(unwanted[it]))
    needed = [it for it in emptied if not is_spare(it)]
    problem = "has no file for the GPUs that are kept, so the kernel files there stay as they are"
    notes, spared = (
        [Problem("would-be-empty", f"{it.title} {problem}") for it in needed],
        {it.place for it in needed},
    )
    return {files: each for files, each in unwanted.items() if each and files.place not in spared}, notes


def _unwanted(files: KernelSet, selection: Selection) -> list[Input]:
    """What is named for a GPU that stays is what its program opens, whatever the others hold."""
    kept = selection.kept([image for file in files.files for image in file.images])
    staying = {file.input for file in files.files if not kept.isdisjoint(file.images)}
    for gpu in selection.gpus:  # Without a file of its own, its program may take any that runs on it.
        usable = (it for it in files.files if support(it.images, gpu) is Support.NATIVE)
        staying.update(it.input for it in files.named_for(gpu) or usable)
    for file in files.files:  # A host view sends its library to the donor's file, which gained the GPU.
        if any(it.entry in file.input.files[0].added[0] for it in selection.kept(file.images)):
            staying.update([] if file.is_made else [file.input])
    return [it.input for it in files.files if it.input not in staying and it.path == it.input.path]
