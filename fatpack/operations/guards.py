"""The risks of changing a file at all, each of which has a waiver."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fatpack import dispatch
from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Vendor
from fatpack.formats.device.code_object import CodeObject, read_code_object
from fatpack.formats.patchwork import whole
from fatpack.licences import nvidia_library
from fatpack.operations.planning import FilePlan
from fatpack.recompile.recipe import Policy
from fatpack.scan.inputs import Input
from fatpack.scan.model import ScannedFile, loadable_target


def guard(input: Input, plans: Sequence[FilePlan], policy: Policy) -> list[Problem]:
    """Refuse a change that needs a waiver. Returns warnings."""
    vendors = {task.step.result.vendor for plan in plans for task in plan.tasks}
    if Vendor.NVIDIA in vendors and Waiver.VENDOR_LICENSED not in policy.waivers:
        _check_licence(input)
    return _guard_host_dispatch(input, policy) if Vendor.AMD in vendors else []


def _check_licence(input: Input) -> None:
    if name := nvidia_library(input):
        raise RefusedError(
            f"{input.name} is NVIDIA's own {name}, whose licence forbids changing it. Leave it out with "
            "--exclude, or say that you have the right with --allow vendor-licensed",
            "vendor-licensed",
        )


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
