"""The risks of changing a file at all, each of which has a waiver."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from fatpack import dispatch
from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Target, Vendor
from fatpack.formats.device.code_object import CodeObject, read_code_object
from fatpack.formats.patchwork import whole
from fatpack.licences import nvidia_library
from fatpack.operations.planning import FilePlan
from fatpack.recompile.recipe import Policy
from fatpack.scan.inputs import Input
from fatpack.scan.model import ScannedFile, loadable_target
from fatpack.scan.packages import Package


def guard(input: Input, plans: Sequence[FilePlan], policy: Policy) -> list[Problem]:
    """Refuse a change that needs a waiver. Returns warnings."""
    vendors = {task.step.result.vendor for plan in plans for task in plan.tasks}
    return _guard_host_dispatch(input, policy) if Vendor.AMD in vendors else []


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
    vendors = {vendor for input in package.inputs for vendor in input.vendors}
    foreign = [str(target) for target in wanted if vendors and target.vendor not in vendors]
    if not foreign:
        return None
    message = (
        f"{package.name} has code only for {vendors.pop()} GPUs, which cannot serve {', '.join(foreign)}"
    )
    if len(foreign) == len(wanted):
        raise RefusedError(message, "other-vendor")
    return Problem("other-vendor", message)


def _guard_host_dispatch(input: Input, policy: Policy) -> list[Problem]:
    """Refuse, or warn about, a library whose host code may choose kernels by the GPU's name."""
    host = input.files[0].host
    code = (_original_code(file, index) for file in input.files for index in range(len(file.fatbins)))
    if host is None and input.members is None:
        return []
    is_linked = host and not host.is_object and input.members is None
    rating = (
        dispatch.rate(host, code) if host and is_linked else dispatch.rate_unlinked(whole(input.source), code)
    )
    reasons = "; ".join(rating.reasons)
    if rating.level is dispatch.Level.REQUIRED:
        risk = (
            f"{input.name} chooses its kernels by the GPU's name ({reasons}), so on an added GPU it may "
            "report success and compute garbage"
        )
        if Waiver.HOST_DISPATCH not in policy.waivers:
            advice = "Use a build made for the GPU, or accept the risk with --allow host-dispatch"
            raise RefusedError(f"{risk}. {advice}", "host-dispatch")
        return [Problem("host-dispatch", risk)]
    if rating.level is dispatch.Level.ADVISED:
        message = f"{input.name} may act on the GPU's name ({reasons}); check its results on the added GPU"
        return [Problem("host-dispatch", message)]
    return []


def _original_code(file: ScannedFile, index: int) -> Iterator[CodeObject]:
    contents = file.fatbins[index].open()
    return (
        read_code_object(contents.source(image)) for image in file.originals(index) if loadable_target(image)
    )
