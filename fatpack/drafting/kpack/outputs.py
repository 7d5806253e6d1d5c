"""Outputs that no path was named for: a lone archive's sibling, and a new GPU's device wheel."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fatpack.core.errors import InputError, UsageError
from fatpack.core.model import Problem
from fatpack.drafting.draft import Draft, Item
from fatpack.drafting.kpack.shelves import NO_INPUT
from fatpack.formats.archives import device_wheel
from fatpack.formats.archives.package import MemberEdits
from fatpack.formats.archives.wheel import Wheel
from fatpack.rewrite import archives
from fatpack.rewrite.results import Rewritten
from fatpack.scan.kpack import CODE, unlinked
from fatpack.scan.packages import Package, open_package


def write_beside(draft: Draft, item: Item, name: str, new: Rewritten) -> None:
    """For a lone archive. If -o names a file, that is the new one."""
    if item.destination.name == item.package.path.name:
        _add_output(draft, item, name, new)
        return
    if item.files:
        raise UsageError(
            f"{item.destination} can be only one archive, and each GPU needs its own; use -w DIR"
        )
    item.files[None] = new
    if item.destination.name != name:
        draft.problems.append(Problem(CODE, f"{item.destination}: the runtime finds it only as {name}"))


def set_device_wheels_apart(draft: Draft) -> None:
    """New archives that were drafted into another GPU's device wheel get a wheel of their own."""
    moving: dict[str, list[tuple[Item, Wheel, str, str]]] = {}
    for item in draft.items:
        if isinstance(wheel := item.package.members, Wheel) and _is_device_wheel(item.package, wheel):
            for member, gpu in _new_archives(item):
                name = device_wheel.file_name_for(item.destination.name, wheel, gpu)
                if name and device_wheel.gpu_of(wheel) != gpu:
                    moving.setdefault(name, []).append((item, wheel, gpu, member))
    for name, moves in moving.items():
        files = {member: item.files[member] for item, _, _, member in moves}
        for item, _, _, member in moves:
            item.remove(member)
            del item.manifests[member]
        donor, wheel, gpu, _ = moves[0]
        named = (
            it for it in draft.items if it.package.path.name == name and isinstance(it.package.members, Wheel)
        )
        if existing := next(named, None):
            assert isinstance(existing.package.members, Wheel)
            for member, new in files.items():
                existing.create(member, new.content, existing.package.members.landmark)
                existing.files[member], existing.manifests[member] = new, new.manifest
        else:
            _make_wheel(draft, donor, wheel, gpu, name, files)


def is_all_made(package: Package) -> bool:
    """Whether it is an archive or a device wheel that fatpack made."""
    parts = unlinked(package).inputs
    manifests = [it.files[0].manifest if it.is_kpack_part else None for it in parts]
    is_one_file = package.members is None or isinstance(package.members, Wheel)
    return is_one_file and bool(parts) and all(it and it.input == NO_INPUT for it in manifests)


def _is_device_wheel(package: Package, wheel: Wheel) -> bool:
    has_libraries = any(file.host or file.pe for it in package.inputs for file in it.files)
    return device_wheel.gpu_of(wheel) is not None and not has_libraries


def _new_archives(item: Item) -> Iterator[tuple[str, str]]:
    """Each with its GPU."""
    for member in list(item.models):
        manifest = item.manifests.get(member)
        if manifest and manifest.input == NO_INPUT and manifest.changes:
            yield member, manifest.changes[0].target.partition(":")[0]


def _make_wheel(
    draft: Draft, donor: Item, wheel: Wheel, gpu: str, name: str, files: dict[str, Rewritten]
) -> None:
    # With a host view, a library opens the donor's other files.
    packs = {it.path for it in donor.package.kpack_parts}
    needs_donor = any(it not in packs and not it.startswith(f"{wheel.dist_info}/") for it in wheel.sizes)
    version = donor.repacking.version or wheel.version
    blank = device_wheel.blank_for(wheel, gpu, version if needs_donor else None, donor.repacking.pins)
    for member, new in files.items():
        draft.transaction.check(new.check, new.content.as_source(f"{name}({member})"))
    contents = {member: new.content for member, new in files.items()}
    edits = MemberEdits(contents, dict.fromkeys(files, blank.landmark))
    manifests = {member: new.manifest for member, new in files.items()}
    packed, _ = archives.repack(blank, edits, manifests, donor.repacking)
    if donor.destination.name != name:
        _add_output(draft, donor, name, packed)
    elif donor.edits:
        raise UsageError(f"{donor.package.name} changes too, so there are two wheels to write; use -w DIR")
    else:
        donor.packed = packed
    how = f"install it beside {wheel.dist_info.partition('-')[0]}" if needs_donor else "install it with pip"
    draft.problems.append(Problem("device-wheel", f"{name} is the new device wheel for {gpu}; {how}"))


def _add_output(draft: Draft, model: Item, name: str, new: Rewritten) -> None:
    destination = model.destination.with_name(name)
    if os.path.lexists(destination) and not _was_made(destination):
        raise UsageError(f"{destination} exists, and fatpack did not make it; name it too, or use -w DIR")
    package = replace(model.package, inputs=(), kpack_parts=(), notes=())
    # A new list, since steps that are under way go through the old one.
    draft.items = [*draft.items, Item(package, destination, model.repacking, packed=new)]


def _was_made(path: Path) -> bool:
    try:
        with open_package(path) as package:
            return is_all_made(package)
    except (InputError, OSError):
        return False
