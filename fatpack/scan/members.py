"""Find the members of a package that have GPU code."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TypeVar

from fatpack.core.errors import InputError
from fatpack.core.model import Problem
from fatpack.formats import elf, kpack, wrapped
from fatpack.formats.archives import ar, kinds
from fatpack.formats.archives.package import HEAD_SIZE, Members, folders_above
from fatpack.formats.archives.tree import Tree, outside
from fatpack.formats.budget import Budget
from fatpack.formats.fatbin import bundle, cuda, hip
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Source
from fatpack.scan import claims
from fatpack.scan.inputs import Input, has_signs_of_gpu_code, scan_input
from fatpack.scan.loose import GPU_NAME
from fatpack.scan.stripped import StrippedError
from fatpack.scan.tensile_users import is_hipblaslt

Result = TypeVar("Result")

_FATBIN_MAGICS = (bundle.MAGIC, hip.COMPRESSED_MAGIC, cuda.MAGIC, kpack.MAGIC)
_HOST_MAGICS = (elf.ELF_MAGIC, ar.MAGIC, b"MZ")
# Most files of an installation have these, and no loader would take one for a binary.
TEXT_SUFFIXES = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh", ".json", ".txt", ".cmake", ".html", ".yaml")


def scan_members(
    members: Members, excluded: Container[str], budget: Budget, jobs: int | None
) -> tuple[tuple[Input, ...], tuple[InputError, ...], tuple[Problem, ...]]:
    """Those with GPU code, those that cannot be read, and notes on what was not looked into."""
    names = [name for name in members.sizes if not name.endswith(TEXT_SUFFIXES) and name not in excluded]
    binaries: dict[str, Source] = {}
    for name, source in _each(members, lambda it: (it, _open_binary(members, it)), names, jobs):
        if source:
            claims.charge(binaries.setdefault(name, source), budget)
    claims.charge_tables(members, names, budget)
    found = list(_each(members, lambda name: _scan(binaries[name], name), binaries, jobs))
    notes = [*_tree_notes(members, excluded)] if isinstance(members, Tree) else []
    notes += _package_notes(members, names)
    inputs = tuple(result for result in found if isinstance(result, Input))
    for input in inputs:
        claims.charge_manifests(input, budget)
    return inputs, tuple(result for result in found if isinstance(result, InputError)), tuple(notes)


def is_device_elf(head: bytes) -> bool:
    return elf.machine_of(head) in (elf.EM_AMDGPU, elf.EM_CUDA)


def _each(
    members: Members, function: Callable[[str], Result], names: Iterable[str], jobs: int | None
) -> Iterator[Result]:
    if isinstance(members, Tree):  # Nothing in it needs expanding, so threads would gain nothing.
        return map(function, names)
    from fatpack.core.pool import map_in_order

    return map_in_order(function, names, jobs)


def _is_device_code(head: bytes) -> bool:
    return head.startswith(_FATBIN_MAGICS) or is_device_elf(head)


def _open_binary(members: Members, name: str) -> Source | None:
    head = members.head(name)
    if head.startswith(wrapped.MAGICS):
        return members.open(name) if _is_wrapped_code(members, name) else None
    is_binary = (
        _is_device_code(head) or head.startswith(_HOST_MAGICS) or name.endswith((".ptx", kpack.SUFFIX))
    )
    return members.open(name) if is_binary and not name.endswith(kinds.SUFFIXES) else None


def _is_wrapped_code(members: Members, name: str) -> bool:
    """Opening a member of a zip unpacks all of it, so a large one's name must give a reason to."""
    if name.endswith(kinds.SUFFIXES):
        return False
    is_cheap = isinstance(members, Tree) or members.sizes[name] <= wrapped.MOST_PEEKED
    is_worth_it = is_cheap or wrapped.CODE_NAME.search(name) or GPU_NAME.search(name)
    return bool(is_worth_it and wrapped.codec_of(members.open(name)))


def _scan(source: Source, name: str) -> Input | InputError | None:
    try:
        input = scan_input(source, name)
    except InputError as error:  # Packages hold all sorts of odd files. Only those with GPU code matter.
        is_device_code = _is_device_code(source.read(0, min(source.size, HEAD_SIZE)))
        is_device_code |= name.endswith(kpack.SUFFIX)
        is_device_code |= error.code != "unsupported" and wrapped.codec_of(source) is not None
        return (
            error
            if is_device_code or isinstance(error, StrippedError) or has_signs_of_gpu_code(whole(source))
            else None
        )
    matters = input.has_gpu_code or any(file.carrier for file in input.files) or is_hipblaslt(input)
    return input if matters or input.is_kpack_part else None


def _has_gpu_code(tree: Tree, link: str) -> bool:
    """What it leads to is no part of the tree, so it has a budget of its own."""
    if source := _open_binary(tree, link):
        claims.charge(source, Budget(source.size))
    return bool(source and _scan(source, link))


def _package_notes(members: Members, names: Iterable[str]) -> Iterator[Problem]:
    """A zip or a tar in a Python package is its data. Others may be data too, and so fail no assertion."""
    for name, kind in ((name, kind) for name in names if (kind := kinds.kind_by_suffix(name))):
        if not kind.is_general and not name.rpartition("/")[2].startswith(("pip-", "setuptools-")):
            yield Problem(
                "not-examined", f"{members.title(name)} is a package of its own, and was not opened"
            )
        elif kind.is_general and not any(f"{it}/__init__.py" in members.names for it in folders_above(name)):
            yield Problem("not-opened", f"{members.title(name)} is an archive of its own, and was not opened")


def _tree_notes(tree: Tree, excluded: Container[str]) -> Iterator[Problem]:
    for link in tree.links:
        path = tree.title(link)
        if link.endswith(TEXT_SUFFIXES) or link in excluded or not os.access(path, os.R_OK):
            continue
        if tree.leads_out(link) and (
            os.path.isdir(path) or (os.path.isfile(path) and _has_gpu_code(tree, link))
        ):
            problem = f"leads out of {tree.root} and was not followed; name it too"
            yield Problem("not-examined", f"the link {path} {problem}")
    for journal in outside(excluded, tree.journals):
        problem = "a run of fatpack is changing it or was interrupted; run that command again"
        yield Problem("interrupted", f"{os.path.dirname(tree.title(journal))}: {problem}")
