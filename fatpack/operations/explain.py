"""`fatpack explain`: how code for one target can serve another."""

from __future__ import annotations

from dataclasses import dataclass

from fatpack.core.errors import RefusedError
from fatpack.core.model import Method, Waiver
from fatpack.core.target_names import parse_target
from fatpack.operations.report import Report, Status
from fatpack.recompile.planner import Policy, plan_fatbin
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


def explain(source: str, target: str) -> Explanation:
    """The answer comes from the planner that `add_target` uses. That there is no way is an answer too."""
    donor, wanted = parse_target(source), parse_target(target)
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
