"""Which images of a fat binary a GPU runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import product

from fatpack.core.gpus import processors
from fatpack.core.nvidia import cubin_runs_on, nvidia_gpus, ptx_compiles_for
from fatpack.core.target import Target, Vendor
from fatpack.formats.fatbin.model import Image, ImageKind
from fatpack.scan.model import loadable_target


class Support(IntEnum):
    NONE = 0
    COMPILED_AT_LOAD = 1  # From PTX or SPIR-V.
    GENERIC = 2  # ROCm 6.3 and older ignore it.
    NATIVE = 3


def known_gpus(vendor: Vendor) -> list[Target]:
    amd = (name for name, processor in processors().items() if not processor.is_generic)
    return list(map(Target, nvidia_gpus() if vendor is Vendor.NVIDIA else amd))


def support(images: Sequence[Image], gpu: Target) -> Support:
    """Settings that `gpu` leaves open may be any, but for xnack, which is off unless it is asked for."""
    if gpu.vendor is Vendor.NVIDIA:
        if best_cubins(images, gpu):
            return Support.NATIVE
        return Support.COMPILED_AT_LOAD if best_ptx(images, gpu) else Support.NONE
    return max(_device_support(images, it) for it in _devices(gpu) if gpu.xnack or not it.xnack)


def best_images(images: Sequence[Image], gpu: Target) -> list[Image]:
    """For each setting of the GPU. A runtime's limit on the table does not count: pruning lifts it."""
    if gpu.vendor is Vendor.NVIDIA:
        return best_cubins(images, gpu) or best_ptx(images, gpu)
    usable = {image: target for image in images if (target := _usable_as(replace(image, is_listed=True)))}
    spirv = [image for image in images if image.kind is ImageKind.SPIRV]
    best: list[Image] = []
    for device in _devices(gpu):
        exact = [image for image, target in usable.items() if target.serves(device)]
        best += (
            exact or [image for image, target in usable.items() if _is_generic_for(target, device)] or spirv
        )
    return best


def best_cubins(images: Iterable[Image], gpu: Target) -> list[Image]:
    """sm_90 and sm_90a go together: either may have kernels that the other lacks."""
    cubins = targets_of(images, ImageKind.CUBIN)
    return newest({image: target for image, target in cubins.items() if cubin_runs_on(target, gpu)})


def best_ptx(images: Iterable[Image], gpu: Target) -> list[Image]:
    ptx = targets_of(images, ImageKind.PTX)
    return newest({image: target for image, target in ptx.items() if ptx_compiles_for(target, gpu)})


def targets_of(images: Iterable[Image], kind: ImageKind) -> dict[Image, Target]:
    """Of NVIDIA's images of that kind."""
    labelled = ((image, image.label.target) for image in images if image.kind is kind)
    return {image: target for image, target in labelled if target and target.vendor is Vendor.NVIDIA}


def newest(images: dict[Image, Target]) -> list[Image]:
    number = max((target.sm[0] for target in images.values()), default=0)
    return [image for image, target in images.items() if target.sm[0] == number]


def _devices(gpu: Target) -> list[Target]:
    names = processors()[gpu.processor].features
    settings = (dict(zip(names, values, strict=True)) for values in product((False, True), repeat=len(names)))
    return [device for setting in settings if (device := Target(gpu.processor, **setting)).agrees_with(gpu)]


def _device_support(images: Sequence[Image], device: Target) -> Support:
    """The runtime takes the first entry that is labelled for the GPU, even if that one cannot load."""
    listed = [(image, image.label.target) for image in images if image.is_listed]
    for level, fits in ((Support.NATIVE, Target.serves), (Support.GENERIC, _is_generic_for)):
        if first := next((image for image, label in listed if label and fits(label, device)), None):
            target = _usable_as(first)
            return level if target and fits(target, device) else Support.NONE
    has_spirv = any(image.kind is ImageKind.SPIRV for image, _ in listed)
    return Support.COMPILED_AT_LOAD if has_spirv else Support.NONE


def _usable_as(image: Image) -> Target | None:
    return image.label.target if image.kind is ImageKind.BITCODE else loadable_target(image)


def _is_generic_for(image: Target, device: Target) -> bool:
    row = processors().get(image.processor)
    return bool(row and device.processor in row.members and image.features.items() <= device.features.items())
