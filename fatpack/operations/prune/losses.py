"""What pruning takes away, in the user's terms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fatpack.core.model import Problem
from fatpack.core.target import Vendor
from fatpack.core.wording import counted, first_of, image_name
from fatpack.formats.fatbin.model import Fatbin, Image, ImageKind
from fatpack.formats.host import device_queries
from fatpack.planning.selection import IR_OF_PREFIX, Selection
from fatpack.scan.coverage import Support, known_gpus, support
from fatpack.scan.inputs import Input

_NAMES_SHOWN = 6


@dataclass(frozen=True)
class Cut:
    """What becomes of one fat binary."""

    fatbin: Fatbin
    kept: tuple[Image, ...]
    wanted: frozenset[Image]  # Those of them that were asked for.
    is_touched: bool  # Whether the request is about its vendor.
    is_fixed: bool
    is_secondary: bool  # The driver can make it from the other fat binaries.

    @property
    def removed(self) -> list[Image]:
        return [image for image in self.fatbin.images if image not in self.kept]


def name_of(image: Image) -> str:
    return image_name(image.label.name, image.kind)


def gpus(cuts: Sequence[Cut]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that lose their code in some fat binary, and those that are left with code to compile."""
    worst: dict[str, Support] = {}
    # Most of a library's fat binaries have the same targets.
    unlike = {_shape(cut): cut for cut in cuts if cut.removed and not cut.is_secondary}
    for vendor in Vendor:
        for gpu in known_gpus(vendor):
            pairs = ((support(cut.fatbin.images, gpu), support(cut.kept, gpu)) for cut in unlike.values())
            if left := [after for before, after in pairs if after < before]:
                worst[str(gpu)] = min(left)
    lost, compiled = (
        [it for it in worst if worst[it] is level] for level in (Support.NONE, Support.COMPILED_AT_LOAD)
    )
    return tuple(lost), tuple(compiled)


def warnings(input: Input, cuts: Sequence[Cut], selection: Selection) -> Iterator[Problem]:
    name, primary = input.name, [cut for cut in cuts if cut.is_touched and not cut.is_secondary]
    if count := sum(1 for cut in primary if cut.kept and not cut.wanted and not cut.is_fixed):
        what = counted(count, "fat binary", "fat binaries")
        yield Problem("would-be-empty", f"{name}: {what} would be empty, and each keeps its smallest image")
    if count := sum(len(cut.kept) - len(cut.wanted) for cut in primary if cut.wanted or cut.is_fixed):
        why = "they share a compressed group, or lie outside any fat binary that can be rewritten"
        yield Problem("not-rewritable", f"{name} keeps {counted(count, 'unwanted image')}: {why}")
    for gpu in selection.gpus:
        own = [cut for cut in primary if gpu.vendor in cut.fatbin.vendors]
        if count := sum(support(cut.kept, gpu) is Support.NONE for cut in own):
            yield Problem(
                "not-covered", f"{name} has no code for {gpu} in {count} of {len(own)} fat binaries"
            )
    if any(_has(cut.removed, ImageKind.PTX) and not _has(cut.kept, ImageKind.PTX) for cut in cuts):
        loss = (
            "the driver cannot compile it for newer GPUs, ZLUDA cannot run it, and add-target has no source"
        )
        yield Problem("ptx-dropped", f"{name} loses its PTX, which ends JIT: {loss}")
    yield from _host_expectations(input, cuts)


def _shape(cut: Cut) -> object:
    return tuple((it.label, it.kind, it.is_listed, it.head[:8], it in cut.kept) for it in cut.fatbin.images)


def _has(images: Sequence[Image], kind: ImageKind) -> bool:
    return any(image.kind is kind for image in images)


def _host_expectations(input: Input, cuts: Sequence[Cut]) -> Iterator[Problem]:
    def processors(images: Sequence[Image]) -> set[str]:
        code = (image for image in images if image.kind not in IR_OF_PREFIX.values())
        return {it.label.target.processor for it in code if it.label.target}

    gone = {name for cut in cuts for name in processors(cut.removed) - processors(cut.kept)}
    hosts = [file.tables for file in input.files if file.tables] if gone else []
    named = sorted(gone.intersection(name for tables in hosts for name in device_queries.gpu_names(tables)))
    if named:
        problem = f"still names {first_of(named, _NAMES_SHOWN)}, so it may offer GPUs that have no code now"
        yield Problem("host-expects", f"{input.name}: its host code {problem}")
    elif any(map(device_queries.has_list_of_targets, hosts)):
        problem = "picks kernels by the targets that it was built for, and still counts on the removed ones"
        advice = "use it only on the GPUs that it was pruned for"
        yield Problem("host-expects", f"{input.name}: its host code {problem}; {advice}")
