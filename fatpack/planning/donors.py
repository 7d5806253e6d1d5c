"""Sort a fat binary's images by what they can give to a new GPU."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from fatpack.core.target import Target, Vendor
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.fatbin.model import Fatbin, Format, Image, ImageKind
from fatpack.recompile.recipe import Ir
from fatpack.scan.model import ScannedFile, loadable_target

SPIRV = Target("amdgcnspirv")


@dataclass(frozen=True)
class Donors:
    fatbin: Fatbin
    present: dict[Target, Image]  # The publisher's code: what a runtime loads, or a linker links.
    made: tuple[Target, ...]  # fatpack's own.
    ptx: dict[Target, Image]
    spirv: dict[Target, Image]

    @property
    def images(self) -> dict[Target, Image]:
        """By a recipe's source. No cubin is one."""
        return self.present | self.ptx | self.spirv

    @cached_property
    def ir(self) -> dict[Target, Ir]:
        found, contents = dict.fromkeys(self.spirv, Ir.SPIRV), self.fatbin.open()
        for target, image in self.present.items():
            if image.kind is ImageKind.BITCODE:
                found[target] = Ir.BITCODE
            elif image.kind is ImageKind.CODE_OBJECT and read_code_object(contents.source(image)).bitcode:
                found[target] = Ir.EMBEDDED_BITCODE
        return found


def find_donors(file: ScannedFile, index: int) -> Donors:
    fatbin, originals = file.fatbins[index], file.originals(index)
    added = [image for image in fatbin.images if image.entry in file.added[index]]
    ptx = {it.label.target: it for it in reversed(originals) if it.kind is ImageKind.PTX and it.label.target}
    spirv = [it for it in originals if it.kind is ImageKind.SPIRV and it.label.name == SPIRV.processor]
    return Donors(
        fatbin,
        _usable(fatbin, originals),
        tuple(_usable(fatbin, added)),
        ptx,
        {SPIRV: spirv[0]} if spirv else {},
    )


def awaits_linking(fatbin: Fatbin) -> bool:
    """Whether its AMD code is bitcode for a linker, and not code objects for a runtime."""
    kinds = {image.kind for image in fatbin.images}
    return (
        fatbin.format is not Format.CUDA and ImageKind.BITCODE in kinds and ImageKind.CODE_OBJECT not in kinds
    )


def is_labelled_for(image: Image, gpu: Target) -> bool:
    """For its processor, and for some setting of the features that `gpu` leaves open."""
    label = image.label.target
    return bool(label and label.processor == gpu.processor and label.agrees_with(gpu))


def _usable(fatbin: Fatbin, images: Iterable[Image]) -> dict[Target, Image]:
    usable: dict[Target, Image] = {}
    is_bitcode = awaits_linking(fatbin)
    for image in images:
        label = image.label.target
        is_for_linker = (
            is_bitcode and image.kind is ImageKind.BITCODE and label and label.vendor is Vendor.AMD
        )
        if target := label if image.kind is ImageKind.CUBIN or is_for_linker else loadable_target(image):
            usable.setdefault(target, image)
    return usable
