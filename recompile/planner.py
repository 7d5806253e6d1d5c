"""Choose, for one fat binary, how a wanted target gets its code. No image is read here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.model import Method, Problem, Waiver
from fatpack.core.target import Target
from fatpack.recompile.recipe import Recipe
from fatpack.recompile.routes import Route, find_route, routes_to, why_no_route

_CHECKS_THAT_DISASSEMBLE = {"same-instructions", "d16-loads", "image-instructions"}


@dataclass(frozen=True)
class Policy:
    donor: Target | None = None
    methods: frozenset[Method] = frozenset(Method)
    waivers: frozenset[Waiver] = frozenset()


@dataclass(frozen=True)
class Step:
    """One image to add. A later recipe is tried only when the earlier ones are refused."""

    result: Target
    recipes: tuple[Recipe, ...]


@dataclass(frozen=True)
class FatbinPlan:
    covered_by: tuple[Target, ...] = ()
    steps: tuple[Step, ...] = ()
    notes: tuple[Problem, ...] = ()


def plan_fatbin(
    present: Sequence[Target], wanted: Target, policy: Policy, made: Sequence[Target] = ()
) -> FatbinPlan:
    """`present` are the publisher's images. `made` are fatpack's own, which cover but never donate."""
    siblings = [target for target in (*present, *made) if target.processor == wanted.processor]
    covering = tuple(target for target in siblings if target.agrees_with(wanted))
    if _serves_default_device(covering, wanted):
        return FatbinPlan(covered_by=covering, notes=_gaps(covering, wanted))

    options = [tuple(_steps(present, wanted, names, policy)) for names in _feature_sets(wanted, siblings)]
    steps = max(options, key=lambda steps: len(_devices_served([step.result for step in steps], wanted)))
    steps = tuple(step for step in steps if step.result not in siblings)
    results = [*covering, *(step.result for step in steps)]
    if not _serves_default_device(results, wanted):
        raise RefusedError(_explain_refusal(present, wanted, policy), "no-route")
    return FatbinPlan(steps=steps, notes=_gaps(results, wanted))


def _feature_sets(wanted: Target, siblings: Sequence[Target]) -> list[tuple[str, ...]]:
    """The features that a new entry could set, fewest first."""
    if siblings:  # Entries for one processor must all set the same features.
        return [tuple(siblings[0].features)]
    features = processors()[wanted.processor].features
    subsets = (names for size in range(len(features) + 1) for names in combinations(features, size))
    return [names for names in subsets if wanted.features.keys() <= set(names)]


def _variants(wanted: Target, names: Sequence[str]) -> list[Target]:
    """Every way to set exactly the features `names` that agrees with `wanted`."""
    settings = (dict(zip(names, values, strict=True)) for values in product((False, True), repeat=len(names)))
    targets = (Target(wanted.processor, **setting) for setting in settings)
    return [target for target in targets if target.agrees_with(wanted)]


def _devices(wanted: Target) -> list[Target]:
    return _variants(wanted, processors()[wanted.processor].features)


def _devices_served(images: Sequence[Target], wanted: Target) -> list[Target]:
    return [device for device in _devices(wanted) if any(image.serves(device) for image in images)]


def _serves_default_device(images: Sequence[Target], wanted: Target) -> bool:
    """xnack is off unless the user turns it on, so `xnack+` code alone does not count unasked."""
    return any(wanted.xnack or not device.xnack for device in _devices_served(images, wanted))


def _gaps(images: Sequence[Target], wanted: Target) -> tuple[Problem, ...]:
    served = _devices_served(images, wanted)
    missed = ", ".join(str(device) for device in _devices(wanted) if device not in served)
    if not missed:
        return ()
    message = f"the code is for {', '.join(map(str, images))}, and will not load on a GPU set to {missed}"
    return (Problem("feature-gap", message),)


def _steps(present: Sequence[Target], wanted: Target, names: Sequence[str], policy: Policy) -> Iterator[Step]:
    for result in _variants(wanted, names):
        recipes = tuple(
            Recipe(route.method, donor, result, _needs_llvm(route), policy.waivers)
            for route in routes_to(wanted.processor)
            for donor in dict.fromkeys(present)
            if donor.processor == route.source and _allowed(route, donor, policy) and _fits(donor, result)
        )
        if recipes:
            yield Step(result, recipes)


def _allowed(route: Route, donor: Target, policy: Policy) -> bool:
    return (
        route.method in policy.methods
        and route.waiver in (None, *policy.waivers)
        and _is_chosen(donor, policy)
    )


def _is_chosen(donor: Target, policy: Policy) -> bool:
    return policy.donor is None or policy.donor.serves(donor)


def _fits(donor: Target, result: Target) -> bool:
    """A setting that the donor assumes is never widened, and is dropped only where it does not exist."""
    supported = processors()[result.processor].features
    return all(result.features.get(name) == on for name, on in donor.features.items() if name in supported)


def _needs_llvm(route: Route) -> bool:
    return route.method is not Method.RELABEL or not _CHECKS_THAT_DISASSEMBLE.isdisjoint(route.checks)


def _explain_refusal(present: Sequence[Target], wanted: Target, policy: Policy) -> str:
    have = ", ".join(dict.fromkeys(map(str, present))) or "no machine code"
    donors = [donor for donor in dict.fromkeys(present) if _is_chosen(donor, policy)]
    if policy.donor is not None and not donors:
        return f"--from {policy.donor} is not among the original images, which are {have}"

    obstacles: dict[str, list[str]] = {}
    for donor in donors:
        if reason := _obstacle(donor, wanted, policy):
            obstacles.setdefault(reason, []).append(str(donor))
    helpful = [route.source for route in routes_to(wanted.processor) if not route.waiver]
    builds = " or ".join(dict.fromkeys([str(wanted), *helpful[:3]]))
    details = "".join(f" {', '.join(names)}: {reason}." for reason, names in obstacles.items())
    return f"no sound way to make {wanted} from {have}.{details} A build for {builds} would help"


def _obstacle(donor: Target, wanted: Target, policy: Policy) -> str | None:
    """Why a donor that looks as if it would do does not."""
    route = find_route(donor.processor, wanted.processor)
    if route is None and donor.processor != wanted.processor:
        is_tempting = policy.donor or _are_related(donor.processor, wanted.processor)
        return why_no_route(donor.processor, wanted.processor) if is_tempting else None
    if route is not None and not _allowed(route, donor, policy):
        return f"it would serve by {route.method}, which --method leaves out"
    return "it assumes feature settings that the GPU may not have; name them in the target if it does"


def _are_related(source: str, destination: str) -> bool:
    known = processors()
    if source not in known:
        return False
    families = {known[name].generation.partition(".")[0] for name in (source, destination)}
    return len(families) == 1 or known[destination].is_generic
