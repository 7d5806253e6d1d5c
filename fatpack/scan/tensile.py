"""The kernel files of rocBLAS and hipBLASLt: a master file of choices, and code objects for each GPU.

Each opens the files that have its GPU's name in theirs. In the lazy layout each GPU has its own master.
If there is a folder with that name, it looks nowhere else: that is how a GPU gets files of its own.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from fatpack.core.errors import InputError
from fatpack.core.target import Target
from fatpack.formats.archives.package import Members
from fatpack.formats.budget import Budget, OverBudgetError
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Source, sha256
from fatpack.scan.coverage import Support, support
from fatpack.scan.inputs import Input
from fatpack.scan.model import FileKind
from fatpack.scan.packages import Package
from fatpack.scan.tensile_users import User, user_of

if TYPE_CHECKING:
    from fatpack.formats.tensile import Table
    from fatpack.manifests.schema import FolderManifest

FOLDER_MANIFEST = "TensileLibrary.fatpack.json"
HELPERS = "Kernels.so"  # The file of the kernels that go with any solution, such as to scale a matrix.
# A GPU's name, or the longer one that a host view shows for a folder of its own.
_GPU = re.compile(r"(?<![a-z0-9])gfx\d[0-9a-f]{2,7}(?![a-z0-9])")
_MASTER = re.compile(r"TensileLibrary(?:_(?:lazy_)?gfx\w+?)?\.(?:dat|yaml)(?:\.zlib)?")
_TRANSFORM = "hipblasltTransform"  # Until ROCm 7.2 it is one bundle for all GPUs.
_KNOWN_NAME = re.compile(
    rf"(?:Tensile(?:Lite)?Library_|Kernels\.so-|extop_|rr_custom_kernels_|hipblasltExtOpLibrary|{_TRANSFORM})"
    r"[\w+-]*\.(?:co|hsaco|dat|dat\.zlib|yaml)"
)


@dataclass(frozen=True, eq=False)
class Folder:
    members: Members
    budget: Budget
    user: User
    path: str
    names: tuple[str, ...]  # Of all its files, and those of its folders for one GPU.
    code: tuple[Input, ...]
    libraries: tuple[Input, ...]  # Those of the package that are nearest to it.
    spelled: Callable[[str], str] = str  # Names that its system takes for one are spelled alike.
    subfolders: Container[str] = ()  # Even an empty one hides the other files from the GPU of its name.

    @property
    def title(self) -> str:
        return self.members.title(self.path)

    @property
    def gpus(self) -> list[str]:
        """For which it has code files."""
        return list(dict.fromkeys(filter(None, (self.gpu_of(input.path or "") for input in self.code))))

    @property
    def shared_code(self) -> list[Input]:
        """The files that hipBLASLt opens on every GPU."""
        return [it for it in self.code if self.user is User.HIPBLASLT and not self.gpu_of(it.path or "")]

    @cached_property
    def made(self) -> dict[str, FolderManifest]:
        """The folders that fatpack made in it, by name."""
        from fatpack.manifests.codec import read_folder_manifest

        paths = (it for it in self.names if posixpath.basename(it) == FOLDER_MANIFEST)
        return {
            name: read_folder_manifest(whole(self._open(path)))
            for path in paths
            if (name := self.gpu_of(path))
        }

    def table(self, member: str) -> Table:
        from fatpack.formats.tensile import read_table

        return read_table(self._open(member), self.budget)

    def title_of(self, name: str) -> str:
        return self.members.title(posixpath.join(self.path, name))

    def gpu_of(self, member: str) -> str | None:
        names = _GPU.findall(self.spelled(member.removeprefix(self.path)))
        return names[-1] if names else None

    def inside(self, name: str) -> list[str]:
        """The files of its folder `name`."""
        wanted = self.spelled(posixpath.join(self.path, name))
        return [it for it in self.names if self.spelled(posixpath.dirname(it)) == wanted]

    def file_at(self, path: str) -> str | None:
        """The one that opening `path` leads to."""
        return self._by_spelling.get(self.spelled(path))

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        return {self.spelled(it): it for it in self.names}

    def code_for(self, name: str) -> list[Input]:
        # Some releases of hipBLASLt keep only a part of a GPU's files in its folder.
        seen = set(self._seen_by(name) if self.user is User.ROCBLAS else self.names)
        return [it for it in self.code if it.path in seen and self.gpu_of(it.path or "") == name]

    def code_opened_as(self, name: str) -> list[Input]:
        """With the shared files that have code for that GPU."""
        shared = (it for it in self.shared_code if name in processors_in(it))
        return [*self.code_for(name), *shared]

    def is_understood(self, member: str) -> bool:
        """Whether its name tells on which GPUs it is opened."""
        return self.user is User.ROCBLAS or _KNOWN_NAME.fullmatch(posixpath.basename(member)) is not None

    def master_for(self, name: str) -> str | None:
        """The one that its library would open."""
        spelling = {it: self.spelled(posixpath.basename(it)) for it in self._seen_by(name)}
        order = {
            path: ("_lazy_" not in it, ".yaml" in it, not it.endswith(".zlib"))
            for path, it in spelling.items()
            if _MASTER.fullmatch(it)
        }
        masters = sorted(order, key=order.__getitem__)
        own = (it for it in masters if self.gpu_of(it) == name)
        return next(iter([*own, *(it for it in masters if self.gpu_of(it) is None)]), None)

    def shard_file(self, master: str, shard: str) -> str | None:
        stem = posixpath.join(posixpath.dirname(master), shard)
        return self.file_at(f"{stem}.dat.zlib") or self.file_at(f"{stem}.dat")

    def lack(self, name: str, gpu: Target) -> str | None:
        """What is missing for a library that runs on `gpu` and takes it for `name`."""
        master, files = self.master_for(name), self.code_opened_as(name)
        files = [it for it in files if ("xnack-" if gpu.xnack else "xnack+") not in (it.path or "").lower()]
        if master is None or not self.code_for(name) or not files:
            what = "kernel files" if master else "master file"
            if name in self.subfolders:
                return f"its library looks only in the folder {name}, which has no {what}"
            return f"it has no {what} for {name}"
        for input in files:
            if any(support(it.images, gpu) is Support.NONE for it in input.files[0].fatbins):
                return f"{posixpath.basename(input.path or '')} holds no code for {gpu}"
        if not any(is_of_helpers(it) for it in files):
            return f"{HELPERS}-000-{name}.hsaco is missing"
        if name in self.made:
            return next(self.damage(name), None)
        is_worth_reading = "_lazy_" in self.spelled(master) or all(
            map(is_of_helpers, files)
        )  # It may have 100 MB.
        return self._broken_reference(master, name) if is_worth_reading else None

    def damage(self, name: str) -> Iterator[str]:
        """How a folder that fatpack made differs from its manifest."""
        manifest, present = self.made[name], {posixpath.basename(it): it for it in self.inside(name)}
        for file in (*manifest.code, *manifest.tables):
            if file not in present:
                yield f"{name}/{file} is missing"
            elif file in manifest.tables and self._digest(present[file]) != manifest.tables[file]:
                yield f"{name}/{file} is not the table that was made"

    def _digest(self, member: str) -> str:
        return sha256(whole(self._open(member)).chunks())

    def _open(self, member: str) -> Source:
        return self.members.open(self.members.file_at(member) or member)

    def _seen_by(self, name: str) -> list[str]:
        if (own := self.inside(name)) or name in self.subfolders:
            return own
        return [it for it in self.names if posixpath.dirname(it) == self.path]

    def _broken_reference(self, master: str, name: str) -> str | None:
        """A master's name proves nothing: people copy or link one under another GPU's."""
        title = posixpath.basename(master)
        try:
            table = self.table(master)
        except OverBudgetError:
            raise
        except InputError as error:
            return error.message
        if "_lazy_" not in self.spelled(master):
            is_broken = table.has_choices_for(name)
            return f"{title} refers to TensileLibrary_{name}.co, which is missing" if is_broken else None
        named = set(_GPU.findall(table.content.decode("latin-1")))
        if named and name not in named:
            return f"{title} is made for {min(named)}"
        code = {
            self.spelled(posixpath.basename(it.path or "")).partition(".")[0] for it in self.code_for(name)
        }
        for shard in sorted(table.shards):
            stems = self.spelled(shard), self.spelled(f"{shard}_{name}")
            if not self.shard_file(master, shard) or not any(it.startswith(stems) for it in code):
                return f"{title} refers to {shard}, which is missing"
        return None


def find_folders(package: Package) -> list[Folder]:
    members = package.members
    if members is None:
        return []
    links = set(members.links)
    unwritten = [it.path for it in package.inputs if it.path and it.path not in members.sizes]
    spelled = _in_usual_case if package.is_for_windows or os.name == "nt" else str

    def names(is_wanted: Callable[[str], bool]) -> dict[str, list[str]]:
        owned = defaultdict[str, list[str]](list)
        for name in filter(is_wanted, (*members.sizes, *members.links, *unwritten)):
            if name not in package.excluded and (name not in links or members.file_at(name)):
                owned[_folder_of(name, spelled)].append(name)
        return owned

    tensiles = names(lambda it: "TensileLibrary" in spelled(it) or HELPERS in spelled(it))
    paths = [
        path
        for path, own in tensiles.items()
        if any(_MASTER.fullmatch(spelled(posixpath.basename(it))) for it in own)
    ]
    everything = names(lambda it: it.startswith(tuple(paths))) if paths else {}
    folders = []
    for path in sorted(paths):
        if user := user_of(members.title(path), map(posixpath.basename, everything[path])):
            own = tensiles[path] if user is User.ROCBLAS else everything[path]
            folder = _folder(package, members, user, path, own)
            subfolders = set(map(spelled, _subfolders(members, path, package.excluded)))
            folders.append(replace(folder, spelled=spelled, subfolders=subfolders))
    return [it for it in folders if it.gpus or (it.code and it.user is User.ROCBLAS)]


def is_of_helpers(input: Input) -> bool:
    return posixpath.basename(input.path or "").lower().startswith(HELPERS.lower())


def processors_in(input: Input) -> set[str]:
    return {it.label.name.partition(":")[0] for fatbin in input.files[0].fatbins for it in fatbin.images}


def _in_usual_case(name: str) -> str:
    """Windows opens a file by its name in any case."""
    return name.lower().replace("tensilelibrary", "TensileLibrary").replace(HELPERS.lower(), HELPERS)


def _folder_of(member: str, spelled: Callable[[str], str]) -> str:
    folder = posixpath.dirname(member)
    return posixpath.dirname(folder) if _GPU.fullmatch(spelled(posixpath.basename(folder))) else folder


def _subfolders(members: Members, path: str, excluded: Container[str]) -> Iterator[str]:
    """A zip need not list the folders that its files are in."""
    prefix = posixpath.join(path, "")
    for name in (it for it in members.names if it.startswith(prefix) and it not in excluded):
        first = name.removeprefix(prefix).partition("/")[0]
        yield from () if prefix + first in members.sizes else [first]


def _folder(package: Package, members: Members, user: User, path: str, names: list[str]) -> Folder:
    inputs = {it.path: it for it in package.inputs if it.kind in (FileKind.BUNDLE, FileKind.CODE_OBJECT)}
    code = [inputs[name] for name in sorted(names) if name in inputs]
    if user is User.HIPBLASLT:
        code = [
            it for it in code if _GPU.search(own := (it.path or "").removeprefix(path)) or _TRANSFORM in own
        ]
    libraries = filter(user.is_in, package.inputs)
    nearness = {it: len(posixpath.commonpath([path, it.path or ""])) for it in libraries}
    near = tuple(it for it in nearness if nearness[it] == max(nearness.values()))
    return Folder(members, package.budget, user, path, tuple(names), tuple(code), near)
