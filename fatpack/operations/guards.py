"""The risks of changing a file at all, each of which has a waiver."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fatpack import dispatch
from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Vendor
from fatpack.formats.device.code_object import CodeObject, read_code_object
from fatpack.licences import nvidia_library
from fatpack.operations.planning import FilePlan
from fatpack.recompile.recipe import Policy
from fatpack.scan.inputs import Input
from fatpack.scan.model import ScannedFile, loadable_target


def guard(input: Input, plans: Sequence[FilePlan], policy: Policy) -> list[Problem]:
    """Refuse a change that needs a waiver. Returns warnings."""
    problems = []
    for plan in plans:
        vendors = {task.step.result.vendor for task in plan.tasks}
        if Vendor.NVIDIA in vendors and Waiver.VENDOR_LICENSED not in policy.waivers:
            _check_licence(input)
        if Vendor.AMD in vendors:
            problems += _guard_host_dispatch(plan.file, policy)
    return problems


def _check_licence(input: Input) -> None:
    if name := nvidia_library(input):
        raise RefusedError(
            f"{input.name} is NVIDIA's own {name}, whose licence forbids changing it. Leave it out with "
            "--exclude, or say that you have the right with --allow vendor-licensed",
            "vendor-licensed",
        )


def _guard_host_dispatch(file: ScannedFile, policy: Policy) -> list[Problem]:
    """Refuse, or warn about, a library whose host code may choose kernels by the GPU's name."""
    if file.host is None:
        return []
    rating = dispatch.rate(file.host, (_original_code(file, n) for n in range(len(file.fatbins))))
    reasons = "; ".join(rating.reasons)
    if rating.level is dispatch.Level.REQUIRED:
        risk = (
            f"{file.name} chooses its kernels by the GPU's name ({reasons}), so on an added GPU it may "
            "report success and compute garbage"
        )
        if Waiver.HOST_DISPATCH not in policy.waivers:
            advice = "Use a build made for the GPU, or accept the risk with --allow host-dispatch"
            raise RefusedError(f"{risk}. {advice}", "host-dispatch")
        return [Problem("host-dispatch", risk)]
    if rating.level is dispatch.Level.ADVISED:
        message = f"{file.name} may act on the GPU's name ({reasons}); check its results on the added GPU"
        return [Problem("host-dispatch", message)]
    return []


def _original_code(file: ScannedFile, index: int) -> Iterator[CodeObject]:
    contents = file.fatbins[index].open()
    return (
        read_code_object(contents.source(image)) for image in file.originals(index) if loadable_target(image)
    )
