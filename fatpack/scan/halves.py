"""rocBLAS or hipBLASLt and its kernel files, as two paths. Neither half serves without the other."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from fatpack.core.target import Vendor
from fatpack.scan import kpack
from fatpack.scan.exclusions import Patterns
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import sets_of
from fatpack.scan.packages import Package, open_package
from fatpack.scan.tensile import Folder, find_folders
from fatpack.scan.tensile_users import User, is_hipblaslt, is_rocblas

Group = Sequence[Package]  # One package, or all the halves of a run.


def grouped(packages: Sequence[Package]) -> list[Group]:
    """Any HIP library may be the one that opens a set of kernel files."""
    several = packages if len(packages) > 1 else ()
    has_sets = any(map(_has_hip_sets, several))
    halves = [it for it in several if _is_half(it) or (has_sets and Vendor.AMD in it.vendors)]
    return [*([it] for it in packages if it not in halves), *filter(None, [halves])]


def open_groups(paths: Sequence[Path], exclude: Patterns, jobs: int | None) -> Iterator[Group]:
    """Each is open until the next is asked for. A member that cannot be read is listed, and is no error."""
    with ExitStack() as kept:
        halves = []
        for path in paths:
            with ExitStack() as stack:
                package = stack.enter_context(open_package(path, exclude, jobs, tolerant=True))
                if len(paths) > 1 and _may_need_others(package):
                    halves.append(package)
                    kept.push(stack.pop_all())
                else:
                    yield [package]
        yield from grouped(kpack.linked(halves))


def folders_of(group: Group) -> dict[Package, list[Folder]]:
    """A folder without a library takes the nearest of those without a folder."""
    found = {package: find_folders(package) for package in group}
    strays = [it for package in group if len(group) > 1 for it in _strays(package, found[package])]
    return {
        package: [it if it.libraries else replace(it, libraries=_nearest(it, strays)) for it in folders]
        for package, folders in found.items()
    }


def is_named_rocblas(input: Input) -> bool:
    """The name spares a search through every other library."""
    return "rocblas" in input.name.lower() and is_rocblas(input)


def _may_need_others(package: Package) -> bool:
    has_view = any(file.manifest and file.manifest.host_view for it in package.inputs for file in it.files)
    return bool(package.kpack_parts) or has_view or _is_half(package) or _has_hip_sets(package)


def _has_hip_sets(package: Package) -> bool:
    return any(it.vendor is Vendor.AMD for it in sets_of(package))


def _is_half(package: Package) -> bool:
    folders = find_folders(package)
    return any(not it.libraries for it in folders) or any(_strays(package, folders))


def _strays(package: Package, folders: Sequence[Folder]) -> Iterator[Input]:
    for user, is_library in ((User.ROCBLAS, is_named_rocblas), (User.HIPBLASLT, is_hipblaslt)):
        if not any(it.user is user for it in folders):
            yield from filter(is_library, package.inputs)


def _nearest(folder: Folder, libraries: Iterable[Input]) -> tuple[Input, ...]:
    around = set(Path(os.path.abspath(folder.title)).parents)
    libraries = filter(folder.user.is_in, libraries)
    nearness = {it: len(around.intersection(Path(os.path.abspath(it.name)).parents)) for it in libraries}
    return tuple(it for it in nearness if nearness[it] == max(nearness.values()))
