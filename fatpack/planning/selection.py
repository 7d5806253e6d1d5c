"""Which images of a fat binary `prune` keeps."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from fatpack.api import arguments
from fatpack.api.arguments import Words
from fatpack.core.errors import UsageError
from fatpack.core.gpus import processors
from fatpack.core.nvidia import ptx_compiles_for
from fatpack.core.target import Target, Vendor
from fatpack.formats.fatbin.model import Image, ImageKind
from fatpack.names import parse_target, parse_targets, split_names
from fatpack.planning.donors import SPIRV, is_labelled_for
from fatpack.scan import coverage

IR_OF_PREFIX = {"compute": ImageKind.PTX, "lto": ImageKind.LTO_IR}
_IR_NAME = re.compile(r"(compute|lto)[_ -]?(.+)")
_PORTABLE = (ImageKind.PTX, ImageKind.LTO_IR, ImageKind.SPIRV)
_CODE_VALUES = re.compile(r"(?:arch=\w+,)?code=([\w,]+?)(?:,arch=\w+)?")


class Mode(StrEnum):
    FOR = "--for"
    KEEP = "--keep"
    REMOVE = "--remove"
    NVPRUNE = "-arch or -gencode"


class Ptx(StrEnum):
    KEEP = "keep"
    NEWEST = "newest"
    NONE = "none"


@dataclass(frozen=True)
class Name:
    target: Target
    ir: ImageKind | None = None  # None for machine code, and the bitcode that stands for it.

    def matches(self, image: Image) -> bool:
        if self.ir is ImageKind.SPIRV:
            return image.kind is self.ir
        label = image.label.target
        is_kind = image.kind is self.ir if self.ir else image.kind not in _PORTABLE
        return bool(is_kind and label and self.target.serves(label))


@dataclass(frozen=True)
class Selection:
    mode: Mode
    names: tuple[Name, ...]
    ptx: Ptx | None = None  # None keeps it, unless the names say which to keep.

    @property
    def gpus(self) -> list[Target]:
        """Those that must still be served."""
        named = [name.target for name in self.names if name.ir is None]
        return [] if self.mode is Mode.REMOVE else named

    @property
    def vendors(self) -> set[Vendor]:
        return {name.target.vendor for name in self.names}

    def keeps(self, processor: str) -> bool:
        """Whether what only that GPU uses stays, for any of its settings."""
        if self.mode is Mode.REMOVE:
            return Name(Target(processor)) not in self.names
        named = [processors().get(it.processor) for it in self.gpus if it.vendor is Vendor.AMD]
        return not named or any(it and processor in (it.name, *it.members) for it in named)

    def kept(self, images: Sequence[Image]) -> set[Image]:
        """The code of a vendor that is not named stays, and so does what cannot be identified."""
        others = {it for it in images if _vendor(it) not in self.vendors or it.kind is ImageKind.UNKNOWN}
        named = {image for image in images if any(name.matches(image) for name in self.names)}
        if self.mode is Mode.NVPRUNE:
            kept = {image for name in self.names for image in _as_nvprune(images, name)}
        elif self.mode is Mode.REMOVE:
            kept = set(images) - named
        else:
            kinds = set(_PORTABLE) - {name.ir for name in self.names}
            kept = {image for image in images if image.kind in kinds}
            kept |= self._best(images) | {
                it for it in named if self.mode is Mode.KEEP or it.kind in _PORTABLE
            }
        return self._with_ptx(images, kept | others)

    def _best(self, images: Sequence[Image]) -> set[Image]:
        if self.mode is Mode.FOR:
            return {image for gpu in self.gpus for image in coverage.best_images(images, gpu)}
        # Code without a setting serves a GPU that is named with one.
        return {it for it in images for gpu in self.gpus if gpu.features and is_labelled_for(it, gpu)}

    def _with_ptx(self, images: Sequence[Image], kept: set[Image]) -> set[Image]:
        ptx = coverage.targets_of(images, ImageKind.PTX)
        if self.ptx is None:
            return kept
        if self.ptx is Ptx.NONE:
            return kept - set(ptx)
        offered = {it: target for it, target in ptx.items() if it in kept or self.mode is Mode.NVPRUNE}
        if self.ptx is Ptx.KEEP:
            return kept | set(offered)
        # PTX for one GPU or family is of no use to later ones.
        general = {image: target for image, target in offered.items() if not target.sm[1]}
        needed = (it for gpu in self.gpus for it in coverage.best_images(list(kept), gpu))
        return (kept - set(ptx)) | {*coverage.newest(general or offered), *needed}


def make_selection(
    for_gpus: Words | None,
    keep: Words | None,
    remove: Words | None,
    arch: Words,
    gencode: Words,
    ptx: str | None,
) -> Selection:
    codes = [*arguments.words(arch), *(code for it in arguments.words(gencode) for code in _codes(it))]
    given = {Mode.FOR: for_gpus, Mode.KEEP: keep, Mode.REMOVE: remove, Mode.NVPRUNE: codes or None}
    chosen = {mode: words for mode, words in given.items() if words is not None}
    policy = None if ptx is None else arguments.choice(Ptx, ptx)
    if not chosen and policy:
        return Selection(Mode.REMOVE, (), policy)
    if len(chosen) != 1:
        raise UsageError("say what to prune with one of --for, --keep, --remove, or -arch and -gencode")
    ((mode, words),) = chosen.items()
    names = tuple(dict.fromkeys(name for text in split_names(words) for name in _names(text)))
    if not names:
        raise UsageError("no target given; `fatpack targets` lists them", "unknown-target")
    if mode is Mode.NVPRUNE and any(name.target.vendor is Vendor.AMD for name in names):
        raise UsageError(f"{mode} take NVIDIA's GPUs; use --for")
    return Selection(mode, names, policy)


def _names(text: str) -> Iterator[Name]:
    if text in (SPIRV.processor, "spirv", "spir-v"):
        yield Name(SPIRV, ImageKind.SPIRV)
    elif match := _IR_NAME.fullmatch(text):
        yield Name(parse_target(f"sm_{match[2]}"), IR_OF_PREFIX[match[1]])
    else:
        for target in parse_targets(text):
            yield Name(target)
            yield from [Name(target, ImageKind.PTX)] if text.endswith("+ptx") else []


def _codes(gencode: str) -> list[str]:
    """Only the `code` values count, as in nvprune."""
    match = _CODE_VALUES.fullmatch(re.sub(r"""[][\s"'\\]""", "", gencode))
    if match is None:
        raise UsageError(f"{gencode!r} is no -gencode value: write it as arch=compute_80,code=sm_86")
    return match[1].split(",")


def _as_nvprune(images: Sequence[Image], name: Name) -> Iterable[Image]:
    """One best cubin, or else one best PTX. Code for sm_90a is kept only if that is asked for."""
    number, suffix = name.target.sm

    def best(kind: ImageKind) -> list[Image]:
        fitting = {
            image: target
            for image, target in coverage.targets_of(images, kind).items()
            if ptx_compiles_for(target, name.target) and target.sm[1] in ("", "f", suffix)
            if kind is not ImageKind.CUBIN or target.sm[0] // 10 == number // 10
        }
        newest = coverage.newest(fitting)
        return [image for image in newest if fitting[image].sm[1] == suffix] or newest

    if name.ir is None:
        return best(ImageKind.CUBIN) or best(ImageKind.PTX)
    return [*best(name.ir), *best(ImageKind.PTX)]


def _vendor(image: Image) -> Vendor | None:
    if image.kind is ImageKind.SPIRV:
        return Vendor.AMD
    return image.label.target.vendor if image.label.target else None
