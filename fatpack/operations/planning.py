"""Decide what `add-target` adds to a file. A plan is a value: nothing is built or written here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fatpack import dispatch
from fatpack.core.errors import InputError, RefusedError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Target
from fatpack.formats.device.code_object import CodeObject, read_code_object
from fatpack.formats.fatbin.bundle import MAX_ENTRIES, RUNTIME_HEADER_LIMIT, table_size
from fatpack.formats.fatbin.entry_id import MANIFEST_ID, device_id
from fatpack.formats.fatbin.fatbin import Fatbin, Image, ImageKind
from fatpack.recompile.planner import Policy, Step, plan_fatbin
from fatpack.recompile.recipe import Recipe
from fatpack.runtime import Floor, oldest_runtime
from fatpack.scan import ScannedFile, code_header, loadable_target


@dataclass(frozen=True)
class Task:
    """One image to add to one fat binary."""

    index: int
    fatbin: Fatbin
    step: Step
    donors: dict[Target, Image]

    def floor(self, recipe: Recipe) -> Floor | None:
        code, compression = code_header(self.donors[recipe.source]), self.fatbin.compression
        assert code is not None
        version = compression.version if compression else None
        return oldest_runtime(recipe.result.processor, code.version, version)


@dataclass(frozen=True)
class FilePlan:
    file: ScannedFile
    tasks: tuple[Task, ...]
    covered: tuple[Target, ...]  # The wanted targets that needed nothing.
    notes: tuple[Problem, ...]


def plan_file(file: ScannedFile, wanted: Sequence[Target], policy: Policy) -> FilePlan:
    tasks: list[Task] = []
    notes = file.warnings
    needed: set[Target] = set()
    for index, fatbin in enumerate(file.fatbins):
        if not fatbin.images:
            continue
        donors = _loadable(file.originals(index))
        made = list(_loadable([image for image in fatbin.images if image.entry in file.added[index]]))
        steps: list[Step] = []
        for target in wanted:
            _check_not_shadowed(fatbin, target)
            try:
                plan = plan_fatbin(list(donors), target, policy, made=[*made, *(s.result for s in steps)])
            except RefusedError as error:
                raise RefusedError(f"{fatbin.name}: {_ir_remark(fatbin)}{error}", error.code) from None
            steps += plan.steps
            notes += (Problem(note.code, f"{file.name}: {note.message}") for note in plan.notes)
            if plan.steps:
                needed.add(target)
        if steps:
            _check_table_room(fatbin, steps)
            notes += _spirv_note(file, fatbin)
        tasks += (Task(index, fatbin, step, donors) for step in steps)

    if tasks and file.host and file.host.unsupported:
        raise InputError(f"{file.name} cannot be rewritten: {file.host.unsupported}", "unsupported")
    has_code = any(fatbin.images for fatbin in file.fatbins)
    covered = tuple(target for target in wanted if has_code and target not in needed)
    return FilePlan(file, tuple(tasks), covered, tuple(notes))


def guard_host_dispatch(file: ScannedFile, policy: Policy) -> list[Problem]:
    """Refuse, or warn about, a library whose host code may choose kernels by the GPU's name."""
    if file.host is None:
        return []
    rating = dispatch.rate(file.host, (_original_code(file, n) for n in range(len(file.fatbins))))
    reasons = "; ".join(rating.reasons)
    if rating.level is dispatch.Level.REQUIRED:
        risk = (
            f"{file.name} chooses its kernels by the GPU's name ({reasons}), so on an added GPU it may "
            "report success and compute garbage"
        )
        if Waiver.HOST_DISPATCH not in policy.waivers:
            advice = "Use a build made for the GPU, or accept the risk with --allow host-dispatch"
            raise RefusedError(f"{risk}. {advice}", "host-dispatch")
        return [Problem("host-dispatch", risk)]
    if rating.level is dispatch.Level.ADVISED:
        message = f"{file.name} may act on the GPU's name ({reasons}); check its results on the added GPU"
        return [Problem("host-dispatch", message)]
    return []


def _loadable(images: Sequence[Image]) -> dict[Target, Image]:
    loadable: dict[Target, Image] = {}
    for image in images:
        if target := loadable_target(image):
            loadable.setdefault(target, image)
    return loadable


def _original_code(file: ScannedFile, index: int) -> Iterator[CodeObject]:
    contents = file.fatbins[index].open()
    for image in _loadable(file.originals(index)).values():
        yield read_code_object(contents.source(image))


def _check_not_shadowed(fatbin: Fatbin, wanted: Target) -> None:
    """The runtime takes the first entry that is labelled for the GPU, even if that one cannot load."""
    for image in fatbin.images:
        label = image.label.target
        if label and label.processor == wanted.processor and label.agrees_with(wanted) and image.is_listed:
            target = loadable_target(image)
            if target is None:
                raise RefusedError(
                    f"{fatbin.name}: the entry labelled {label} holds no loadable code for that GPU, and "
                    "the runtime would pick it before anything added; start from an unedited copy",
                    "shadowed",
                )
            if target.serves(wanted):
                return


def _check_table_room(fatbin: Fatbin, steps: Sequence[Step]) -> None:
    ids = [entry.id for entry in fatbin.entries if entry.id != MANIFEST_ID]
    ids += (device_id(step.result) for step in steps)
    if len(ids) >= MAX_ENTRIES or (not fatbin.compression and table_size(ids) > RUNTIME_HEADER_LIMIT):
        raise RefusedError(
            f"{fatbin.name}: its table would have {len(ids)} entries in {table_size(ids)} bytes, and the HIP "
            f"runtime reads only the first {RUNTIME_HEADER_LIMIT}; use a build with fewer targets",
            "table-full",
        )


def _ir_remark(fatbin: Fatbin) -> str:
    kinds = {image.kind for image in fatbin.images}
    if ImageKind.SPIRV in kinds:
        return "it holds SPIR-V, which recent runtimes compile at load time and fatpack does not; "
    return "it holds LLVM bitcode, which fatpack does not compile; " if ImageKind.BITCODE in kinds else ""


def _spirv_note(file: ScannedFile, fatbin: Fatbin) -> list[Problem]:
    if all(image.kind is not ImageKind.SPIRV for image in fatbin.images):
        return []
    message = f"{file.name} holds SPIR-V, which recent runtimes compile at load time; they will now prefer"
    return [Problem("spirv-bypassed", f"{message} the added code")]
