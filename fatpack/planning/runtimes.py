"""Which HIP runtime would load a package's code, and whether that one is new enough."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from fatpack.core.errors import InputError
from fatpack.core.gpus import processors
from fatpack.core.model import Problem
from fatpack.core.target import Target, Vendor
from fatpack.formats import elf
from fatpack.formats.fatbin.model import Fatbin, ImageKind
from fatpack.formats.host.reader import read_host
from fatpack.formats.source import Source
from fatpack.runtime import (
    HIDDEN_SPIRV_FLOOR,
    HIP_NAME,
    SPIRV_FLOOR,
    Floor,
    Linking,
    Runtime,
    Version,
    format_floor,
    installed_runtimes,
    linking_of,
    oldest_runtime,
    runtime_version,
    runtimes_in,
)
from fatpack.scan.coverage import best_images
from fatpack.scan.inputs import Input
from fatpack.scan.kpack.places import is_asked_for
from fatpack.scan.model import code_header, loadable_target
from fatpack.scan.packages import Package

_DROPPED_IN_7 = ("gfx7", "gfx8")
_SAFE_FOR_GFX1151 = (7, 2)
_FORGETS_A_SETTING = (7, 14)
_PLAIN_CODE_OBJECT = 5  # Releases before its floor load it too, if that is what their compiler makes.


@dataclass(frozen=True)
class Need:
    """What some code for one GPU asks of the runtime."""

    gpu: Target
    floor: Floor | None
    linking: Linking = field(default_factory=Linking)
    folder: Path | None = None  # Of the code, unless it is packed.
    has_unknown_setting: bool = False  # Whether ROCm 7.14 would pass the code by, for its target's settings.

    def objection(self, runtime: Runtime) -> str | None:
        """Why the runtime cannot serve, to follow its name."""
        if is_dropped(self.gpu, runtime.version):
            return f"rejects {self.gpu.processor}, as every HIP from 7 on does"
        if self.has_unknown_setting and runtime.version >= _FORGETS_A_SETTING:
            return f"loads no {self.gpu.processor} code that has an xnack setting; use ROCm 7.2 or older"
        if self.floor and runtime.version < self.floor.version[: len(runtime.version)]:
            return f"is too old: the {self.gpu.processor} code needs ROCm {self.floor.release} or later"
        return None

    def linked(self, runtimes: Iterable[Runtime]) -> list[Runtime]:
        """Those that the code's dynamic section would accept."""
        major = self.linking.hip_major
        fitting = filter(self.linking.could_load, runtimes)
        return [it for it in fitting if major is None or it.version[:1] in ((), (major,))]


@dataclass
class RuntimeSurvey:
    """Of a whole run, since one path may bring another's runtime. A package may close once it is noted."""

    _brought: list[Runtime] = field(default_factory=list)
    _needs: list[tuple[Need, Sequence[Runtime]]] = field(default_factory=list)  # With its package's own.
    # Thousands of paths share their folders.
    _look_in: Callable[[str], list[Runtime]] = field(default_factory=lambda: cache(runtimes_in))

    def note(
        self,
        package: Package,
        gpus: Iterable[Target],
        added: Mapping[Target, Mapping[str, Floor]] | None = None,
    ) -> None:
        """`added` has the floor of the code that the run gives each file, by the file's name."""
        own, found = brought_runtimes(package), list[Need]()
        for gpu in gpus:
            floors = (added or {}).get(gpu, {})
            gaining = (input for input in package.inputs if input.name in floors)
            found += (replace(_need(package, it, gpu, True), floor=floors[it.name]) for it in gaining)
            found += needs(package, gpu, floors)
        self._brought += own
        self._needs += ((need, own) for need in dict.fromkeys(found))

    def note_need(self, need: Need) -> None:
        """Of code that is in no package."""
        self._needs.append((need, ()))

    def warnings(self, gpu: Target) -> Iterator[Problem]:
        """At most one. It blocks nothing: this machine need not be the one that runs the code."""
        loaded = [(need, self._loaded(need, own)) for need, own in self._needs if need.gpu == gpu]
        loaded.sort(key=lambda pair: pair[0].floor or Floor(()), reverse=True)
        for need, runtime in loaded:
            if runtime and (objection := need.objection(runtime)):
                yield Problem("old-runtime", f"{runtime} {objection}")
                return
        if gpu.processor == "gfx1151" and any(not it or it.version < _SAFE_FOR_GFX1151 for _, it in loaded):
            yield Problem("gfx1151", "crashes have been reported on gfx1151 with ROCm before 7.2")

    def _loaded(self, need: Need, own: Sequence[Runtime]) -> Runtime | None:
        """If it links none of them, the nearest still tells which ROCm there is."""
        if linked := need.linked([*own, *self._brought]):
            return linked[0]
        installed = installed_runtimes(need.folder, need.linking, self._look_in)
        nearest = [*need.linked(installed), *own, *self._brought, *installed]
        return next(filter(need.linking.could_load, nearest), None)


def needs(package: Package, gpu: Target, gaining: Container[str] = ()) -> list[Need]:
    """Of the code that the package has, or could gain. The files `gaining` will do without their SPIR-V."""
    inputs = (input for input in package.own_inputs if Vendor.AMD in input.vendors)
    found = (_need(package, input, gpu, input.name in gaining) for input in inputs)
    return list(dict.fromkeys(found)) if gpu.vendor is Vendor.AMD else []


def _need(package: Package, input: Input, gpu: Target, is_gaining: bool) -> Need:
    fatbins = [it for file in input.files for it in file.fatbins if Vendor.AMD in it.vendors]
    floors = [
        oldest_runtime(gpu.processor, 0, None),
        *(it for each in fatbins for it in _floors(each, gpu, is_gaining)),
    ]
    hosts = (host for file in input.files if (host := file.host or file.pe))
    linking = next(map(linking_of, hosts), None) or Linking(is_for_windows=package.is_for_windows)
    # Kernels without their library are named after a key in their archive, which must steer no path.
    stored = input.split.packs[0].input if input.split and not input.split.has_library else input
    folder = None if package.archive else Path(stored.name).resolve().parent
    has_unknown_setting = any(_has_unknown_setting(it, gpu) for it in fatbins)
    return Need(gpu, max(filter(None, floors), default=None), linking, folder, has_unknown_setting)


def _has_unknown_setting(fatbin: Fatbin, gpu: Target) -> bool:
    """Of the code that the GPU has. Without any, of its generation's, whose settings new code would keep."""
    if is_asked_for(replace(gpu, xnack=False)):
        return False
    served = [it for it in map(loadable_target, best_images(fatbin.images, gpu)) if it]
    donors = [it for it in map(loadable_target, fatbin.images) if it and it.processor.startswith("gfx90")]
    return bool(targets := served or donors) and all(it.xnack is not None for it in targets)


def brought_runtimes(package: Package) -> list[Runtime]:
    """HIP's, among the package's own files."""
    files = package.files_named(HIP_NAME, with_excluded=True)
    return [Runtime(source.name, _version(name, source)) for name, source in files]


def spirv_floor(fatbin: Fatbin) -> Floor:
    """The oldest runtime that finds the SPIR-V in it."""
    has_generic_code = any("-generic" in image.label.name for image in fatbin.images)
    return HIDDEN_SPIRV_FLOOR if fatbin.compression or has_generic_code else SPIRV_FLOOR


def is_dropped(gpu: Target, version: Version) -> bool:
    return version >= (7,) and processors()[gpu.processor].generation.partition(".")[0] in _DROPPED_IN_7


def _floors(fatbin: Fatbin, gpu: Target, is_gaining: bool) -> Iterator[Floor | None]:
    yield format_floor(0, fatbin.compression.version if fatbin.compression else None)
    for image in best_images(fatbin.images, gpu):
        if image.kind is ImageKind.SPIRV:
            yield None if is_gaining else spirv_floor(fatbin)
        elif code := code_header(image):
            yield (
                oldest_runtime(code.target.processor, 0, None)
                if code.target.processor in processors()
                else None
            )
            yield format_floor(code.version, None) if code.version > _PLAIN_CODE_OBJECT else None


def _version(name: str, source: Source) -> Version:
    """PyTorch's copy has none in its file's name."""
    if version := runtime_version(name):
        return version
    with suppress(InputError):
        tables = read_host(source).tables
        return runtime_version("".join(tables.dynamic_strings(elf.DT_SONAME)[-1:])) if tables else ()
    return ()
