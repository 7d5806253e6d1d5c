"""Fat binaries that lack a GPU because their publisher, who built for it, left them out.

Only code that the publisher shipped for the GPU shows that, and only code that belongs with the fat binary.
A library that merely lies in the same package shows nothing.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from fatpack.core.gpus import processors
from fatpack.core.model import Problem
from fatpack.core.nvidia import cubin_runs_on
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted
from fatpack.formats.fatbin.model import Fatbin, Format, Image
from fatpack.licences import nvidia_library
from fatpack.planning import kernelless
from fatpack.recompile.routes import find_route
from fatpack.scan.coverage import Support, best_images, support
from fatpack.scan.inputs import Input
from fatpack.scan.loose import GPU_NAME
from fatpack.scan.model import ScannedFile
from fatpack.scan.packages import Package

_RELEASE = re.compile(r"(?<![a-z])(cuda|cu|rocm|hip)[-_]?v?\d[\d.]*(?=[^/]*$)")
_MODULE = re.compile(r"(^|/)(_[^/]*\.so|[^/]*\.(abi3|cpython-[^/]*)\.so|[^/]*\.pyd)$")
_SHARE_OF_A_TWIN = 1 / 3  # Of the fat binaries of its file, at least.
_WHEN_IT_MATTERS = ", so only its variables and ROCm before 6.1 can fail"
_METADATA = re.compile(r"[^/]*\.dist-info/METADATA")


class Omission(Enum):
    """Why a fat binary may go without the GPU."""

    NO_KERNELS = "no-kernels"
    FOR_OTHER_GPUS = "left-out"  # The host code chooses by the GPU, and has no use for it on this one.
    OTHER_RELEASE = "other-release"  # The host code chooses by the runtime, so code for the GPU is of use.


@dataclass(frozen=True, eq=False)
class Omissions:
    package: Package
    _known: dict[tuple[Input, Target], list[frozenset[Target]]] = field(default_factory=dict)
    _shares: dict[tuple[Input, Target], float] = field(default_factory=dict)

    def of(self, input: Input, file: ScannedFile, fatbin: Fatbin, gpu: Target) -> Omission | None:
        """For a fat binary that has no code for `gpu`."""
        path = input.path or ""
        if self._has_twin(input, gpu, GPU_NAME) and not _names(path, gpu):
            return Omission.FOR_OTHER_GPUS
        if self._has_twin(input, gpu, _RELEASE):
            return Omission.OTHER_RELEASE
        is_registered = (file.host or file.pe) and fatbin.format is not Format.EMBEDDED  # Not loaded by hand.
        if not is_registered or not kernelless.runtime_skips_lacks(file, fatbin):
            return None
        own = _targets(fatbin.images)
        fellows = () if _is_outdated(input, own, gpu) else self._fellow_modules(input)
        for other in (input, *fellows):
            if any(_is_for_other_gpus(own, it, gpu, other is input) for it in self._builds(other, gpu)):
                return Omission.FOR_OTHER_GPUS
        return Omission.NO_KERNELS if kernelless.is_empty(fatbin) else None

    def _builds(self, input: Input, gpu: Target) -> list[frozenset[Target]]:
        if (input, gpu) not in self._known:
            self._known[input, gpu] = _builds_for(input, gpu)
        return self._known[input, gpu]

    def _has_twin(self, input: Input, gpu: Target, difference: re.Pattern[str]) -> bool:
        """A file that was built for the GPU, and whose path differs only so.

        It must lack less, or two files with the same gap would excuse each other.
        """
        shape, count = difference.subn("*", input.path or "")
        others = (it for it in self.package.inputs if count and it is not input)
        twins = (it for it in others if difference.sub("*", it.path or "") == shape and self._builds(it, gpu))
        return any(self._share_lacking(it, gpu) < self._share_lacking(input, gpu) for it in twins)

    def _share_lacking(self, input: Input, gpu: Target) -> float:
        if (input, gpu) not in self._shares:
            lacks = [not support(images, gpu) for _, images in _published(input)]
            self._shares[input, gpu] = sum(lacks) / len(lacks)
        return self._shares[input, gpu]

    def _fellow_modules(self, input: Input) -> list[Input]:
        home = self._homes.get(input)
        return [it for it, its in self._homes.items() if its == home and it is not input]

    @cached_property
    def _homes(self) -> dict[Input, str]:
        """For each Python extension module, its distribution or else its topmost package."""
        names = self.package.members.sizes if self.package.members else {}
        homes, is_wheel = {}, is_one_distribution(self.package)
        for input in self.package.inputs:
            if _MODULE.search(path := input.path or "") and not nvidia_library(input):
                packages = (it for it in _folders(path) if posixpath.join(it, "__init__.py") in names)
                homes[input] = "" if is_wheel else next(packages, path)
        return homes


Spared = Callable[[ScannedFile, Fatbin, Target], Omission | None]


def is_one_distribution(package: Package) -> bool:
    """A wheel, packed or not."""
    return (
        sum(1 for name in (package.members.sizes if package.members else ()) if _METADATA.fullmatch(name))
        == 1
    )


def no_code(count: int, total: int, gpu: Target) -> str:
    if count == total:
        return f"no code for {gpu}"
    return f"no code in {count:,} of {counted(total, 'fat binary', 'fat binaries')}"


def warning(omission: Omission, count: int, total: int, gpu: Target) -> Problem:
    """Without the file's name."""
    is_amd = gpu.vendor is Vendor.AMD
    reasons = {
        Omission.NO_KERNELS: "there are no kernels there either" + _WHEN_IT_MATTERS * is_amd,
        Omission.FOR_OTHER_GPUS: "the publisher built for this GPU, and that part only for others",
        Omission.OTHER_RELEASE: f"the GPU needs its twin for another {'ROCm' if is_amd else 'CUDA'} release",
    }
    return Problem(omission.value, f"{no_code(count, total, gpu)}; {reasons[omission]}")


def _published(input: Input) -> list[tuple[Fatbin, Sequence[Image]]]:
    """Each fat binary, without the images that fatpack added."""
    return [
        (fatbin, file.originals(index)) for file in input.files for index, fatbin in enumerate(file.fatbins)
    ]


def _builds_for(input: Input, gpu: Target) -> list[frozenset[Target]]:
    """The lists of targets with which the publisher built kernels for the GPU.

    A stray fat binary for that GPU alone is no sign: a source file without flags gets the compiler's default.
    """
    parts = _published(input)
    serving = [(fatbin, images) for fatbin, images in parts if support(images, gpu) is Support.NATIVE]
    builds: list[frozenset[Target]] = []
    for fatbin, images in serving:
        targets = _targets(images)
        is_stray = len(targets) == 1 and len(serving) < _SHARE_OF_A_TWIN * len(parts)
        if not is_stray and targets not in builds:
            builds += [targets] * any(kernelless.has_kernels(fatbin, it) for it in best_images(images, gpu))
    return builds


def _is_outdated(module: Input, own: frozenset[Target], gpu: Target) -> bool:
    """Ordinary code for earlier GPUs is what a module has when its list of GPUs was not kept up."""
    if gpu.vendor is Vendor.AMD or needs_more(own, gpu):
        return False
    targets = (it for _, images in _published(module) for it in _targets(images))
    return not any(it.sm[1] for it in targets if it.vendor is Vendor.NVIDIA)


def needs_more(own: frozenset[Target], gpu: Target) -> bool:
    """Whether it is for later NVIDIA GPUs, or for particular ones."""
    return all(it.sm[1] or it.sm[0] > gpu.sm[0] for it in own if it.vendor is Vendor.NVIDIA)


def _is_for_other_gpus(
    own: frozenset[Target], build: frozenset[Target], gpu: Target, is_same_file: bool
) -> bool:
    """Whether a fat binary for `own` was kept from the GPU, where another was built for `build`."""
    if gpu.vendor is Vendor.AMD:  # It is a part of that wider build, and for GPUs of another kind.
        names = {it.processor for it in own}
        is_related = any(_is_of_a_kind(it, gpu.processor) for it in names)
        return bool(names) and not is_related and names <= {it.processor for it in build}
    # Code for one GPU's own instructions, as sm_90a is, does not stand in for its ordinary kernels.
    has_twin = is_same_file and any(
        not it.sm[1] and cubin_runs_on(it, gpu) for it in build if it.vendor is Vendor.NVIDIA
    )
    return needs_more(own, gpu) or has_twin or not own.isdisjoint(build)


def _is_of_a_kind(source: str, gpu: str) -> bool:
    """Matrix instructions are the usual reason to build a part for some GPUs only."""
    if not find_route(source, gpu):
        return source == gpu
    return processors()[source].lacks_matrices or not processors()[gpu].lacks_matrices


def _targets(images: Iterable[Image]) -> frozenset[Target]:
    return frozenset(image.label.target for image in images if image.label.target)


def _names(path: str, gpu: Target) -> bool:
    own = gpu.processor.replace("_", "").rstrip("af") if gpu.vendor is Vendor.NVIDIA else gpu.processor
    return any(name.replace("_", "") == own for name in GPU_NAME.findall(path))


def _folders(path: str) -> Iterator[str]:
    """From the top down."""
    names = path.split("/")
    return ("/".join(names[:count]) for count in range(len(names)))
