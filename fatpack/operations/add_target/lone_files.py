"""`add-target` of a kernel file that was named itself, and that gives a file for the new GPU alone."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fatpack.core.errors import UsageError
from fatpack.core.gpus import processors
from fatpack.core.model import Problem
from fatpack.core.target import Target, Vendor
from fatpack.drafting.draft import Item
from fatpack.planning.kernel_sets import own_list
from fatpack.scan.coverage import Support, support
from fatpack.scan.loose import is_device_code
from fatpack.scan.model import FileKind
from fatpack.scan.packages import Package, open_package
from fatpack.scan.path_names import name_in


def send_apart(item: Item, wanted: Sequence[Target], *, separate: bool) -> bool:
    """Make it only a donor, if that is due. Returns whether the new GPU's file is there already.

    Unasked, that is for a compressed file with a GPU's name: only a program that goes by names can load it.
    """
    package, name = item.package, name_in(item.package.path.name)
    if package.members or not package.inputs or package.kpack_parts:
        return False
    (input,), gpu = package.inputs, wanted[0]
    if not (separate or (input.wrapping and name and gpu.vendor in input.vendors)):
        return False
    if not is_device_code(input) or len(input.files[0].fatbins) != 1 or input.vendors != {gpu.vendor}:
        raise UsageError(f"--separate takes a file of {gpu.vendor} kernels alone, and {package.name} is none")
    if wanted[1:]:
        raise UsageError(f"{package.name} gives one file for one GPU; for several, name its folder")
    if _has_code(package, gpu):
        return False
    item.package = replace(package, is_donor=True)
    if not item.is_in_place and item.destination.name != package.path.name:
        return False
    if name and name.gpu.vendor is gpu.vendor and input.kind is not FileKind.PTX:
        new = item.destination.with_name(name.path_for(_with_settings(gpu, name.gpu)))
        is_there = item.is_in_place and os.path.lexists(new)
        item.destination = new
        return is_there and _check_serves(new, gpu)
    if item.is_in_place or input.kind is FileKind.PTX:
        raise UsageError(f"the name of {package.name} does not tell what to call the new file; give -o FILE")
    return False


def unopened(package: Package, wanted: Sequence[Target]) -> Iterator[Problem]:
    """Why a program that goes by a lone file's name may miss the new code."""
    name = None if package.members else name_in(package.path.name)
    if name and package.is_donor:
        yield own_list(wanted[0])
    elif name and all(map(is_device_code, package.inputs)) and not all(map(name.is_for, wanted)):
        problem = "a program that opens it by that name will not find the new code; see --separate"
        yield Problem("named-file", f"{package.name} is named for {name.gpu}, so {problem}")


def _with_settings(gpu: Target, donor: Target) -> Target:
    known = processors()[gpu.processor].features if gpu.vendor is Vendor.AMD else ()
    return Target(
        gpu.processor, **{it: on for it, on in donor.features.items() if it in known} | gpu.features
    )


def _has_code(package: Package, gpu: Target) -> bool:
    fatbins = [fatbin for input in package.inputs for file in input.files for fatbin in file.fatbins]
    return bool(fatbins) and all(support(it.images, gpu) is Support.NATIVE for it in fatbins)


def _check_serves(path: Path, gpu: Target) -> bool:
    with open_package(path) as package:
        if not _has_code(package, gpu):
            raise UsageError(f"{path} exists and has no code for {gpu}; name it with -o to replace it")
    return True
