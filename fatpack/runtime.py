"""Which HIP runtime an image needs, and which ones are installed."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fatpack.core.gpus import processors
from fatpack.formats import elf
from fatpack.formats.host.reader import HostElf

if TYPE_CHECKING:
    from fatpack.formats.pe.reader import PeFile

Version = tuple[int, ...]

_HASH = r"(?:[-.][0-9a-f]{6,})?"  # Repair tools put one after the name.
HIP_NAME = re.compile(rf"libamdhip64{_HASH}\.so[-.\w]*|amdhip64(?:_\d+)?\.dll")
HSA_NAME = re.compile(rf"libhsa-runtime64{_HASH}\.so[-.\w]*")
_HIP_VERSION = re.compile(rf"(?:lib)?amdhip64(?:{_HASH}\.so\.|_)(\d+(?:\.\d+){{0,2}})")
_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN}")
_LOADER_CONFIGURATION = "/etc/ld.so.conf.d/*.conf"
_SYSTEM_DIRECTORIES = ("/opt/rocm/lib", "/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib")


@dataclass(frozen=True, order=True)
class Floor:
    """The oldest ROCm release that can load something."""

    version: Version
    is_bound: bool = False  # Older releases cannot, but this one was not examined.

    @classmethod
    def of(cls, release: str, is_bound: bool = False) -> Floor:
        return cls(tuple(map(int, release.split("."))), is_bound)

    @property
    def release(self) -> str:
        return _dotted(self.version)


@dataclass(frozen=True)
class Runtime:
    """A copy of HIP's library."""

    path: str
    version: Version  # As much of it as is known, which may be nothing.

    def __str__(self) -> str:
        return " ".join(filter(None, ("HIP", _dotted(self.version), f"({self.path})")))


@dataclass(frozen=True)
class Linking:
    """What a library's dynamic section says about the HIP that it loads."""

    hip_major: int | None = None
    rpath: tuple[str, ...] = ()  # It is searched before LD_LIBRARY_PATH, and `runpath` after.
    runpath: tuple[str, ...] = ()
    is_for_windows: bool = False

    def could_load(self, runtime: Runtime) -> bool:
        """In WSL, for one, Linux's runtime says nothing about a DLL."""
        return not self.is_for_windows or runtime.path.lower().endswith(".dll")


_CODE_OBJECT_FLOORS = {5: Floor((6, 0)), 6: Floor((6, 3))}
COMPRESSION_FLOORS = {1: Floor((6, 2)), 2: Floor((6, 2)), 3: Floor((6, 4), is_bound=True)}
SPIRV_FLOOR = Floor((6, 4))
# HIP 6.4 looks for SPIR-V neither in a compressed bundle nor in one with generic code.
HIDDEN_SPIRV_FLOOR = Floor((7, 2))
ZSTD_DRIVER = 550  # The first of NVIDIA's that reads zstd entries.


def oldest_runtime(processor: str, code_version: int, compression_version: int | None) -> Floor | None:
    """None if no known release supports the processor."""
    row = processors()[processor]
    if row.min_runtime is None:
        return None
    own = Floor.of(row.min_runtime, row.runtime_is_bound)
    return max(own, format_floor(code_version, compression_version) or own)


def format_floor(code_version: int, compression_version: int | None) -> Floor | None:
    floors = (_CODE_OBJECT_FLOORS.get(code_version), COMPRESSION_FLOORS.get(compression_version or 0))
    return max(filter(None, floors), default=None)


def linking_of(host: HostElf | PeFile) -> Linking:
    if not isinstance(host, HostElf):
        imported = filter(None, (runtime_version(it.library) for it in host.linkage.imports))
        return Linking(next((version[0] for version in imported), None), is_for_windows=True)
    if (tables := host.tables) is None:
        return Linking()
    versions = filter(None, map(runtime_version, tables.dynamic_strings(elf.DT_NEEDED)))
    rpath, runpath = (
        tuple(folder for text in tables.dynamic_strings(tag) for folder in text.split(":"))
        for tag in (elf.DT_RPATH, elf.DT_RUNPATH)
    )
    return Linking(next((version[0] for version in versions), None), () if runpath else rpath, runpath)


def runtime_version(name: str) -> Version:
    """As much of HIP's as a file's name gives."""
    match = _HIP_VERSION.match(name)
    return tuple(map(int, match[1].split("."))) if match else ()


def runtimes_in(directory: str) -> list[Runtime]:
    names = sorted(filter(HIP_NAME.fullmatch, glob.glob("*amdhip64*", root_dir=directory)))
    paths = (os.path.realpath(os.path.join(directory, name)) for name in names)
    return [Runtime(path, runtime_version(os.path.basename(path))) for path in filter(os.path.isfile, paths)]


def installed_runtimes(
    folder: Path | None = None,
    linking: Linking | None = None,
    look_in: Callable[[str], list[Runtime]] = runtimes_in,
) -> list[Runtime]:
    """Those that a library in `folder` might load, the likeliest first. Nothing is opened, loaded or run."""
    found: dict[str, Runtime] = {}
    for directory in _search_path(folder, linking or Linking()):
        for runtime in look_in(directory):
            found.setdefault(runtime.path, runtime)
    return list(found.values())


def _search_path(folder: Path | None, linking: Linking) -> Iterator[str]:
    yield from _expanded(linking.rpath, folder)
    yield from filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    yield from _expanded(linking.runpath, folder)
    if folder:  # The program that opens the library may have loaded one from here already.
        yield str(folder)
        yield from (f"{each}.libs" for each in (folder, *folder.parents))
    if linking.is_for_windows:  # AMD's driver puts its runtime in the system's folder, which is on the path.
        yield from filter(None, os.environ.get("PATH", "").split(os.pathsep))
    for variable in ("ROCM_PATH", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            yield os.path.join(prefix, "lib")
    for name in sorted(glob.glob(_LOADER_CONFIGURATION)):
        try:
            lines = Path(name).read_text("utf-8", "replace").splitlines()
        except OSError:
            continue
        yield from (line.strip() for line in lines if line.startswith("/"))
    for pattern in _SYSTEM_DIRECTORIES:
        yield from sorted(glob.glob(pattern))


def _expanded(entries: Iterable[str], folder: Path | None) -> Iterator[str]:
    for entry in entries:
        directory = _ORIGIN.sub(lambda _: str(folder), entry) if folder else entry
        if os.path.isabs(directory):
            yield os.path.normpath(directory)


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))
