"""What `check` finds in one package, or in rocBLAS' two halves, for one GPU."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING

from fatpack import integrity
from fatpack.core.errors import InputError, RefusedError
from fatpack.core.model import Problem
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted
from fatpack.formats.fatbin.model import Fatbin, Format, ImageKind
from fatpack.operations.check import blockers, kernel_sets
from fatpack.operations.check.findings import Finding, Lack, State, blocked
from fatpack.planning import hipblaslt, known_faults, lost_kernels
from fatpack.planning.doubts import TRAPPED, Doubt, aborting_kernels, first_doubt
from fatpack.planning.hollows import Survey
from fatpack.planning.host_views import names_sought
from fatpack.planning.kernel_files import folder_warnings, other_folders
from fatpack.planning.obstacles import is_linked_by_the_driver
from fatpack.planning.omissions import Omission, Omissions, is_one_distribution, no_code, warning
from fatpack.planning.runtimes import spirv_floor
from fatpack.recompile.recipe import Policy
from fatpack.runtime import SPIRV_FLOOR, Floor
from fatpack.scan.coverage import Support, support
from fatpack.scan.halves import Group, folders_of, is_named_rocblas
from fatpack.scan.inputs import Input
from fatpack.scan.loose import folder_support, is_kernel_file
from fatpack.scan.model import ScannedFile
from fatpack.scan.packages import Package
from fatpack.scan.stripped import StrippedError
from fatpack.scan.tensile import Folder, is_of_helpers
from fatpack.scan.tensile_users import User, is_of_another_user

if TYPE_CHECKING:
    from fatpack.operations.check.fixes import Outlook

_CAVEATS = {
    (Support.GENERIC, Vendor.AMD): "generic code, which needs ROCm 6.4 or later",
    (Support.COMPILED_AT_LOAD, Vendor.AMD): "SPIR-V, which ROCm {} or later compiles as it loads",
    (Support.COMPILED_AT_LOAD, Vendor.NVIDIA): "PTX, which a driver as new as the PTX compiles as it loads",
}


def group_findings(group: Group, gpu: Target, survey: Survey) -> list[Finding]:
    by_package = folders_of(group)
    folders = [it for own in by_package.values() for it in own]
    paired = {library for folder in folders for library in folder.libraries}
    found = [it for package, own in by_package.items() for it in _examined(package, own, paired, gpu, survey)]
    found += kernel_sets.findings(group, gpu, survey)
    if not (lacking := {input for it in found if isinstance(it, Lack) for input in it.inputs}):
        return [it for it in found if isinstance(it, Finding)]

    from fatpack.operations.check.fixes import foresee

    outlook = foresee(group, folders, lacking, gpu, survey)
    return [_with_remedy(it, gpu, outlook) if isinstance(it, Lack) else it for it in found]


def _examined(
    package: Package, folders: Sequence[Folder], paired: Container[Input], gpu: Target, survey: Survey
) -> Iterator[Finding | Lack]:
    is_amd = gpu.vendor is Vendor.AMD
    for error in package.unreadable:
        if isinstance(error, StrippedError):
            yield from [blocked(error.path, gpu, error.code, error.detail)] * (error.vendor is gpu.vendor)
        else:
            yield blocked(package.name, gpu, error.code, error.message)
    omissions, in_folders = Omissions(package), {it for folder in folders for it in folder.code}
    has_rocblas_files = any(it.user is User.ROCBLAS for it in folders)
    for input in package.own_inputs:
        if gpu.vendor in input.vendors and not is_kernel_file(input) and input not in in_folders:
            yield _binary(input, gpu, omissions, survey)
            if is_amd and not has_rocblas_files and input not in paired and is_named_rocblas(input):
                detail = "its kernel files are not among the paths; name their folder too"
                yield blocked(input.name, gpu, "kernel-files", detail)
    yield from _runtime_itself(package, gpu)
    for folder in folders if is_amd else ():
        yield (_rocblas_files if folder.user is User.ROCBLAS else _hipblaslt_files)(folder, gpu)
    for title, files in other_folders(package, folders).items():
        if (level := folder_support(files, gpu)) is not None:
            yield _kernel_files(title, files, gpu, level)
    yield from blockers.blockers(package, gpu) if is_amd else ()


def _runtime_itself(package: Package, gpu: Target) -> Iterator[Finding]:
    """No wheel brings a static runtime along, so one that has nothing else is that runtime's own."""
    if not package.own_inputs and (package.members is None or is_one_distribution(package)):
        for input in (it for it in package.inputs if it.members is not None):
            if all(support(fatbin.images, gpu) for file in input.files for fatbin in file.fatbins):
                detail = "it is a runtime, and that says nothing of the programs that link it"
                yield Finding(input.name, str(gpu), State.COVERED, "own-runtime", detail)


def _binary(input: Input, gpu: Target, omissions: Omissions, survey: Survey) -> Finding | Lack:
    for damage in _damaged_views([input], gpu):
        return damage
    fatbins = [(file, it) for file, it in _loaded_fatbins(input) if gpu.vendor in it.vendors]
    levels = [support(fatbin.images, gpu) for _, fatbin in fatbins]
    absent = [each for each, level in zip(fatbins, levels, strict=True) if not level]
    omitted = [omissions.of(input, file, fatbin, gpu) for file, fatbin in absent]
    if lacking := [fatbin for (_, fatbin), omission in zip(absent, omitted, strict=True) if not omission]:
        if bare := next((fatbin for fatbin in lacking if fatbin.format is Format.EMBEDDED), None):
            detail = (
                f"none of the {counted(len(bare.images), 'bare code object')} in its data is for this GPU"
            )
            return blocked(input.name, gpu, "embedded", detail)
        return Lack(input.name, no_code(len(absent), len(fatbins), gpu), [input])
    doubt = _doubt(input, gpu, survey)
    if doubt and doubt.is_lack:
        is_final = doubt.code in (known_faults.CODE, TRAPPED)  # `add-target` replaces nothing that it added.
        return (
            blocked(input.name, gpu, doubt.code, doubt.reason)
            if is_final
            else Lack(input.name, doubt.reason, [input])
        )
    if counts := Counter(filter(None, omitted)):
        notes = [warning(omission, count, len(fatbins), gpu) for omission, count in counts.items()]
        notes.sort(key=lambda it: it.code == Omission.NO_KERNELS.value)  # The graver gives the code.
        details = [*(note.message for note in notes), *([doubt.reason] if doubt else [])]
        return Finding(input.name, str(gpu), State.COVERED, notes[0].code, "; ".join(details))
    if doubt:
        return Finding(input.name, str(gpu), State.COVERED, doubt.code, doubt.reason)
    level = min(levels, default=Support.NATIVE)
    floors = (spirv_floor(it) for (_, it), own in zip(fatbins, levels, strict=True) if own is level)
    return _covered(input.name, gpu, level, max(floors, default=SPIRV_FLOOR))


def _damaged_views(inputs: Sequence[Input], gpu: Target) -> Iterator[Finding]:
    for file in (file for input in inputs for file in input.files):
        for damage in integrity.view_mismatches(file, file.manifest) if file.manifest else ():
            yield blocked(file.name, gpu, damage.code, "its host view is damaged; restore it")


def _loaded_fatbins(input: Input) -> list[tuple[ScannedFile, Fatbin]]:
    """Without those that the driver can make from the others."""
    return [
        (file, it) for file in input.files for it in file.fatbins if not is_linked_by_the_driver(file, it)
    ]


def _doubt(input: Input, gpu: Target, survey: Survey) -> Doubt | None:
    try:
        return first_doubt(input, gpu, survey)
    except InputError as error:
        return Doubt(error.code, f"its kernels could not be examined: {error.message}")


def _rocblas_files(folder: Folder, gpu: Target) -> Finding | Lack:
    names = names_sought(folder, gpu.processor)
    if lack := next(filter(None, (folder.lack(name, gpu) for name in names)), None):
        if folder.libraries:
            return Lack(folder.title, lack, folder.code)
        detail = f"{lack}; another GPU's count only with their library, so check both together"
        return blocked(folder.title, gpu, "kernel-files", detail)
    if fault := next(filter(None, (lost_kernels.dead_ends(folder, it, gpu.processor) for it in names)), None):
        unmended = blocked(folder.title, gpu, lost_kernels.CODE, f"{fault}, so some products fail")
        return Lack(folder.title, fault, folder.code, unmended)
    # Only the tables lead to the other files' kernels.
    helpers = dict.fromkeys(it for name in names for it in folder.code_for(name) if is_of_helpers(it))
    if traps := aborting_kernels(helpers, gpu):
        return blocked(folder.title, gpu, TRAPPED, traps)
    return _covered(folder.title, gpu, Support.NATIVE)


def _hipblaslt_files(folder: Folder, gpu: Target) -> Finding | Lack:
    for damage in _damaged_views(folder.libraries, gpu):
        return damage
    if not (lack := hipblaslt.lack(folder, gpu)):
        return _covered(folder.title, gpu, Support.NATIVE)
    try:
        hipblaslt.choose_donor(folder, [gpu], Policy())
    except RefusedError as error:
        return blocked(folder.title, gpu, error.code, f"{lack}; {error.message}. {hipblaslt.OPTIONAL}")
    return Lack(folder.title, lack, (*folder.code, *folder.libraries))


def _kernel_files(path: str, files: Sequence[Input], gpu: Target, level: Support) -> Finding:
    if level:
        return _covered(path, gpu, level)
    code, detail = "kernel-files", f"none of its {counted(len(files), 'kernel file')} is for this GPU"
    if is_of_another_user(path):
        code = "hipblaslt"
        detail += ". PyTorch can do without hipBLASLt and hipSPARSELt; to accept that, use --exclude"
    return blocked(path, gpu, code, detail)


def _covered(path: str, gpu: Target, level: Support, of_spirv: Floor = SPIRV_FLOOR) -> Finding:
    caveat, code = _CAVEATS.get((level, gpu.vendor)), level.name.lower().replace("_", "-")
    return Finding(
        path, str(gpu), State.COVERED, code, f"covered by {caveat.format(of_spirv.release)}" if caveat else ""
    )


def _with_remedy(lack: Lack, gpu: Target, outlook: Outlook) -> Finding:
    try:
        remedy = outlook.remedy(lack.inputs)
    except (RefusedError, InputError) as error:
        reason = error.message.removeprefix(lack.path).lstrip(":/ ")
        return lack.otherwise or blocked(lack.path, gpu, error.code, f"{lack.detail}; {reason}")
    return Finding(lack.path, str(gpu), State.FIXABLE, "not-covered", f"{lack.detail}; {remedy}")


def group_warnings(group: Group, gpu: Target) -> Iterator[Problem]:
    for package, folders in (by_package := folders_of(group)).items():
        yield from _warnings(package, folders, gpu)
    yield from hipblaslt.group_warnings(by_package, [gpu] * (gpu.vendor is Vendor.AMD))


def _warnings(package: Package, folders: Sequence[Folder], gpu: Target) -> Iterator[Problem]:
    yield from kernel_sets.warnings(package, gpu)
    unopened = set[Input]()
    for folder in folders:  # A folder of the GPU's own replaces the files beside it.
        if (sought := set(names_sought(folder, gpu.processor))) <= folder.made.keys():
            unopened |= set(folder.code).difference(*map(folder.code_for, sought))
    for file in (file for input in package.inputs if input not in unopened for file in input.files):
        changes = file.manifest.changes if file.manifest else ()
        own = [it for it in changes if it.target.partition(":")[0].rstrip("af") == gpu.processor.rstrip("af")]
        if waivers := sorted({waiver for change in own for waiver in change.waivers}):
            yield Problem("waiver", f"{file.name}: {gpu} was added with --allow {','.join(waivers)}")
    if gpu.vendor is Vendor.AMD and Vendor.AMD in package.vendors:
        yield from blockers.warnings(package, gpu)
        for folder in folders:
            for name in sorted(folder.made.keys() & names_sought(folder, gpu.processor)):
                yield from folder_warnings(folder.title_of(name), folder.made[name], folder.libraries)


def zluda_warnings(package: Package) -> Iterator[Problem]:
    """ZLUDA reads only PTX."""
    for input in package.own_inputs:
        if input.vendors == {Vendor.NVIDIA} and not is_kernel_file(input):
            fatbins = [fatbin for _, fatbin in _loaded_fatbins(input)]
            count = sum(any(image.kind is ImageKind.PTX for image in fatbin.images) for fatbin in fatbins)
            if not count:
                verdict = "has no PTX, so ZLUDA cannot run it either"
            elif count < len(fatbins):
                verdict = (
                    f"has PTX in only {count} of {len(fatbins)} fat binaries, so ZLUDA can run only a part"
                )
            else:
                verdict = "has PTX throughout, so ZLUDA may be able to run it"
            yield Problem("zluda", f"{input.name} is built for CUDA, and {verdict}")
