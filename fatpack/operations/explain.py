"""`fatpack explain`: how code for one target can serve another."""

from __future__ import annotations

from dataclasses import dataclass

from fatpack.api import arguments
from fatpack.api.report import Report, Status
from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.model import Method, Problem, Waiver
from fatpack.core.target import Target, Vendor
from fatpack.names import parse_target
from fatpack.recompile.cuda.planner import plan_cuda
from fatpack.recompile.ir.donors import misfit, native_wave_size
from fatpack.recompile.planner import plan_fatbin
from fatpack.recompile.recipe import Policy
from fatpack.recompile.routes import find_route, why_no_route


@dataclass(frozen=True)
class Way:
    method: Method
    result: str
    conditions: tuple[str, ...]
    basis: str  # Where the rule comes from.


@dataclass(frozen=True)
class Explanation(Report[None]):
    source: str
    target: str
    method: str  # The best of `ways`, or "covered" or "refuse".
    ways: tuple[Way, ...]  # A later one is tried when a kernel fails the conditions of those before.
    reason: str | None  # Why there is none.
    with_bitcode: Way | None = None  # What applies first if the AMD code embeds its IR.


@arguments.system_errors()
def explain(source: str, target: str) -> Explanation:
    """The answer comes from the planner that `add_target` uses. That there is no way is an answer too."""
    donor, wanted = parse_target(source), parse_target(target)
    try:
        ways, notes = _ways(donor, wanted)
        method, reason = ways[0].method.value if ways else "covered", None
    except RefusedError as error:
        ways, notes, method, reason = (), (), "refuse", error.message
    with_bitcode = None if method == "covered" else _with_bitcode(donor, wanted)
    return Explanation(Status.OK, notes, (), str(donor), str(wanted), method, ways, reason, with_bitcode)


def _ways(donor: Target, wanted: Target) -> tuple[tuple[Way, ...], tuple[Problem, ...]]:
    if donor.vendor is wanted.vendor:
        return (_by_ptxas(donor, wanted), ()) if donor.vendor is Vendor.NVIDIA else _by_routes(donor, wanted)
    if wanted.vendor is Vendor.NVIDIA or processors()[wanted.processor].is_generic:
        raise RefusedError(f"fatpack makes no {wanted.vendor} code of {donor.vendor} code")
    conditions = (
        f"the file has PTX for {donor}, without texture, cluster or bulk-copy instructions",
        *["no kernel has a warp-level operation"] * (native_wave_size(wanted.processor) != 32),
        "the result is a bundle for HIP's module API: the host code still calls CUDA",
    )
    basis = "NVIDIA's PTX ISA manual, and LLVM's AMDGPU back end"
    return (Way(Method.RECOMPILE, str(wanted), conditions, basis),), ()


def _by_ptxas(donor: Target, wanted: Target) -> tuple[Way, ...]:
    steps = plan_cuda([donor], [donor], wanted, Policy(waivers=frozenset(Waiver))).steps
    conditions = [f"the file has PTX for {donor}", "ptxas accepts it, with the options that the file stores"]
    conditions += ["only under --allow experimental"] * (donor.sm[0] > wanted.sm[0])
    return tuple(Way(Method.RECOMPILE, str(it.result), tuple(conditions), "NVIDIA's ptxas") for it in steps)


def _by_routes(donor: Target, wanted: Target) -> tuple[tuple[Way, ...], tuple[Problem, ...]]:
    try:
        plan = plan_fatbin([donor], wanted, Policy(donor, waivers=frozenset(Waiver)))
    except RefusedError:
        if donor.processor == wanted.processor or find_route(donor.processor, wanted.processor):
            raise
        raise RefusedError(why_no_route(donor.processor, wanted.processor)) from None
    ways = tuple(
        Way(route.method, str(recipe.result), route.conditions, route.basis)
        for step in plan.steps
        for recipe in step.recipes
        if (route := find_route(donor.processor, wanted.processor, recipe.method))
    )
    return ways, plan.notes


def _with_bitcode(donor: Target, wanted: Target) -> Way | None:
    if Vendor.NVIDIA in (donor.vendor, wanted.vendor) or misfit(donor, wanted):
        return None
    if (route := find_route(donor.processor, wanted.processor)) and route.is_identity:
        return None
    conditions = ("it has no intrinsic or inline assembly that the destination lacks or reads differently",)
    return Way(Method.RECOMPILE, str(wanted), conditions, "LLVM's AMDGPU back end")
