"""Which processor's code can serve which other, read from `routes.toml`."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import msgspec

from fatpack.core.gpus import processors
from fatpack.core.model import Method, Waiver

_IDENTICAL_BASIS = "AMDGPU.td: one instruction set, with the same compute errata"
_GENERIC_BASIS = "AMDGPUUsage, AMDGPU Generic Processors: generic code runs on every member"


@dataclass(frozen=True)
class Route:
    method: Method
    source: str
    destination: str
    checks: tuple[str, ...]
    basis: str  # Where the rule comes from.
    waiver: Waiver | None = None
    assumes: Mapping[str, bool] = field(default_factory=dict)
    through: str | None = None  # Two translations in a row meet at this processor.

    @property
    def is_identity(self) -> bool:
        """Whether a compiler would have made the same code."""
        return self.basis == _IDENTICAL_BASIS

    @property
    def conditions(self) -> tuple[str, ...]:
        waiver = (f"only under --allow {self.waiver}",) if self.waiver else ()
        settings = (f"the GPU runs with {name} {'on' if on else 'off'}" for name, on in self.assumes.items())
        return (*waiver, *settings, *(_table().conditions[check] for check in self.checks))


class _Row(msgspec.Struct, forbid_unknown_fields=True, rename={"sources": "from", "destinations": "to"}):
    method: Method = Method.RELABEL
    sources: tuple[str, ...] = ()
    destinations: tuple[str, ...] = ()
    identical: tuple[str, ...] = ()
    generic: bool = False
    checks: tuple[str, ...] = ()
    waiver: Waiver | None = None
    assumes: dict[str, bool] = {}
    basis: str = ""
    reason: str = ""


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    conditions: dict[str, str]
    routes: list[_Row]
    dead_ends: list[_Row]


@cache
def _table() -> _Table:
    text = Path(__file__).with_name("routes.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), _Table)


@cache
def _routes_to(destination: str) -> tuple[Route, ...]:
    """Two translations cost more than one, and serve only a source that has no other way."""
    direct = _direct_routes_to(destination)
    served = {destination, *(route.source for route in direct)}
    chains: dict[str, Route] = {}
    for second in filter(_crosses_over, direct):
        for first in filter(_crosses_over, _direct_routes_to(second.source)):
            if first.source not in served:
                chains.setdefault(first.source, _chain(first, second))
    return (*direct, *chains.values())


def _crosses_over(route: Route) -> bool:
    return "known-instructions" in route.checks and not route.waiver


def _chain(first: Route, second: Route) -> Route:
    return replace(
        second,
        source=first.source,
        checks=tuple(dict.fromkeys(first.checks + second.checks)),
        basis=f"the routes from {first.source} to {second.source}, and from there to {second.destination}",
        assumes={**first.assumes, **second.assumes},
        through=second.source,
    )


@cache
def _direct_routes_to(destination: str) -> tuple[Route, ...]:
    routes: dict[tuple[Method, str], Route] = {}
    for row in _table().routes:
        for source, basis in _donors(row, destination):
            checks_ecc = row.method is Method.RELABEL and _ecc_differs(source, destination)
            checks = row.checks + (("d16-loads",) if checks_ecc else ())
            route = Route(row.method, source, destination, checks, basis, row.waiver, row.assumes)
            routes.setdefault((row.method, source), route)
    return tuple(route for route in routes.values() if route.source != destination)


def _donors(row: _Row, destination: str) -> Iterator[tuple[str, str]]:
    if row.generic:
        yield from ((name, _GENERIC_BASIS) for name, it in processors().items() if destination in it.members)
    if destination in row.identical:
        yield from ((name, _IDENTICAL_BASIS) for name in row.identical)
    if destination in row.destinations:
        yield from ((name, row.basis) for name in row.sources)


def _ecc_differs(source: str, destination: str) -> bool:
    return len({"sramecc" in processors()[name].features for name in (source, destination)}) > 1


def changes_wave_size(source: str, destination: str) -> bool:
    generations = (processors()[name].generation for name in (source, destination) if name in processors())
    return len({generation.startswith("gfx1") for generation in generations}) > 1


def routes_to(destination: str) -> list[Route]:
    """The best first. A source may appear once for each method."""
    return list(_routes_to(destination))


def find_route(source: str, destination: str, method: Method | None = None) -> Route | None:
    routes = (route for route in _routes_to(destination) if route.source == source)
    return next((route for route in routes if method in (None, route.method)), None)


def why_no_route(source: str, destination: str) -> str:
    for row in _table().dead_ends:
        if source in row.sources and destination in row.destinations:
            return row.reason
    known = processors()
    if source not in known:
        return f"fatpack does not know {source}"
    if known[destination].is_generic:
        return "generic code comes only from a compiler; name the GPU itself"
    if changes_wave_size(source, destination):
        return "translation cannot change the wave size, which in HIP is 64 before gfx10 and 32 from then on"
    if known[source].generation == known[destination].generation:
        return "they differ in instructions, hazards or register layout, and fatpack has no translation"
    return f"fatpack has no translation from {known[source].generation} to {known[destination].generation}"
