"""rocBLAS' kernel files, which Tensile builds: a master file of choices, and code objects for each GPU.

rocBLAS opens the files that have its GPU's name in theirs. In the lazy layout each GPU has its own master.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fatpack.core.target import Target
from fatpack.formats.archives.package import Members
from fatpack.formats.archives.tree import Tree
from fatpack.formats.host import device_queries
from fatpack.formats.host.search import contains
from fatpack.scan.coverage import Support, support
from fatpack.scan.inputs import Input
from fatpack.scan.packages import Package

_GPU = re.compile(r"(?<![a-z0-9])gfx\d{1,2}[0-9a-f]{2}(?![a-z0-9])")
_MASTER = re.compile(r"TensileLibrary(?:_(?:lazy_)?gfx\w+?)?\.(?:dat|yaml)(?:\.zlib)?")
_SHARD = re.compile(rb"TensileLibrary_Type[A-Za-z0-9_]+")
_SIGN_OF_ROCBLAS = b"ROCBLAS_TENSILE_LIBPATH"
_MAX_LAZY_MASTER_SIZE = 64 << 20
# They use Tensile too, but choose by a list of their own that a view does not satisfy.
_OTHER_USERS = ("hipblaslt", "hipsparselt")


@dataclass(frozen=True, eq=False)
class Folder:
    members: Members
    path: str
    names: tuple[str, ...]  # Of all its files, and those of its folders for one GPU.
    code: tuple[Input, ...]
    libraries: tuple[Input, ...]  # Those of the package that are nearest to it.

    @property
    def title(self) -> str:
        return self.members.title(self.path)

    @property
    def gpus(self) -> list[str]:
        """For which it has code files."""
        return list(dict.fromkeys(filter(None, (self.gpu_of(input.path or "") for input in self.code))))

    def gpu_of(self, member: str) -> str | None:
        names = _GPU.findall(member.removeprefix(self.path))
        return names[-1] if names else None

    def code_for(self, name: str) -> list[Input]:
        return [input for input in self.code if self.gpu_of(input.path or "") == name]

    def master_for(self, name: str) -> str | None:
        """The one that rocBLAS would open."""
        masters = [it for it in self.names if _MASTER.fullmatch(posixpath.basename(it))]
        own = sorted((it for it in masters if self.gpu_of(it) == name), key=lambda it: "_lazy_" not in it)
        return next(iter([*own, *(it for it in masters if self.gpu_of(it) is None)]), None)

    def lack(self, name: str, gpu: Target) -> str | None:
        """What is missing for a rocBLAS that runs on `gpu` and takes it for `name`."""
        master, files = self.master_for(name), self.code_for(name)
        files = [it for it in files if ("xnack-" if gpu.xnack else "xnack+") not in (it.path or "")]
        if master is None or not files:
            return f"it has no {'kernel files' if master else 'master file'} for {name}"
        for input in files:
            if any(support(it.images, gpu) is Support.NONE for it in input.files[0].fatbins):
                return f"{posixpath.basename(input.path or '')} holds no code for {gpu}"
        return self._broken_reference(master, name) if "_lazy_" in master else None

    def _broken_reference(self, master: str, name: str) -> str | None:
        """A master's name proves nothing: people copy or link one under another GPU's."""
        source, title = self.members.open(master), posixpath.basename(master)
        text = source.read(0, source.size) if source.size < _MAX_LAZY_MASTER_SIZE else b""
        named = set(_GPU.findall(text.decode("latin-1")))
        if named and name not in named:
            return f"{title} is made for {min(named)}"
        stems = {posixpath.basename(it).partition(".")[0] for it in self.names}
        code = {posixpath.basename(input.path or "").partition(".")[0] for input in self.code_for(name)}
        for shard in sorted({match.decode() for match in _SHARD.findall(text)}):
            # MessagePack ends no string, so a match may run on into the next value.
            whole = next((it for it in (shard, shard[:-1]) if it in stems), None)
            if whole is None or not any(it == whole or it.startswith(f"{whole}_{name}") for it in code):
                return f"{title} refers to {shard}, which is missing"
        return None


def find_folders(package: Package) -> list[Folder]:
    members = package.members
    if members is None:
        return []
    links = members.links if isinstance(members, Tree) else ()
    names = [name for name in (*members.sizes, *links) if "TensileLibrary" in name or "Kernels.so" in name]
    names = [
        name
        for name in names
        if name not in package.excluded and (name not in links or os.path.isfile(members.title(name)))
    ]
    masters = (name for name in names if _MASTER.fullmatch(posixpath.basename(name)))
    paths = sorted({_folder_of(name) for name in masters if not is_of_another_user(members.title(name))})
    libraries = [input for input in package.inputs if is_rocblas(input)] if paths else []
    return [it for it in _folders(package, members, paths, names, libraries) if it.code]


def is_of_another_user(path: str) -> bool:
    return any(
        user in part for part in path.lower().replace("\\", "/").split("/")[-4:] for user in _OTHER_USERS
    )


def is_rocblas(input: Input) -> bool:
    """Or a library that has it linked in."""
    file = input.files[0] if input.members is None else None
    if file and file.pe:
        return any(contains(data, _SIGN_OF_ROCBLAS) for data in file.pe.host_data)
    hip = file.host.hip if file and file.host else None
    return bool(hip and device_queries.has_constant(hip.tables, _SIGN_OF_ROCBLAS))


def _folder_of(member: str) -> str:
    folder = posixpath.dirname(member)
    return posixpath.dirname(folder) if _GPU.fullmatch(posixpath.basename(folder)) else folder


def _folders(
    package: Package, members: Members, paths: Iterable[str], names: list[str], libraries: list[Input]
) -> Iterator[Folder]:
    for path in paths:
        own = tuple(name for name in names if _folder_of(name) == path)
        code = tuple(sorted((it for it in package.inputs if it.path in own), key=lambda it: it.path or ""))
        nearness = {it: len(posixpath.commonpath([path, it.path or ""])) for it in libraries}
        yield Folder(
            members, path, own, code, tuple(it for it in libraries if nearness[it] == max(nearness.values()))
        )
