"""Code that would load on a GPU, and still may not compute there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fatpack.core.gpus import processors
from fatpack.core.kernel_names import short_name
from fatpack.core.model import Waiver
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted, first_of
from fatpack.formats.fatbin.model import Image
from fatpack.planning import hollow_donors, hollows, known_faults
from fatpack.planning.hollows import Survey
from fatpack.planning.host_views import GENERIC_RISK, Host
from fatpack.scan.coverage import best_images
from fatpack.scan.inputs import Input
from fatpack.scan.model import ScannedFile

TRAPPED = "trapped"


@dataclass(frozen=True)
class Doubt:
    code: str
    reason: str
    is_lack: bool = False  # Whether the code should not count. Otherwise it deserves a warning.


def first_doubt(input: Input, gpu: Target, survey: Survey) -> Doubt | None:
    """The gravest kind first."""
    host = Host(input)
    for fault in known_faults.known_faults(input, survey, gpu.processor):
        return Doubt(known_faults.CODE, f"{fault}; {known_faults.ADVICE}", is_lack=True)
    if traps := aborting_kernels([input], gpu):
        return Doubt(TRAPPED, traps, is_lack=True)
    if input.split and (doubt := _missing_view(host, gpu)):
        return doubt
    used = list(_publishers_images(input, gpu))
    for file, index, image, name in used:
        if not processors()[name].is_generic:
            continue
        if host.misreads_generic(gpu.processor, name):
            return Doubt("host-dispatch", f"it has only {name} code, and {GENERIC_RISK}", is_lack=True)
        is_avoided = host.sees_donor(gpu.processor, name)
        if not is_avoided and (found := survey.hollows(file, index, image, instances=True)):
            return Doubt(hollow_donors.CODE, hollows.describe(found, name), is_lack=True)
    for file, change, added, donor in known_faults.amd_changes(input):
        if added == gpu.processor and (found := known_faults.added_hollows(host, file, change, survey)):
            return Doubt(hollow_donors.CODE, hollow_donors.avoided(found, donor))
    if early := known_faults.early_translation(input, [gpu.processor]):
        return Doubt(known_faults.EARLY, early)
    # The publisher built for the GPU, and may well avoid those kernels in a way that cannot be seen.
    for file, index, image, name in used:
        if name != gpu.processor or not survey.has_suspects(file, index, image):
            continue
        if host.avoids_its_stubs:
            break
        if found := survey.hollows(file, index, image, instances=False):
            reason = f"{hollows.describe(found, name)}. It was published so; launched, they write no result"
            return Doubt(hollow_donors.CODE, reason)
    return None


def aborting_kernels(inputs: Iterable[Input], gpu: Target) -> str | None:
    """Words about the traps in the images that fatpack added, and that the GPU would run."""
    traps = [
        trap
        for file in (file for input in inputs for file in input.files)
        for change in (file.manifest.changes if file.manifest else ())
        for fatbin in (file.fatbins[change.fatbin :][:1] if change.trapped else ())
        if fatbin.added_image(change.target) in best_images(fatbin.images, gpu)
        for trap in change.aborting
    ]
    if not traps:
        return None
    names = first_of([short_name(trap.kernel) for trap in traps])
    return f"{counted(len(traps), 'kernel')} could not be made, and will abort when launched ({names})"


def _missing_view(host: Host, gpu: Target) -> Doubt | None:
    """A library can be installed anew, or left unnamed, while its added kpack archive stays."""
    for _, change, added, donor in known_faults.amd_changes(host.input):
        is_due = added == gpu.processor and change.kernels and Waiver.HOST_DISPATCH not in change.waivers
        if is_due and host.name_for(donor, added) and not host.sees_donor(added, donor) and host.needs_view:
            fault = "has no host view" if host.linked else "was not named, and needs a host view"
            return Doubt(
                "host-dispatch", f"its {added} code came from {donor}, and the library {fault}", True
            )
    return None


def _publishers_images(input: Input, gpu: Target) -> Iterator[tuple[ScannedFile, int, Image, str]]:
    """Those that the GPU would run, each with its processor."""
    for file in input.files if gpu.vendor is Vendor.AMD else ():
        for index, fatbin in enumerate(file.fatbins):
            for image in dict.fromkeys(best_images(fatbin.images, gpu)):
                target = image.label.target
                if target and target.processor in processors() and image.entry not in file.added[index]:
                    yield file, index, image, target.processor
