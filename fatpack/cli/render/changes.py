"""The reports of the other commands that write. With -v, each file is listed before the summary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from fatpack.api.report import Changes, Report, Status
from fatpack.cli.render import no_files, target_order
from fatpack.cli.render.names import FileNames, listed, title
from fatpack.cli.render.outputs import outputs
from fatpack.cli.terminal import Block, Line, Table
from fatpack.core.wording import counted, image_name, size_text

if TYPE_CHECKING:
    from fatpack.operations.apply import AppliedFile
    from fatpack.operations.batch import BatchReport
    from fatpack.operations.compress import CompressedFile
    from fatpack.operations.prune import PrunedFile
    from fatpack.operations.restore import RestoredFile
    from fatpack.operations.shelter import MovedFile

    File = TypeVar("File", PrunedFile, CompressedFile, RestoredFile)

_PACKAGES_SHOWN = 20


def prune(report: Changes[PrunedFile], verbose: bool) -> Iterator[Block]:
    if pruned := [file for file in report.files if file.removed]:
        yield from _summed_up(_removals, pruned, report, verbose)
    elif report.files:
        kept = _targets(name for file in report.files for name in file.kept)
        yield Line("nothing to remove" + f": it keeps {kept}" * bool(kept))
    yield from _closing(report)


def compress(report: Changes[CompressedFile], verbose: bool) -> Iterator[Block]:
    if compressed := [file for file in report.files if file.fatbins]:
        yield from _summed_up(_compression, compressed, report, verbose)
    elif report.files:
        yield Line("nothing to do: nothing would get smaller")
    yield from _closing(report)


def apply(report: Changes[AppliedFile], verbose: bool) -> Iterator[Block]:
    from fatpack.cli.render import additions

    if report.status is Status.FAILED:
        yield Line("Nothing was written.")
        return
    for file in (it for it in report.files if verbose and (it.added or it.host_view)):
        yield from additions.of_file(file, report)
    for gpu in additions.gpus_of(report.files):
        yield from additions.gains(report.files, gpu, report, verbose)
    if pruned := [file.pruned for file in report.files if file.pruned]:
        yield from _summed_up(_removals, pruned, report, verbose)
    if compressed := [file.compressed for file in report.files if file.compressed]:
        yield from _summed_up(_compression, compressed, report, verbose)
    if report.files and report.status is Status.NOTHING_TO_DO:
        yield Line("nothing to do")
    yield from _closing(report)


def restore(report: Changes[RestoredFile], verbose: bool) -> Iterator[Block]:
    if restored := [file for file in report.files if file.exact is not None]:
        yield from _summed_up(_restoration, restored, report, verbose)
    elif report.files:
        yield Line("nothing to do: fatpack has added nothing here")
    yield from _closing(report)


def batch(report: BatchReport, verbose: bool) -> Iterator[Block]:
    failed = [each for each in report.files if each.status.exit_code]
    rows = [
        (
            each.path,
            each.status + " (earlier)" * (each.path in report.resumed),
            *(size_text(it.size) if it else "" for it in (each.before, each.after)),
            " ".join(dict.fromkeys(addition.target for addition in each.added)),
        )
        for each in (report.files if verbose or len(report.files) <= _PACKAGES_SHOWN else failed)
    ]
    yield from (
        [Table(("Package", "Status", "Before", "After", "Added"), rows, ("Before", "After"))] if rows else ()
    )
    warnings = [problem for each in report.files if not each.status.exit_code for problem in each.problems]
    yield from (Line(f"warning: {problem.message}", "yellow") for problem in warnings if verbose)
    counts = (
        f"{counted(len(report.files), 'package')}, {len(failed)} failed, {counted(len(warnings), 'warning')}"
    )
    yield Line(f"{counts}; the report is {report.report}", "bold")


def shelter(report: Report[MovedFile], verbose: bool) -> Iterator[Block]:
    yield from (Line(title(file.path, file.output)) for file in report.files if verbose)
    yield Line(f"moved {counted(len(report.files), 'file')} of GPU code")


def _summed_up(
    describe: Callable[[Sequence[File], str, bool], Iterator[Line]],
    files: Sequence[File],
    report: Report[Any],
    verbose: bool,
) -> Iterator[Block]:
    is_planned, paths = report.status is Status.PLANNED, [file.output for file in files]
    for file in files if verbose and files[1:] else ():
        yield from (Line(line.text) for line in describe([file], file.output, is_planned))
    yield from describe(files, FileNames(paths).of(sorted(paths, key=_likely_a_kernel_file)), is_planned)


def _likely_a_kernel_file(path: str) -> bool:
    """Libraries make better examples."""
    return "gfx" in path.rpartition("/")[2] or path.rstrip(")").endswith((".co", ".hsaco", ".cubin"))


def _removals(files: Sequence[PrunedFile], where: str, is_planned: bool) -> Iterator[Line]:
    removed = [each for file in files for each in file.removed]
    images, verb = (
        counted(sum(it.images for it in removed), "image"),
        "would remove" if is_planned else "removed",
    )
    yield Line(f"{verb} {images} from {where}", "bold green")
    yield Line(f"  they were for: {_targets(image_name(it.target, it.kind) for it in removed)}")
    yield Line(f"  kept: {_targets(name for file in files for name in file.kept) or 'nothing'}")
    if lost := _targets(gpu for file in files for gpu in file.unsupported):
        yield Line(f"  these GPUs lose support: {lost}", "yellow")
    if compiled := _targets(gpu for file in files for gpu in file.compiled_at_load):
        yield Line(f"  these now need a compilation at load: {compiled}", "yellow")


def _compression(files: Sequence[CompressedFile], where: str, is_planned: bool) -> Iterator[Line]:
    fatbins = counted(sum(file.fatbins for file in files), "fat binary", "fat binaries")
    yield Line(f"{'would compress' if is_planned else 'compressed'} {fatbins} in {where}", "bold green")
    codecs = " and ".join(dict.fromkeys(codec for file in files for codec in file.compression))
    before, after = sum(file.size for file in files), sum(file.new_size for file in files)
    floors = {
        "ROCm": _highest(file.min_runtime for file in files),
        "NVIDIA driver": _highest(file.min_driver for file in files),
    }
    needs = " and ".join(f"{name} {floor} or later" for name, floor in floors.items() if floor)
    yield Line(
        f"  {size_text(before)} to {size_text(after)}, with {codecs}; needs {needs or 'no newer driver'}"
    )


def _restoration(files: Sequence[RestoredFile], where: str, is_planned: bool) -> Iterator[Line]:
    gpus = listed(
        sorted({it.partition(":")[0] for file in files for it in file.removed}, key=target_order), "more"
    )
    yield Line(
        f"{'would remove' if is_planned else 'removed'} {gpus or 'the manifest'} from {where}", "bold green"
    )
    kept = [file for file in files if not file.is_deleted]
    exact = sum(bool(file.exact) for file in kept)
    which = "the result is" if exact == len(files) == 1 else "each result is"
    if exact < len(kept):
        yield Line(
            f"  not the original bytes: {len(kept) - exact:,} of {counted(len(kept), 'file')}", "yellow"
        )
    elif kept:
        yield Line(f"  {which} the original bytes, checked by SHA-256")
    if len(files) > len(kept):
        verb = "would delete" if is_planned else "deleted"
        yield Line(f"  {verb} the kernel files that fatpack had made")


def _targets(names: Iterable[str]) -> str:
    return " ".join(sorted(set(names), key=target_order))


def _highest(versions: Iterable[str | None]) -> str | None:
    return max(filter(None, versions), key=lambda it: list(map(int, it.split("."))), default=None)


def _closing(report: Changes[Any]) -> Iterator[Block]:
    yield from outputs(report)
    yield from no_files(report.outputs)
