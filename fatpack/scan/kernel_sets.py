"""Sets of kernel files: those whose paths differ only in a GPU's name, of which a program opens one."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from weakref import WeakKeyDictionary

from fatpack.core.target import Target, Vendor
from fatpack.formats.archives.package import Members, folders_above
from fatpack.formats.fatbin.model import Fatbin, Format, Image, ImageKind
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Extent, Piece
from fatpack.formats.wrapped import Deferred
from fatpack.scan.inputs import Input
from fatpack.scan.loose import is_kernel_file
from fatpack.scan.model import FileKind, ScannedFile
from fatpack.scan.packages import Package
from fatpack.scan.path_names import PathName, name_in
from fatpack.scan.tensile import HELPERS, find_folders
from fatpack.scan.tensile_users import is_of_another_user

_PTX_SUFFIX = re.compile(r"\.ptx(?=(\.\w+)?$)")


@dataclass(frozen=True, eq=False)
class KernelFile:
    path: str  # That of a link, if `input` has another.
    name: PathName
    input: Input

    @property
    def images(self) -> tuple[Image, ...]:
        return self.input.files[0].fatbins[0].images

    @property
    def is_made(self) -> bool:
        return is_made(self.input.files[0])

    @property
    def has_true_name(self) -> bool:
        """Whether it was built for the GPU of its name, and for no other."""
        images = self.input.files[0].originals(0) or self.images
        named = _chip(self.name.gpu)
        return {_chip(it.label.target) for it in images if it.label.target} == {named}


@dataclass(frozen=True, eq=False)
class KernelSet:
    members: Members
    companions: Callable[[str], list[str]]  # The files below a folder that belong to no set.
    files: tuple[KernelFile, ...]
    # For the sets in its place, the names of the publisher's files. Sets for the same GPUs count once.
    fellows: Collection[Sequence[PathName]] = ()

    @property
    def vendor(self) -> Vendor:
        return self.files[0].name.gpu.vendor

    @property
    def pattern(self) -> str:
        return min(self.files, key=lambda it: it.input.kind is FileKind.PTX).name.pattern

    @property
    def title(self) -> str:
        return self.members.title(self.pattern)

    @property
    def place(self) -> tuple[str, Vendor]:
        """Sets with the same one are taken to be one program's."""
        pattern = self.pattern
        return posixpath.dirname(pattern[: pattern.rindex("*")]), self.vendor

    @cached_property
    def published(self) -> list[KernelFile]:
        own = (it for it in self.files if it.path == it.input.path)
        return [it for it in own if it.has_true_name and not it.is_made]

    @property
    def gpus(self) -> frozenset[Target]:
        return frozenset(it.name.gpu for it in self.published)

    @cached_property
    def donors(self) -> Input:
        return pooled(self.title, self.pattern, self.vendor, [it.input for it in self.published])

    def named_for(self, gpu: Target) -> list[KernelFile]:
        """A program takes a cubin before PTX."""
        named = [it for it in self.files if it.name.is_for(gpu)]
        return [it for it in named if it.input.kind is not FileKind.PTX] or named


def in_the_way(members: Members, path: str) -> str | None:
    """The member that has this path, or that is no folder and has the path of one above it."""
    above = (it for it in folders_above(path) if it in members.sizes or it in members.links)
    return path if path in members.names else next(above, None)


# Each step of a command asks, and must get the same `donors`.
_known = WeakKeyDictionary[Package, list[KernelSet]]()


def sets_of(package: Package) -> list[KernelSet]:
    if package not in _known:
        found = list(_find_sets(package, package.members)) if package.members else []
        places = defaultdict[tuple[str, Vendor], dict[frozenset[Target], list[PathName]]](dict)
        for each in found:
            places[each.place][each.gpus] = [file.name for file in each.published]
        _known[package] = [replace(it, fellows=places[it.place].values()) for it in found]
    return _known[package]


def in_sets(package: Package) -> set[Input]:
    return {file.input for each in sets_of(package) for file in each.files}


def is_made(file: ScannedFile) -> bool:
    """Whether fatpack made all of it, so that no publisher's image was ever in it."""
    manifest = file.manifest
    if not manifest or not manifest.changes or any(it.removed for it in manifest.reductions):
        return False
    return not any(file.originals(index) for index in range(len(file.fatbins)))


def pooled(name: str, path: str | None, vendor: Vendor, inputs: Iterable[Input]) -> Input:
    """Their donors as if they were one fat binary, so that they are chosen among as a library's are."""
    pieces, images, end = list[Piece](), list[Image](), 0
    for file in (input.files[0] for input in inputs):
        pieces.append(Piece(end, _plain(file.fatbins[0])))
        donors = (it for it in file.originals(0) if vendor is Vendor.AMD or it.kind is ImageKind.PTX)
        images += (_moved(it, end) for it in donors if it.kind is not ImageKind.SPIRV)
        end = pieces[-1].end
    source = Patchwork.stack(pieces, end).as_source(name)
    is_amd = vendor is Vendor.AMD
    format, kind = (Format.BUNDLE, FileKind.BUNDLE) if is_amd else (Format.CUDA, FileKind.CUDA_FATBIN)
    fatbin = Fatbin(format, whole(source), tuple(it.entry for it in images), tuple(images))
    return Input(source, (ScannedFile(source, kind, (fatbin,)),), path=path)


def _plain(fatbin: Fatbin) -> Extent:
    if not fatbin.compression:
        return fatbin.stored
    size = max(entry.end for entry in fatbin.entries)
    return whole(Deferred(fatbin.name, size, lambda: fatbin.open().plain.read()))


def _moved(image: Image, by: int) -> Image:
    entry, payload = image.entry, image.payload
    return replace(
        image,
        entry=replace(entry, offset=entry.offset + by),
        payload=replace(payload, offset=payload.offset + by),
    )


def _chip(target: Target) -> str | int:
    return target.sm[0] if target.vendor is Vendor.NVIDIA else target.processor


def _find_sets(package: Package, members: Members) -> Iterator[KernelSet]:
    inputs = [it for it in package.own_inputs if is_kernel_file(it)]
    taken = {it for folder in (find_folders(package) if inputs else ()) for it in folder.code}
    inputs = [it for it in inputs if it not in taken]
    groups = defaultdict[tuple[str, Vendor], list[KernelFile]](list)
    for path, input in _candidates(members, inputs, package.excluded):
        if (name := name_in(path)) and input.vendors == {name.gpu.vendor}:
            key = _PTX_SUFFIX.sub(".cubin", name.template), name.gpu.vendor
            groups[key].append(KernelFile(path, name, input))
    named, excluded = {it.path for files in groups.values() for it in files}, package.excluded

    @cache
    def companions(folder: str) -> list[str]:
        below = (it for it in members.sizes if it.startswith(f"{folder}/"))
        return [it for it in below if it not in named and it not in excluded]

    for (_, vendor), files in groups.items():
        # NVIDIA's names also stand for a style of kernel, which is then built for later GPUs.
        is_misnamed = vendor is Vendor.AMD and any(len(it.images) == 1 for it in files)
        if is_misnamed or any(it.has_true_name for it in files):
            yield KernelSet(members, companions, tuple(files))


def _candidates(
    members: Members, inputs: Sequence[Input], excluded: Container[str]
) -> Iterator[tuple[str, Input]]:
    """Tensile's files go by tables, and so does whatever lies with them."""
    names = members.sizes if inputs else ()
    with_tensile = {posixpath.dirname(it) for it in names if "TensileLibrary" in it or HELPERS in it}
    found = {
        input.path: input
        for input in inputs
        if input.path and len(input.files[0].fatbins) == 1
        if posixpath.dirname(input.path) not in with_tensile and not is_of_another_user(input.name)
    }
    yield from found.items()
    for link in members.links if found else ():
        if name_in(link) and link not in excluded and (input := found.get(members.link_end(link))):
            yield link, input
