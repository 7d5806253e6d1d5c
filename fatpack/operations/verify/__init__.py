"""`fatpack verify`: structure, digests against the manifest, the rules of each added target, and --run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fatpack import integrity
from fatpack.api import arguments
from fatpack.api.arguments import PathLike, Paths, Words
from fatpack.api.report import Report, Status, distinct
from fatpack.api.runs import Run
from fatpack.core.errors import InputError
from fatpack.core.model import Problem
from fatpack.core.target import Target
from fatpack.execute.cache import chosen_cache
from fatpack.execute.jobs import Runner, open_runner
from fatpack.formats.device.code_object import EDITABLE_VERSIONS, read_code_object
from fatpack.formats.device.cubin import is_cut_short, read_cubin
from fatpack.formats.fatbin.model import Format, Image, ImageKind
from fatpack.formats.source import Source
from fatpack.manifests.schema import Change
from fatpack.operations.verify.early_ports import EarlyPorts
from fatpack.planning import kernel_sets, known_faults, lost_kernels
from fatpack.planning.hollows import Survey, open_survey
from fatpack.planning.porting import results
from fatpack.progress import Progress, counter, silent
from fatpack.running.orders import orders_for
from fatpack.scan.exclusions import Patterns
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import sets_of
from fatpack.scan.model import ScannedFile, code_header, loadable_target
from fatpack.scan.packages import Package, open_packages
from fatpack.scan.stripped import StrippedError
from fatpack.scan.tensile import find_folders

_FAULTS_OF_A_KIND = 5  # Listed for one image. A fault in a pass repeats in every kernel.


@dataclass(frozen=True)
class VerifiedFile:
    path: str
    passed: bool
    has_manifest: bool
    images: int
    added_images: int
    runs: tuple[Run, ...] = ()  # With `run`, one for each added target.


@arguments.system_errors()
def verify(
    paths: Paths,
    *,
    exclude: Words = (),
    run: bool = False,
    device: bool = False,
    kernels: Words = (),
    time_budget: float | str | None = None,
    jobs: int | None = None,
    cache: bool | PathLike = True,
    progress: Progress = silent,
) -> Report[VerifiedFile]:
    """The status is `failed` if any file does not pass. One that cannot be read raises `InputError`.

    With `run`, each added kernel and its donor are run in the emulator, and with `device` on the GPU too.
    """
    arguments.check_jobs(jobs)
    orders, patterns = orders_for("--run", run, kernels, time_budget, device), Patterns(exclude)
    named = arguments.input_paths(paths, patterns)
    if orders is None:
        files, problems = _check(named, patterns, jobs, progress)
    else:
        from fatpack.operations.verify.runs import open_runs

        with open_runs(named, patterns, orders, jobs) as runs:  # First: it may find the request wrong.
            files, problems = _check(named, patterns, jobs, progress)
            found, notes = runs.run(chosen_cache(cache), progress)
        files, problems = [_with_runs(file, found.get(file.path, ())) for file in files], problems + notes
    status = Status.OK if any(file.images or file.has_manifest for file in files) else Status.NOTHING_TO_DO
    passed = all(file.passed for file in files)
    return Report(
        status if passed else Status.FAILED, distinct([*problems, *patterns.warnings()]), tuple(files)
    )


def _check(
    named: Sequence[Path], exclude: Patterns, jobs: int | None, progress: Progress
) -> tuple[list[VerifiedFile], list[Problem]]:
    files, problems, early_ports = list[VerifiedFile](), list[Problem](), EarlyPorts()
    with open_runner(jobs) as runner, open_survey() as survey:
        for package in open_packages(named, exclude, jobs, lists_damage=True):
            faults = list(_package_faults(package, jobs))
            if faults or not (package.inputs or package.kpack_parts):
                files.append(VerifiedFile(package.name, not faults, False, 0, 0))
            problems += [*faults, *package.notes]
            problems += (it for folder in find_folders(package) for it in lost_kernels.warnings(folder))
            tick = counter(
                progress, "verifying", sum(len(it.fatbins) for each in package.inputs for it in each.files)
            )
            stale = {file.input: it for files in sets_of(package) for file, it in kernel_sets.stale(files)}
            for input in package.inputs:
                faults = [fault for file in input.files for fault in _faults(file, runner, tick)]
                faults += _known_faults(input, survey, is_damaged=bool(faults))
                if input in stale:
                    faults.append(Problem(kernel_sets.STALE, f"{input.name}: {stale[input]}"))
                faults += (
                    Problem(results.CODE, f"{input.name}: {it}")
                    for it in results.stand_in_faults(package, input)
                )
                early_ports.note(input, len(files))
                files.append(_verdict(input, not faults))
                problems += [*faults, *(note for file in input.files for note in _trapped(file))]
    for at, problem in early_ports.judge(open_packages(named, exclude, jobs, lists_damage=True)):
        problems.append(problem)
        if problem.code == known_faults.CODE:
            files[at] = replace(files[at], passed=False)
    return files, problems


def _with_runs(file: VerifiedFile, runs: Sequence[Run]) -> VerifiedFile:
    differs = any(run.differed or (run.device and run.device.differed) for run in runs)
    return replace(file, passed=file.passed and not differs, runs=tuple(runs))


def _verdict(input: Input, passed: bool) -> VerifiedFile:
    images = sum(len(fatbin.images) for file in input.files for fatbin in file.fatbins)
    added = sum(len(entries) for file in input.files for entries in file.added)
    return VerifiedFile(input.name, passed, any(file.manifest for file in input.files), images, added)


def _known_faults(input: Input, survey: Survey, *, is_damaged: bool) -> list[Problem]:
    try:
        faults = known_faults.known_faults(input, survey)
    except InputError:
        if not is_damaged:
            raise
        return []
    return [Problem(known_faults.CODE, f"{input.name}: {fault}; {known_faults.ADVICE}") for fault in faults]


def _package_faults(package: Package, jobs: int | None) -> Iterator[Problem]:
    if package.archive and (stale := package.archive.stale_records(jobs)):
        yield stale
    yield from (note for note in package.notes if note.code == "interrupted")
    yield from (error.problem for error in package.unreadable if isinstance(error, StrippedError))
    for folder in find_folders(package):
        faults = (fault for name in folder.made for fault in folder.damage(name))
        yield from (Problem("kernel-files", f"{folder.title}: {fault}") for fault in faults)


def _faults(file: ScannedFile, runner: Runner, tick: Callable[[], None]) -> list[Problem]:
    manifest = file.manifest
    mismatches = integrity.mismatches(file, manifest) if manifest else []
    changes = {(each.fatbin, each.target): each for each in (manifest.changes if manifest else ())}

    def check_fatbin(index: int) -> list[Problem]:
        contents = file.fatbins[index].open()
        found: list[Problem] = []
        for image in contents.fatbin.images:
            try:
                source = contents.source(image)
                change = changes[index, image.label.name] if image.entry in file.added[index] else None
                found += (
                    _load_faults(source, image, contents.fatbin.format)
                    if contents.fatbin.format in (Format.BUNDLE, Format.KPACK)
                    else ()
                )
                found += _image_faults(source, image, change, runner)
            except InputError as error:
                if not mismatches:
                    raise
                found.append(Problem(error.code, error.message))  # The digests have said no already.
        return found

    order = sorted(range(len(file.fatbins)), key=lambda index: -file.fatbins[index].stored.size)
    faults: dict[int, list[Problem]] = {}
    for index, found in zip(order, runner.executor.map(check_fatbin, order), strict=True):
        faults[index] = found
        tick()
    return [*mismatches, *(fault for index in sorted(faults) for fault in faults[index])]


def _load_faults(source: Source, image: Image, format: Format) -> Iterator[Problem]:
    header = code_header(image)
    if not image.is_listed and format is Format.KPACK:
        if image.kind is ImageKind.CODE_OBJECT:
            yield Problem("not-loadable", f"{source.name}: the runtime does not look for it in that archive")
    elif not image.is_listed:
        yield Problem("not-loadable", f"{source.name}: the runtime reads too little of the table to find it")
    elif image.label.target and not loadable_target(image) and image.kind is not ImageKind.BITCODE:
        actual = f"code for {header.target}" if header and header.is_loadable else "no linked code object"
        yield Problem("not-loadable", f"{source.name}: the entry holds {actual}")


def _image_faults(source: Source, image: Image, change: Change | None, runner: Runner) -> Iterator[Problem]:
    header = code_header(image)
    is_added_cubin = change and change.target.startswith("sm_") and image.kind is not ImageKind.PTX
    if is_added_cubin and is_cut_short(source):
        problem = "ptxas cut this code short, probably for lack of room in the temporary folder"
        yield Problem(known_faults.CODE, f"{source.name}: {problem}; {known_faults.ADVICE}")
    elif image.kind is ImageKind.CUBIN and image.label.target:
        actual = read_cubin(source).architecture
        if change and actual != image.label.target.sm[0]:  # The driver would fail, and not try the PTX.
            yield Problem("not-loadable", f"{source.name}: the entry holds code for sm_{actual}")
    if header and header.is_loadable and header.version in EDITABLE_VERSIONS:
        _ = read_code_object(source).kernels
    if header and change:
        is_early = known_faults.is_early_translation(change)
        faults = _abridged(source.name, runner.audit(source, change.method, _donor(change), is_early))
        for each in faults:
            is_mendable = is_early or each.code == known_faults.CODE
            yield Problem(each.code, f"{each.message}; {known_faults.ADVICE}") if is_mendable else each


def _donor(change: Change) -> Target | None:
    with suppress(ValueError):
        return Target.from_id(change.source)
    return None


def _abridged(name: str, faults: list[Problem]) -> Iterator[Problem]:
    for code in dict.fromkeys(fault.code for fault in faults):
        messages = [fault.message for fault in faults if fault.code == code]
        yield from (Problem(code, f"{name}: {message}") for message in messages[:_FAULTS_OF_A_KIND])
        if len(messages) > _FAULTS_OF_A_KIND:
            yield Problem(code, f"{name}: and {len(messages) - _FAULTS_OF_A_KIND} more of this kind")


def _trapped(file: ScannedFile) -> list[Problem]:
    count = sum(len(change.aborting) for change in file.manifest.changes) if file.manifest else 0
    message = f"{file.name}: its manifest lists {count} added kernels that abort when launched"
    return [Problem("trapped", message)] if count else []
