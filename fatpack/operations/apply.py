"""`fatpack apply`: add, prune and compress in one rewrite, as a project's settings say."""

from __future__ import annotations

from dataclasses import dataclass

from fatpack.api import arguments
from fatpack.api.arguments import PathLike, Paths
from fatpack.api.report import Changes, Status, distinct
from fatpack.api.settings import TARGETS_VARIABLE, Settings
from fatpack.core.errors import UsageError
from fatpack.core.target import Target
from fatpack.drafting.draft import Draft, Item, open_draft
from fatpack.names import check_versions, parse_targets
from fatpack.operations.add_target import Addition, ChangedFile, add_to, make_policy
from fatpack.operations.check import oversize
from fatpack.operations.compress import Bounds, CompressedFile, compress_item, make_bounds
from fatpack.operations.prune import PrunedFile, prune_item
from fatpack.planning.selection import Mode, Name, Ptx, Selection
from fatpack.progress import Progress, silent
from fatpack.recompile.recipe import Policy

NO_TARGETS = f"no targets are set: give --target, set {TARGETS_VARIABLE}, or put them under [tool.fatpack]"


@dataclass(frozen=True)
class AppliedFile:
    path: str
    output: str
    added: tuple[Addition, ...]
    host_view: dict[str, str]
    pruned: PrunedFile | None
    compressed: CompressedFile | None


@dataclass(frozen=True)
class Orders:
    """Settings that have been checked."""

    wanted: tuple[Target, ...]
    policy: Policy
    prunes: bool
    ptx: Ptx | None
    bounds: Bounds | None
    max_size: int | None

    @property
    def lack_targets(self) -> bool:
        return not self.wanted and (self.prunes or not (self.ptx or self.bounds or self.max_size))


@arguments.system_errors()
def apply(
    paths: Paths,
    settings: Settings,
    *,
    output: PathLike | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    cache: bool | PathLike = True,
    progress: Progress = silent,
) -> Changes[AppliedFile]:
    """A package with no code for the targets' vendor passes. One above `max_size` fails, and is not written.

    A dry run stops after the first step that has work, since the next would need its result.
    """
    orders = check_settings(settings)
    with open_draft(
        paths, output, settings.exclude, jobs, dry_run, progress, settings.local_version
    ) as draft:
        return carry_out(draft, settings, orders, cache)


def carry_out(
    draft: Draft, settings: Settings, orders: Orders, cache: bool | PathLike
) -> Changes[AppliedFile]:
    check_versions(settings.targets, draft.vendors)
    if orders.lack_targets and any(item.package.inputs for item in draft.items):
        raise UsageError(NO_TARGETS, "settings")
    added = _add(draft, orders, cache)
    files = tuple(
        file
        for item, own in zip(draft.items, added, strict=True)
        for file in _reduce(draft, item, orders, own)
    )
    draft.pack()
    sizes = () if draft.dry_run else ((item.destination.name, item.new_size) for item in draft.items)
    if too_large := [problem for name, size in sizes if (problem := oversize(name, size, orders.max_size))]:
        return Changes(Status.FAILED, distinct([*too_large, *draft.problems]), files, ())
    has_work = any(file.added or file.host_view or file.pruned or file.compressed for file in files)
    return draft.finish(files, has_work=has_work)


def check_settings(settings: Settings) -> Orders:
    bounds = make_bounds(settings.min_rocm, settings.min_driver, settings.level)
    if settings.local_version is not None:
        arguments.version_label(settings.local_version)
    return Orders(
        parse_targets(settings.targets) if settings.targets else (),
        make_policy(settings.source, settings.methods or None, settings.allow),
        settings.prune,
        None if settings.ptx is None else arguments.choice(Ptx, settings.ptx),
        bounds if settings.compress else None,
        None if settings.max_size is None else arguments.byte_count(settings.max_size),
    )


def _wanted_in(item: Item, orders: Orders) -> tuple[Target, ...]:
    return tuple(it for it in orders.wanted if it.vendor in item.package.vendors)


def _add(draft: Draft, orders: Orders, cache: bool | PathLike) -> list[dict[str, ChangedFile]]:
    """For each item. A library and its kernel files may be in different ones, which then go in one step."""
    added: list[dict[str, ChangedFile]] = [{} for _ in draft.items]
    steps: dict[tuple[Target, ...], list[Item]] = {}
    for item in draft.items:
        steps.setdefault(_wanted_in(item, orders), []).append(item)
    names = [item.package.name for item in draft.items]
    for wanted, items in steps.items():
        for file in add_to(draft, items, wanted, orders.policy, cache)[0] if wanted else ():
            owner = max(filter(file.path.startswith, names), key=len, default=items[0].package.name)
            added[names.index(owner)] |= {file.path: file} if file.added or file.host_view else {}
    return added


def _reduce(draft: Draft, item: Item, orders: Orders, added: dict[str, ChangedFile]) -> list[AppliedFile]:
    wanted, waivers = _wanted_in(item, orders), orders.policy.waivers
    pruned: dict[str, PrunedFile] = {}
    compressed: dict[str, CompressedFile] = {}
    kept_for = tuple(map(Name, wanted)) if orders.prunes else ()
    if (kept_for or orders.ptx) and not (draft.dry_run and added):
        draft.advance(item)
        selection = Selection(Mode.FOR if kept_for else Mode.REMOVE, kept_for, orders.ptx)
        pruned = {it.path: it for it in prune_item(draft, item, selection, waivers) if it.removed}
    if orders.bounds and not (draft.dry_run and (added or pruned)):
        draft.advance(item)
        compressed = {it.path: it for it in compress_item(draft, item, orders.bounds, waivers) if it.fatbins}
    return [
        AppliedFile(
            it,
            item.output_of(it),
            added[it].added if it in added else (),
            added[it].host_view if it in added else {},
            pruned.get(it),
            compressed.get(it),
        )
        for it in {**added, **pruned, **compressed} or [item.package.name]
    ]
