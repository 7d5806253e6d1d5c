"""What, in a fat binary's format or place, stands in the way of adding to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from fatpack.core.errors import InputError, RefusedError
from fatpack.core.target import Target
from fatpack.formats.device.cubin import read_cubin
from fatpack.formats.fatbin import offload
from fatpack.formats.fatbin.bundle import MAX_ENTRIES, RUNTIME_HEADER_LIMIT, table_size
from fatpack.formats.fatbin.entry_id import device_id
from fatpack.formats.fatbin.model import MANIFEST_ID, Fatbin, Format, ImageKind
from fatpack.formats.host.hidden import CUDA_RELOCATABLE_SECTION
from fatpack.formats.host.reader import FatbinSection
from fatpack.formats.host.wrappers import Wrapper
from fatpack.formats.pe.reader import PeSection
from fatpack.planning.donors import awaits_linking, is_labelled_for
from fatpack.recompile.recipe import Step
from fatpack.scan.model import ScannedFile, loadable_target


def is_linked_by_the_driver(file: ScannedFile, fatbin: Fatbin) -> bool:
    """nvlink's output has no PTX and needs nothing: where it lacks the GPU, the driver links its inputs.

    Without -rdc it is an empty stub, whose wrapper a linker may have collected.
    """
    host, has_ptx = file.host or file.pe, any(it.kind is ImageKind.PTX for it in fatbin.images)
    if host is None or fatbin.format is not Format.CUDA or has_ptx:
        return False
    wrappers = _wrappers(file, fatbin)
    if not all(wrapper.is_device_linked for wrapper in wrappers):
        return False
    has_inputs = (file.host and file.host.is_object) or CUDA_RELOCATABLE_SECTION in host.sections
    return bool(wrappers and has_inputs) or is_stub(fatbin)


def why_fixed(file: ScannedFile, fatbin: Fatbin) -> str | None:
    """Words about its images, if nothing can be added to them."""
    if fatbin.format is Format.EMBEDDED:
        return "that lie in its own data, outside any fat binary"
    if fatbin.format in (Format.OFFLOAD, Format.SECTIONS) and not (file.host and file.host.is_object):
        return "whose number was fixed when it was linked"
    return None


def check_not_shadowed(fatbin: Fatbin, wanted: Target) -> None:
    """The runtime takes the first entry that is labelled for the GPU, even if that one cannot load."""
    for image in () if awaits_linking(fatbin) else fatbin.images:
        if image.is_listed and is_labelled_for(image, wanted):
            target = loadable_target(image)
            if target is None:
                raise RefusedError(
                    f"the entry labelled {image.label.target} holds no loadable code for that GPU, and "
                    "the runtime would pick it before anything added; start from an unedited copy",
                    "shadowed",
                )
            if target.serves(wanted):
                return


def check_can_grow(fatbin: Fatbin, steps: Sequence[Step]) -> None:
    ids = [entry.id for entry in fatbin.entries if entry.id != MANIFEST_ID]
    ids += (device_id(step.result) for step in steps)
    is_plain_bundle = fatbin.format is Format.BUNDLE and not fatbin.compression
    if len(ids) >= MAX_ENTRIES or (is_plain_bundle and table_size(ids) > RUNTIME_HEADER_LIMIT):
        raise RefusedError(
            f"{fatbin.name}: its table would have {len(ids)} entries in {table_size(ids)} bytes, and the HIP "
            f"runtime reads only the first {RUNTIME_HEADER_LIMIT}; use a build with fewer targets",
            "table-full",
        )
    if awaits_linking(fatbin):
        _check_one_module(fatbin)


def _check_one_module(fatbin: Fatbin) -> None:
    names = [image.label.name for image in fatbin.images]
    languages = set(map(offload.language_of, fatbin.images)) if fatbin.format is Format.OFFLOAD else ()
    if len(set(names)) < len(names) or len(languages) > 1:
        problem = "it joins the device code of several objects or languages; change those before `ld -r`"
        raise RefusedError(f"{fatbin.name}: {problem}", "several-modules")


def check_can_rewrite(file: ScannedFile, changed: Collection[int]) -> None:
    """`changed` are the indices of its fat binaries that change."""
    if not changed or (host := file.host or file.pe) is None:
        return
    for fatbin in file.fatbins if any(file.fatbins[it].format is Format.CUDA for it in changed) else ():
        if fatbin.format is Format.CUDA and not _wrappers(file, fatbin) and not is_stub(fatbin):
            problem = "no wrapper points at it, so the code finds it in some other way and it cannot be moved"
            raise RefusedError(f"{fatbin.name}: {problem}", "not-rewritable")
    if host.unsupported:
        raise InputError(f"{file.name} cannot be rewritten: {host.unsupported}", "unsupported")


def _wrappers(file: ScannedFile, fatbin: Fatbin) -> list[Wrapper]:
    host = file.host or file.pe
    sections: Iterable[FatbinSection | PeSection] = host.sections.values() if host else ()
    return [wrapper for section in sections for wrapper in section.wrappers_of(fatbin.stored)]


def is_stub(fatbin: Fatbin) -> bool:
    contents = fatbin.open()
    return all(
        it.kind is ImageKind.CUBIN and read_cubin(contents.source(it)).is_empty for it in fatbin.images
    )
