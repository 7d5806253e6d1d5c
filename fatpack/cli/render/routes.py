"""The reports on GPUs and the routes between them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fatpack.cli.terminal import Block, Line, Table
from fatpack.core.model import Method

if TYPE_CHECKING:
    from fatpack.operations.explain import Explanation
    from fatpack.operations.targets import KnownTarget, TargetList

_PRODUCTS_SHOWN = 4


def explain(report: Explanation, verbose: bool) -> Iterator[Block]:
    yield Line(f"{report.source} -> {report.target}: {report.method}", "bold")
    if not report.ways:
        yield Line(f"  {report.reason or 'the code loads on that GPU as it is'}")
    for index, way in enumerate(report.ways):
        if index or way.result != report.target:
            yield Line(f"{'otherwise ' if index else ''}{way.method}, as {way.result}", "bold")
        yield from (Line(f"  condition: {condition}") for condition in way.conditions)
        yield Line(f"  source: {way.basis}")
    if report.with_bitcode:
        yield Line("before that, if the code embeds its bitcode: recompile", "bold")
        yield from (Line(f"  condition: {condition}") for condition in report.with_bitcode.conditions)
    if report.ways or report.with_bitcode:
        yield Line("Conditions are checked statically. No route has been run on a GPU.")


def targets(report: TargetList, verbose: bool) -> Iterator[Block]:
    rows = [
        (
            each.target,
            f"{each.min_runtime}+" if each.min_runtime else "none",
            f"generic: {' '.join(each.members)}" if each.members else _products(each.products, verbose),
            _donors(each, Method.RELABEL),
            _donors(each, Method.TRANSLATE),
        )
        for each in report.targets
    ]
    yield Table(("Target", "ROCm", "Products", "Relabel from", "Translate from"), rows)
    if any(route.waiver for each in report.targets for route in each.routes):
        yield Line("* needs a waiver: see `fatpack explain FROM TO`")
    yield Line("Embedded bitcode serves any GPU of its wave size, and PTX any NVIDIA GPU as new as its own.")
    yield Line("PTX also compiles to bundles for HIP's module API: see `fatpack explain sm_90 gfx1100`.")
    yield Table(
        ("Target", "Products"),
        [(each.name, _products(each.products, verbose)) for each in report.nvidia_targets],
    )


def _products(products: tuple[str, ...], verbose: bool) -> str:
    shown = products if verbose else products[:_PRODUCTS_SHOWN]
    hidden = len(products) - len(shown)
    return ", ".join(shown) + (f" and {hidden} more (-v)" if hidden else "")


def _donors(target: KnownTarget, method: Method) -> str:
    return " ".join(
        route.source + "*" * bool(route.waiver) for route in target.routes if route.method is method
    )
