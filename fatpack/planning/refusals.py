"""Reasons to leave a file or a package alone altogether."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Target, Vendor
from fatpack.licences import nvidia_library
from fatpack.scan.inputs import Input
from fatpack.scan.packages import Package

CUDA_HOST_CODE = (
    "a CUDA library's host code still calls CUDA. `fatpack port` writes a copy that runs on HIP, and "
    "`fatpack add-target ... -o OUT` compiles only its kernels, to bundles for HIP's module API"
)


def licence_bar(input: Input, waivers: Collection[Waiver]) -> Problem | None:
    """One of NVIDIA's own libraries is refused if it was named, and left alone if a package brings it."""
    name = None if Waiver.VENDOR_LICENSED in waivers else nvidia_library(input)
    if name is None:
        return None
    problem = f"{input.name} is NVIDIA's own {name}, whose licence forbids changing it"
    if input.path is None:
        advice = "Leave it out with --exclude, or say that you have the right with --allow vendor-licensed"
        raise RefusedError(f"{problem}. {advice}", "vendor-licensed")
    return Problem("vendor-licensed", f"{problem}; it stays as it is, without --allow vendor-licensed")


def foreign_targets(package: Package, wanted: Sequence[Target]) -> Problem | None:
    """Refuse targets that are all of a vendor for which the package has no code."""
    vendors = package.vendors
    foreign = [str(target) for target in wanted if vendors and target.vendor not in vendors]
    if not foreign:
        return None
    message = (
        f"{package.name} has code only for {vendors.pop()} GPUs, which cannot serve {', '.join(foreign)}"
    )
    if any(target.vendor is Vendor.AMD for target in wanted if str(target) in foreign):
        message += f": {CUDA_HOST_CODE}"
    if len(foreign) == len(wanted):
        raise RefusedError(message, "other-vendor")
    return Problem("other-vendor", message)
