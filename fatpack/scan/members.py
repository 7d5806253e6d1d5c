"""Find the members of a package that have GPU code."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator

from fatpack.core.errors import InputError
from fatpack.core.model import Problem
from fatpack.formats import elf
from fatpack.formats.archives import ar, kinds
from fatpack.formats.archives.package import Members
from fatpack.formats.archives.tree import Tree
from fatpack.formats.fatbin import bundle, cuda, hip
from fatpack.formats.patchwork import whole
from fatpack.scan.host import KpackError
from fatpack.scan.inputs import Input, has_signs_of_gpu_code, scan_input

_FATBIN_MAGICS = (bundle.MAGIC, hip.COMPRESSED_MAGIC, cuda.MAGIC)
_HOST_MAGICS = (elf.ELF_MAGIC, ar.MAGIC, b"MZ")
# Most files of an installation have these, and no loader would take one for a binary.
_TEXT_SUFFIXES = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh", ".json", ".txt", ".cmake", ".html", ".yaml")


def scan_members(
    members: Members, excluded: Container[str], jobs: int | None
) -> tuple[tuple[Input, ...], tuple[InputError, ...], tuple[Problem, ...]]:
    """Those with GPU code, those that cannot be read, and notes on what was not looked into."""
    names = [name for name in members.sizes if not name.endswith(_TEXT_SUFFIXES) and name not in excluded]
    if isinstance(members, Tree):  # Nothing in it needs expanding, so threads would gain nothing.
        notes, found = [*_tree_notes(members, excluded)], [_scan(members, name) for name in names]
    else:
        from fatpack.core.pool import map_in_order

        notes, found = [], list(map_in_order(lambda name: _scan(members, name), names, jobs))
    notes += (
        Problem("not-examined", f"{members.title(name)} is a package of its own, and was not opened")
        for name in names
        if name.endswith(kinds.SUFFIXES) and not name.rpartition("/")[2].startswith(("pip-", "setuptools-"))
    )
    inputs = tuple(result for result in found if isinstance(result, Input))
    return inputs, tuple(result for result in found if isinstance(result, InputError)), tuple(notes)


def is_device_elf(head: bytes) -> bool:
    return elf.machine_of(head) in (elf.EM_AMDGPU, elf.EM_CUDA)


def _scan(members: Members, name: str) -> Input | InputError | None:
    head = members.head(name)
    is_device_code = head.startswith(_FATBIN_MAGICS) or is_device_elf(head)
    if name.endswith(kinds.SUFFIXES) or not (
        is_device_code or head.startswith(_HOST_MAGICS) or name.endswith(".ptx")
    ):
        return None
    source = members.open(name)
    try:
        input = scan_input(source, name)
    except InputError as error:  # Packages hold all sorts of odd files. Only those with GPU code matter.
        return (
            error
            if is_device_code or isinstance(error, KpackError) or has_signs_of_gpu_code(whole(source))
            else None
        )
    return input if input.has_gpu_code else None


def _tree_notes(tree: Tree, excluded: Container[str]) -> Iterator[Problem]:
    for link in tree.links:
        path = tree.title(link)
        if link.endswith(_TEXT_SUFFIXES) or link in excluded or not os.access(path, os.R_OK):
            continue
        if tree.leads_out(link) and (os.path.isdir(path) or (os.path.isfile(path) and _scan(tree, link))):
            problem = f"leads out of {tree.root} and was not followed; name it too"
            yield Problem("not-examined", f"the link {path} {problem}")
    for journal in tree.journals:
        problem = "a run of fatpack is changing it or was interrupted; run that command again"
        yield Problem("interrupted", f"{os.path.dirname(tree.title(journal))}: {problem}")
