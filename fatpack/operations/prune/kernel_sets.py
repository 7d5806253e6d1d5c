"""Which files of the sets of kernel files a prune deletes."""

from __future__ import annotations

from fatpack.core.model import Problem
from fatpack.planning.selection import Selection
from fatpack.scan.coverage import Support, support
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import KernelSet, sets_of
from fatpack.scan.packages import Package


def unwanted_files(
    package: Package, selection: Selection
) -> tuple[dict[KernelSet, list[Input]], list[Problem]]:
    """A program whose every kernel file would go keeps them all, with a warning."""
    unwanted = {files: _unwanted(files, selection) for files in sets_of(package)}
    served = {it.place for it in unwanted if {file.input for file in it.files}.difference(unwanted[it])}
    problem = "has no file for the GPUs that are kept, and stays as it is"
    notes = [Problem("would-be-empty", f"{it.title} {problem}") for it in unwanted if it.place not in served]
    return {files: each for files, each in unwanted.items() if files.place in served and each}, notes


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
