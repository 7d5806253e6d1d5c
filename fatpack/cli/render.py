"""Each report as lines and tables for people. The second argument is -v."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from fatpack.cli.output import as_json
from fatpack.cli.terminal import Block, Line, Table
from fatpack.core.model import Method
from fatpack.operations.report import Report, Status, counted

if TYPE_CHECKING:
    from fatpack.operations.add_target import ChangedFile
    from fatpack.operations.explain import Explanation
    from fatpack.operations.extract import ExtractedFile
    from fatpack.operations.inspect import InspectedFile, InspectedImage
    from fatpack.operations.manifest import ManifestFile
    from fatpack.operations.restore import RestoredFile
    from fatpack.operations.targets import KnownTarget, TargetList
    from fatpack.operations.verify import VerifiedFile

_MADE = {Method.RELABEL: "relabelled", Method.RECOMPILE: "recompiled", Method.TRANSLATE: "translated"}
_NO_CODE = "no GPU code"
_TRAPS_SHOWN = 10
_PRODUCTS_SHOWN = 4


def add_target(report: Report[ChangedFile], verbose: bool) -> Iterator[Block]:
    from fatpack.operations.additions import runtime_need

    for file in report.files:
        title = _title(file.path, file.output)
        if not file.added:
            why = f"it has code for {', '.join(file.covered)}" if file.covered else _NO_CODE
            yield Line(f"{title}: nothing to do: {why}")
            continue
        yield Line(title, "bold")
        for each in file.added:
            what = counted(each.fatbins, "fat binary", "fat binaries")
            if each.kernels is not None:
                what = f"{counted(each.kernels, 'kernel')} in {what}"
            verb = "would add" if report.status is Status.PLANNED else "added"
            how = f"{_MADE[each.method]} from {each.source}" + (f" {each.ir}" if each.ir else "")
            yield Line(f"  {verb} {each.target}: {what}, {how}; {runtime_need(each)}", "green")
            shown = each.trapped if verbose else each.trapped[:_TRAPS_SHOWN]
            yield from (Line(f"    traps: {kernel.name}: {kernel.reason}", "yellow") for kernel in shown)
            if len(shown) < len(each.trapped):
                yield Line(f"    and {len(each.trapped) - len(shown)} more, listed by `fatpack manifest`")
        if file.covered:
            yield Line(f"  already had code for {', '.join(file.covered)}")
    if report.status is Status.PLANNED:
        yield Line("Dry run: nothing was written. Each kernel is checked only in a real run.")
    yield from _no_files(report.files)


def inspect_targets(report: Report[InspectedFile], verbose: bool) -> Iterator[Block]:
    for file in report.files:
        yield _summary(file)
        groups: dict[tuple[str, str, str], list[tuple[int, int]]] = {}
        for index, fatbin in enumerate(file.fatbins):
            for image in fatbin.images:
                groups.setdefault((image.target, _kind(image), _origin(image)), []).append(
                    (index, image.size)
                )
        rows = [
            (target, kind, f"{len(dict(group))}/{len(file.fatbins)}", _size(sum(n for _, n in group)), origin)
            for (target, kind, origin), group in sorted(groups.items(), key=lambda item: _order(item[0][0]))
        ]
        if rows:
            yield Table(("Target", "Kind", "Fat binaries", "Size", "Origin"), rows, ("Fat binaries", "Size"))
        if rows and verbose:
            yield _image_table(file)
    yield from _no_files(report.files)


def inspect_files(report: Report[InspectedFile], verbose: bool) -> Iterator[Block]:
    rows = []
    for file in report.files:
        images = [image for fatbin in file.fatbins for image in fatbin.images]
        names = sorted({image.target for image in images}, key=_order)
        everywhere = [
            all(any(i.target == name for i in each.images) for each in file.fatbins) for name in names
        ]
        listed = [name if full else f"{name}(some)" for name, full in zip(names, everywhere, strict=True)]
        size = _size(sum(image.size for image in images))
        rows.append((file.path, str(len(file.fatbins)), size, " ".join(listed) or _NO_CODE))
    yield Table(("File", "Fat binaries", "GPU code", "Targets"), rows, ("Fat binaries", "GPU code"))


def inspect_kernels(report: Report[InspectedFile], verbose: bool) -> Iterator[Block]:
    for file in report.files:
        yield _summary(file)
        rows = []
        for index, fatbin in enumerate(file.fatbins):
            targets_of: dict[str, list[str]] = {}
            for image in sorted(fatbin.images, key=lambda image: _order(image.target)):
                for kernel in image.kernels or ():
                    targets_of.setdefault(kernel, []).append(image.target)
            rows += [(str(index), " ".join(names), kernel) for kernel, names in targets_of.items()]
        if rows:
            yield Table(("Fat binary", "Targets", "Kernel"), rows, ("Fat binary",))


def extract(report: Report[ExtractedFile], verbose: bool) -> Iterator[Block]:
    for file in report.files:
        if not file.images:
            yield Line(f"{file.path}: nothing to do: no image to extract")
            continue
        planned = report.status is Status.PLANNED
        total = f"{counted(len(file.images), 'image')}, {_size(sum(image.size for image in file.images))}"
        yield Line(f"{file.path}: {'would extract' if planned else 'extracted'} {total}")
        if verbose or planned:
            yield from (Line(f"  {image.path}") for image in file.images)


def manifest(report: Report[ManifestFile], verbose: bool) -> Iterator[Block]:
    """One document: the manifest, or a list of an archive's members with theirs."""
    first, *others = report.files
    return map(Line, as_json(report.files if others else first.manifest).splitlines())


def verify(report: Report[VerifiedFile], verbose: bool) -> Iterator[Block]:
    for file in report.files:
        images = counted(file.images, "image")
        if not file.passed:
            yield Line(f"{file.path}: failed", "bold red")
        elif not file.images:
            yield Line(f"{file.path}: nothing to do: {_NO_CODE}")
        elif file.has_manifest:
            checked = f"{file.added_images} added and checked statically"
            yield Line(f"{file.path}: ok: {images} match the manifest; {checked}", "green")
        else:
            yield Line(f"{file.path}: ok: {images}; no manifest, so only the structure was checked", "green")
    yield from _no_files(report.files)


def restore(report: Report[RestoredFile], verbose: bool) -> Iterator[Block]:
    for file in report.files:
        title = _title(file.path, file.output)
        if file.exact is None:
            yield Line(f"{title}: nothing to do: it has no fatpack manifest")
        else:
            verb = "would remove" if report.status is Status.PLANNED else "removed"
            result = "the original bytes, checked by SHA-256" if file.exact else "not the original bytes"
            yield Line(f"{title}: {verb} {', '.join(file.removed)}; the result is {result}")
    yield from _no_files(report.files)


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


def _summary(file: InspectedFile) -> Line:
    if not file.fatbins:
        return Line(f"{file.path}: {_NO_CODE}")
    formats = ", ".join(dict.fromkeys(fatbin.compression or "uncompressed" for fatbin in file.fatbins))
    stored = _size(sum(fatbin.size for fatbin in file.fatbins))
    kinds = " and ".join(dict.fromkeys(fatbin.kind.upper() for fatbin in file.fatbins))
    fatbins = counted(len(file.fatbins), f"{kinds} fat binary", f"{kinds} fat binaries")
    if any(fatbin.format == "embedded" for fatbin in file.fatbins):
        formats += "; one is of bare code objects, and cannot be rewritten"
    return Line(f"{file.path}: {fatbins} ({formats}), {stored} of {_size(file.size)}", "bold")


def _image_table(file: InspectedFile) -> Table:
    rows = [
        (str(index), "" if image.offset is None else f"{image.offset:#x}", str(image.size), image.id)
        for index, fatbin in enumerate(file.fatbins)
        for image in fatbin.images
    ]
    return Table(("Fat binary", "Offset", "Bytes", "Entry"), rows, ("Fat binary", "Offset", "Bytes"))


def _kind(image: InspectedImage) -> str:
    if image.code_object_version is None:
        return image.kind.value
    return f"code object v{image.code_object_version}" + ("" if image.loadable else ", not loadable")


def _origin(image: InspectedImage) -> str:
    return _MADE[image.added_by] if image.added_by else "original"


def _order(target: str) -> tuple[int, str]:
    """gfx906 before gfx1030."""
    return len(target.partition(":")[0]), target


def _size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.2f} GiB"


def _title(path: str, output: str) -> str:
    return path if path == output else f"{path} -> {output}"


def _no_files(files: Iterable[object]) -> Iterator[Block]:
    if not files:
        yield Line("nothing to do: every file is excluded")
