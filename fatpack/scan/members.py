"""Find the members of a package that have GPU code."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from fatpack.core.errors import InputError
from fatpack.core.model import Problem
from fatpack.formats import elf
from fatpack.formats.archives import ar
from fatpack.formats.archives.package import Members
from fatpack.formats.archives.tree import Tree
from fatpack.formats.device.cubin import EM_CUDA
from fatpack.formats.fatbin import bundle, cuda, hip
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Source
from fatpack.formats.spool import Spool
from fatpack.scan.host import KpackError
from fatpack.scan.inputs import Input, has_signs_of_gpu_code, scan_input
from fatpack.scan.model import FileKind

_FATBIN_MAGICS = (bundle.MAGIC, hip.COMPRESSED_MAGIC, cuda.MAGIC)
_HOST_MAGICS = (elf.ELF_MAGIC, ar.MAGIC, b"MZ")
PACKAGE_SUFFIXES = (".whl", ".deb", ".udeb", ".ddeb")
# Most files of an installation have these, and no loader would take one for a binary.
_TEXT_SUFFIXES = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh", ".json", ".txt", ".cmake", ".html", ".yaml")
_MACHINE = slice(18, 20)  # Of an ELF header.


@dataclass(frozen=True)
class Contents:
    members: Members
    inputs: tuple[Input, ...]
    unreadable: tuple[InputError, ...]
    notes: tuple[Problem, ...]
    excluded: Container[str]


def scan_archive(
    source: Source, kind: FileKind, spool: Spool, excluded: Container[str], jobs: int | None
) -> Contents:
    from fatpack.core.pool import map_in_order
    from fatpack.formats.archives import deb, wheel

    members = wheel.read_wheel(source, spool) if kind is FileKind.WHEEL else deb.read_deb(source, spool)
    names = _candidates(members, excluded)
    return _contents(
        members, excluded, names, map_in_order(lambda name: _scan(members, name), names, jobs), ()
    )


def scan_tree(tree: Tree, excluded: Container[str]) -> Contents:
    names = _candidates(tree, excluded)
    notes = [*_outside_links(tree, excluded)]
    for journal in tree.journals:
        problem = "a run of fatpack is changing it or was interrupted; run that command again"
        notes.append(Problem("interrupted", f"{os.path.dirname(tree.title(journal))}: {problem}"))
    return _contents(tree, excluded, names, (_scan(tree, name) for name in names), notes)


def is_device_elf(head: bytes) -> bool:
    machine = int.from_bytes(head[_MACHINE], "little")
    return head.startswith(elf.ELF64_LITTLE_ENDIAN) and machine in (elf.EM_AMDGPU, EM_CUDA)


def _candidates(members: Members, excluded: Container[str]) -> list[str]:
    return [name for name in members.sizes if not name.endswith(_TEXT_SUFFIXES) and name not in excluded]


def _contents(
    members: Members,
    excluded: Container[str],
    names: Iterable[str],
    results: Iterable[Input | InputError | None],
    notes: Iterable[Problem],
) -> Contents:
    found = [result for result in results if result]
    nested = (
        Problem("not-examined", f"{members.title(name)} is a package of its own, and was not opened")
        for name in names
        if name.endswith(PACKAGE_SUFFIXES) and not name.rpartition("/")[2].startswith(("pip-", "setuptools-"))
    )
    inputs = tuple(result for result in found if isinstance(result, Input))
    errors = tuple(result for result in found if isinstance(result, InputError))
    return Contents(members, inputs, errors, (*notes, *nested), excluded)


def _scan(members: Members, name: str) -> Input | InputError | None:
    head = members.head(name)
    is_device_code = head.startswith(_FATBIN_MAGICS) or is_device_elf(head)
    if name.endswith(PACKAGE_SUFFIXES) or not (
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


def _outside_links(tree: Tree, excluded: Container[str]) -> Iterator[Problem]:
    for link in tree.links:
        path = tree.title(link)
        if link.endswith(_TEXT_SUFFIXES) or link in excluded or not os.access(path, os.R_OK):
            continue
        if tree.leads_out(link) and (os.path.isdir(path) or (os.path.isfile(path) and _scan(tree, link))):
            problem = f"leads out of {tree.root} and was not followed; name it too"
            yield Problem("not-examined", f"the link {path} {problem}")
