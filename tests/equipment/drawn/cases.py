"""A case is one kernel, one build of it, and the translations that are asked of that build."""

from dataclasses import dataclass
from functools import cached_property
from random import Random

from fatpack.core.gpus import processors
from fatpack.core.model import Waiver
from fatpack.core.target import Target
from tests.equipment.drawn.compilers import Build, draw_build, draw_features
from tests.equipment.drawn.grammar import draw_program
from tests.equipment.drawn.routes import families


@dataclass(frozen=True)
class Destination:
    family: str
    target: Target
    is_partial: bool


@dataclass(frozen=True)
class Case:
    seed: int
    number: int
    build: Build
    destinations: tuple[Destination, ...]

    @cached_property
    def program(self):
        return draw_program(Random(f"program {self.seed} {self.number}"), self.build)


def draw_case(seed, number):
    """The families take turns to choose the source. It then goes down every family that starts from it."""
    random = Random(f"case {seed} {number}")
    turns = [*families(), *(family for family in families() if family.rewrites_instructions)]
    build = draw_build(random, random.choice(turns[number % len(turns)].routes).source)
    destinations = []
    for family in families():
        routes = [route for route in family.routes if route.source == build.target.processor]
        random.shuffle(routes)
        # A compilation costs more than a translation, so it serves two where there is something to rewrite.
        for route in (routes * 2)[: 1 + family.rewrites_instructions]:
            target = _draw_target(random, build.target, route)
            destinations.append(Destination(family.name, target, route.waiver is Waiver.PARTIAL))
    return Case(seed, number, build, tuple(dict.fromkeys(destinations)))


def _draw_target(random, source, route):
    """What the source or the route assumes stays, as in a plan. A user may ask for further settings."""
    features = draw_features(random, route.destination) | source.features | dict(route.assumes)
    supported = processors()[route.destination].features
    return Target(route.destination, **{name: on for name, on in features.items() if name in supported})
