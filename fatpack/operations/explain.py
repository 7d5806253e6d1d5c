"""`fatpack explain`: how code for one target can serve another."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fatpack.api.report import Report, Status
from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.model import Method, Waiver
from fatpack.core.target import Target, Vendor
from fatpack.core.target_names import parse_target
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


def explain(source: str, target: str) -> Explanation:
    """The answer comes from the planner that `add_target` uses. That there is no way is an answer too."""
    donor, wanted = parse_target(source), parse_target(target)
    if (
        donor.vendor is Vendor.NVIDIA
        and wanted.vendor is Vendor.AMD
        and not processors()[wanted.processor].is_generic
    ):
        return _explain_port(donor, wanted)
    if donor.vendor is not wanted.vendor:
        reason = f"fatpack makes no {wanted.vendor} code of {donor.vendor} code"
        return Explanation(Status.OK, (), (), str(donor), str(wanted), "refuse", (), reason)
    if wanted.vendor is Vendor.NVIDIA:
        return _explain_cuda(donor, wanted)
    explanation, route = _explain_machine_code(donor, wanted), find_route(donor.processor, wanted.processor)
    if explanation.method == "covered" or misfit(donor, wanted) or (route and route.is_identity):
        return explanation
    conditions = ("it has no intrinsic or inline assembly that the destination lacks or reads differently",)
    return replace(
        explanation, with_bitcode=Way(Method.RECOMPILE, str(wanted), conditions, "LLVM's AMDGPU back end")
    )


def _explain_port(donor: Target, wanted: Target) -> Explanation:
    conditions = [
        f"the file has PTX for {donor}, without tensor-core, texture or asynchronous-copy instructions",
        *["no kernel has a warp-level operation"] * (native_wave_size(wanted.processor) != 32),
        "the result is a bundle for HIP's module API: the host code still calls CUDA",
    ]
    way = Way(
        Method.RECOMPILE,
        str(wanted),
        tuple(conditions),
        "NVIDIA's PTX ISA manual, and LLVM's AMDGPU back end",
    )
    return Explanation(Status.OK, (), (), str(donor), str(wanted), Method.RECOMPILE.value, (way,), None)


def _explain_cuda(donor: Target, wanted: Target) -> Explanation:
    answer = Explanation(Status.OK, (), (), str(donor), str(wanted), "covered", (), None)
    try:
        steps = plan_cuda([donor], [donor], wanted, Policy(waivers=frozenset(Waiver))).steps
    except RefusedError as error:
        return replace(answer, method="refuse", reason=error.message)
    conditions = [f"the file has PTX for {donor}", "ptxas accepts it, with the options that the file stores"]
    conditions += ["only under --allow experimental"] * (donor.sm[0] > wanted.sm[0])
    ways = tuple(Way(Method.RECOMPILE, str(it.result), tuple(conditions), "NVIDIA's ptxas") for it in steps)
    return replace(answer, method=Method.RECOMPILE.value, ways=ways) if ways else answer


def _explain_machine_code(donor: Target, wanted: Target) -> Explanation:
    try:
        plan = plan_fatbin([donor], wanted, Policy(donor, waivers=frozenset(Waiver)))
    except RefusedError as error:
        related = donor.processor == wanted.processor or find_route(donor.processor, wanted.processor)
        reason = error.message if related else why_no_route(donor.processor, wanted.processor)
        return Explanation(Status.OK, (), (), str(donor), str(wanted), "refuse", (), reason)
    ways = tuple(
        Way(route.method, str(recipe.result), route.conditions, route.basis)
        for step in plan.steps
        for recipe in step.recipes
        if (route := find_route(donor.processor, wanted.processor, recipe.method))
    )
    method = ways[0].method.value if ways else "covered"
    return Explanation(Status.OK, plan.notes, (), str(donor), str(wanted), method, ways, None)
