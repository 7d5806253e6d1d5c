"""`fatpack prune`: remove the code for some GPUs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from fatpack.api import arguments
from fatpack.api.arguments import PathLike, Paths, Words
from fatpack.api.report import Changes
from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted
from fatpack.drafting.draft import Draft, Item, open_draft
from fatpack.drafting.reduced import reduced
from fatpack.formats.fatbin.model import Entry, Fatbin, Image
from fatpack.licences import nvidia_library
from fatpack.manifests.schema import Reduction, Removal
from fatpack.operations.prune import losses
from fatpack.operations.prune.kernel_sets import unwanted_files
from fatpack.operations.prune.losses import Cut
from fatpack.planning import kernel_files, obstacles
from fatpack.planning.host_views import shown_names
from fatpack.planning.refusals import foreign_targets, licence_bar
from fatpack.planning.selection import Selection, make_selection
from fatpack.progress import Progress, silent
from fatpack.rewrite.archives import digest_of
from fatpack.rewrite.entries import Edit
from fatpack.scan import aotriton
from fatpack.scan.coverage import Support, known_gpus, support
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import in_sets
from fatpack.scan.loose import is_kernel_file
from fatpack.scan.model import ScannedFile
from fatpack.scan.runtimes import is_runtime
from fatpack.scan.tensile import Folder, find_folders
from fatpack.scan.tensile_users import is_hipblaslt
from fatpack.version import VERSION

Cuts = dict[Input, list[Cut]]  # One for each fat binary of each of its files.


@dataclass(frozen=True)
class PrunedFile:
    path: str
    output: str
    removed: tuple[Removal, ...]
    kept: tuple[str, ...]  # Targets. PTX is named compute_NN.
    unsupported: tuple[str, ...]  # The GPUs that could run all of it, or some, and now cannot.
    compiled_at_load: tuple[str, ...]  # Those that now depend on PTX or SPIR-V.


@arguments.system_errors()
def prune(
    paths: Paths,
    *,
    for_gpus: Words | None = None,
    keep: Words | None = None,
    remove: Words | None = None,
    arch: Words = (),
    gencode: Words = (),
    ptx: str | None = None,
    output: PathLike | None = None,
    in_place: bool = False,
    allow: Words = (),
    exclude: Words = (),
    local_version: str | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Changes[PrunedFile]:
    """Keep the best images `for_gpus`, or `keep` or `remove` images by name. It cannot be undone."""
    selection = make_selection(for_gpus, keep, remove, arch, gencode, ptx)
    waivers = arguments.choices(Waiver, allow)
    arguments.check_told_where(output, in_place, dry_run)
    with open_draft(paths, output, exclude, jobs, dry_run, progress, local_version) as draft:
        files = [file for item in draft.items for file in prune_item(draft, item, selection, waivers)]
        has_work = any(file.removed for file in files) or any(item.files for item in draft.items)
        return draft.finish(files, has_work=has_work)


def prune_item(
    draft: Draft, item: Item, selection: Selection, waivers: Collection[Waiver]
) -> list[PrunedFile]:
    package = item.package
    draft.problems += filter(None, [foreign_targets(package, selection.gpus)])
    inputs = (it for it in package.inputs if not is_runtime(it) or nvidia_library(it))
    cuts = {input: _cuts(input, selection) for input in inputs}
    _check_something_stays(package.name, [cut for own in cuts.values() for cut in own])
    folders, files = find_folders(package), list[PrunedFile]()
    known = {input for folder in folders for input in folder.code if folder.is_understood(input.path or "")}
    others = cuts.keys() - known - in_sets(package)
    draft.problems += _kernel_file_notes(package.name, {it: cuts[it] for it in cuts if it in others})
    files += _prune_sets(draft, item, selection, cuts)
    for folder in folders:
        files += _prune_folder(draft, item, folder, cuts)
    files += _prune_aotriton(draft, item, selection)
    deleted = {input for input in known if input.path in item.removed}
    for done, (input, own) in enumerate(cuts.items()):
        draft.progress("pruning", done, len(cuts))
        if input in deleted:
            continue
        if (is_kernel_file(input) or input in known) and not (
            input in known and any(cut.wanted and cut.removed for cut in own)
        ):
            continue
        if any(cut.removed for cut in own) and (bar := licence_bar(input, waivers)):
            draft.problems.append(bar)
            continue
        draft.problems += () if input in known else losses.warnings(input, own, selection)
        if not input.split:
            _rewrite(draft, item, input, own, waivers, _unshown(input, selection))
        kept = tuple(dict.fromkeys(losses.name_of(image) for cut in own for image in cut.kept))
        files.append(
            PrunedFile(input.name, item.output_of(input.name), _removals(own), kept, *losses.gpus(own))
        )
    if package.kpack_parts and not draft.dry_run:
        from fatpack.drafting.kpack.reductions import remove_images

        gone = {
            it: [{image.entry for image in cut.removed} for cut in own]
            for it, own in cuts.items()
            if it.split
        }
        remove_images(draft, item, gone, {it: _unshown(it, selection) for it in gone})
    return files or [PrunedFile(package.name, str(item.destination), (), (), (), ())]


def _prune_folder(draft: Draft, item: Item, folder: Folder, cuts: Cuts) -> list[PrunedFile]:
    """Delete rocBLAS' or hipBLASLt's files for the GPUs that go. They are reported as one."""
    own = (it for it in folder.code if folder.is_understood(it.path or "") and it not in folder.shared_code)
    kept = {input: _targets_served(folder, input, cuts[input]) for input in own}
    if not any(kept.values()):
        draft.problems.append(Problem("would-be-empty", f"{folder.title} would be empty, and stays as it is"))
        return []
    for name in kernel_files.unneeded_files(folder, kept):
        item.remove(name)
    gone = [replace(cut, kept=()) for input in kept if not kept[input] for cut in cuts[input]]
    staying = tuple(dict.fromkeys(sorted(str(target) for targets in kept.values() for target in targets)))
    served = {target.processor for targets in kept.values() for target in targets}
    lost = tuple(gpu for gpu in losses.gpus(gone)[0] if gpu not in served)
    report = PrunedFile(folder.title, item.output_of(folder.title), _removals(gone), staying, lost, ())
    return [report] if gone else []


def _prune_sets(draft: Draft, item: Item, selection: Selection, cuts: Cuts) -> Iterator[PrunedFile]:
    """Each set of kernel files is reported as one."""
    unwanted, notes = unwanted_files(item.package, selection)
    draft.problems += notes
    for files, inputs in unwanted.items():
        staying = [file for file in files.files if file.input not in inputs]
        for input in inputs:
            item.remove(input.path or "")
        gone = [replace(cut, kept=()) for input in inputs for cut in cuts[input]]
        images = [image for file in staying for image in file.images]
        levels = {gpu: support(images, Target(gpu)) for gpu in losses.gpus(gone)[0]}
        lost, compiled = (
            tuple(gpu for gpu in levels if levels[gpu] is it)
            for it in (Support.NONE, Support.COMPILED_AT_LOAD)
        )
        kept = tuple(dict.fromkeys(map(losses.name_of, images)))
        yield PrunedFile(files.title, item.output_of(files.title), _removals(gone), kept, lost, compiled)


def _prune_aotriton(draft: Draft, item: Item, selection: Selection) -> Iterator[PrunedFile]:
    """A family's files serve all of its GPUs, so they stay or go together."""
    gpus = [it.processor for it in known_gpus(Vendor.AMD)]
    for title, families in aotriton.find_images(item.package):
        served = {it.name: list(filter(it.takes_in, gpus if it.files else ())) for it in families}
        gone = [it for it in families if served[it.name] and not any(map(selection.keeps, served[it.name]))]
        if gone and len(gone) == sum(map(bool, served.values())):
            draft.problems.append(Problem("would-be-empty", f"{title} would be empty, and stays as it is"))
        elif gone and (members := item.package.members):
            for name in (name for it in gone for name in it.files):
                item.remove(name)
            sizes = {it.name: [members.sizes[name] for name in it.files] for it in gone}
            removed = tuple(Removal(name, "aotriton", len(each), sum(each)) for name, each in sizes.items())
            kept = tuple(it.name for it in families if it not in gone)
            lost = {gpu for it in gone for gpu in served[it.name]}.difference(*map(served.__getitem__, kept))
            yield PrunedFile(title, item.output_of(title), removed, kept, tuple(sorted(lost)), ())


def _unshown(input: Input, selection: Selection) -> list[str]:
    """hipBLASLt's view is for its kernel files, so it drops the GPUs that they do."""
    return [gpu for gpu in shown_names(input) if not selection.keeps(gpu) and is_hipblaslt(input)]


def _targets_served(folder: Folder, input: Input, cuts: Sequence[Cut]) -> list[Target]:
    """A folder that was made for one GPU is of no use to another, though it has the donor's images."""
    made = folder.made.get(folder.gpu_of(input.path or "") or "")
    targets = (it.label.target for cut in cuts for it in cut.wanted if it.label.target)
    return [it for it in targets if made is None or it.processor == made.gpu]


def _cuts(input: Input, selection: Selection) -> list[Cut]:
    return [_cut(file, fatbin, selection) for file in input.files for fatbin in file.fatbins]


def _cut(file: ScannedFile, fatbin: Fatbin, selection: Selection) -> Cut:
    wanted = selection.kept(fatbin.images)
    # A group's images share one entry, and no runtime is given an empty fat binary.
    entries = {image.entry for image in wanted} or _smallest(fatbin.images)
    is_fixed = obstacles.why_fixed(file, fatbin) is not None
    return Cut(
        fatbin,
        kept=tuple(image for image in fatbin.images if is_fixed or image.entry in entries),
        wanted=frozenset(wanted),
        is_touched=len(wanted) < len(fatbin.images) or bool(fatbin.vendors & selection.vendors),
        is_fixed=is_fixed,
        is_secondary=obstacles.is_linked_by_the_driver(file, fatbin),
    )


def _smallest(images: Sequence[Image]) -> set[Entry]:
    return {min(images, key=lambda image: image.entry.size).entry} if images else set()


def _check_something_stays(name: str, cuts: Sequence[Cut]) -> None:
    touched = [cut for cut in cuts if cut.is_touched and not cut.is_secondary and cut.fatbin.images]
    if touched and not any(cut.wanted for cut in touched):
        have = ", ".join(dict.fromkeys(losses.name_of(it) for cut in touched for it in cut.fatbin.images))
        advice = "`fatpack add-target` may be able to make what is missing"
        raise RefusedError(f"{name} would be left with no code: it has {have}. {advice}", "would-be-empty")


def _kernel_file_notes(name: str, cuts: Cuts) -> Iterator[Problem]:
    if unwanted := [it for it in cuts if is_kernel_file(it) and not any(cut.wanted for cut in cuts[it])]:
        what = f"{counted(len(unwanted), 'kernel file')} for other GPUs, such as {unwanted[0].path}"
        yield Problem(
            "not-rewritable", f"{name} keeps {what}: only their library knows whether it needs them"
        )


def _rewrite(
    draft: Draft,
    item: Item,
    input: Input,
    cuts: list[Cut],
    waivers: Collection[Waiver],
    unshown: Collection[str],
) -> None:
    rewritten, remaining = {}, iter(cuts)
    for index, file in enumerate(input.files):
        own = [next(remaining) for _ in file.fatbins]
        gone = (frozenset(image.entry for image in cut.removed) for cut in own)
        edits = {number: Edit(entries) for number, entries in enumerate(gone) if entries}
        obstacles.check_can_rewrite(file, edits)
        if (edits or unshown) and not draft.dry_run:
            used = tuple({Waiver.VENDOR_LICENSED}.intersection(waivers))
            digest, tools = digest_of(file.source), {"fatpack": VERSION}
            reduction = Reduction("prune", digest, _removals(own), (), None, None, used, tools)
            rewritten[index] = reduced(file, edits, reduction, draft.spool, draft.jobs, unshown)
    item.change(input, rewritten)
    if (
        rewritten
        and any(cut.removed for cut in cuts)
        and item.files[input.path].content.size >= input.source.size
    ):
        problem = "too little was removed, or its layout lets the room only be filled with zeros"
        draft.problems.append(Problem("no-smaller", f"{input.name} is no smaller: {problem}"))


def _removals(cuts: Sequence[Cut]) -> tuple[Removal, ...]:
    sizes: dict[tuple[str, str], list[int]] = {}
    for image in (image for cut in cuts for image in cut.removed):
        sizes.setdefault((image.label.name, image.kind.value), []).append(image.payload.size)
    return tuple(Removal(target, kind, len(each), sum(each)) for (target, kind), each in sizes.items())
