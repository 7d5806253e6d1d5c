"""`fatpack port`: a copy of a CUDA library, program or package that runs on HIP."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from fatpack.api import arguments
from fatpack.api.arguments import PathLike, Paths, Words
from fatpack.api.report import Changes
from fatpack.core.errors import UsageError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted, first_of
from fatpack.drafting.draft import Draft, Item, open_draft
from fatpack.drafting.ports import Compiled, Ported, compile_all, compose_all
from fatpack.execute.cache import chosen_cache
from fatpack.execute.jobs import Runner, open_runner
from fatpack.execute.rehearsal import open_rehearsal
from fatpack.formats.archives.requirements import without_requirements
from fatpack.formats.archives.wheel import Wheel
from fatpack.formats.patchwork import Patchwork
from fatpack.licences import nvidia_stem
from fatpack.names import parse_target, parse_targets
from fatpack.operations.add_target import Addition, notices, runtime_floor, said_once, sum_up
from fatpack.planning.porting import refusals
from fatpack.planning.porting.registrations import has_more_shared_memory
from fatpack.planning.porting.subjects import Survey, Wish, survey
from fatpack.planning.runtimes import Need, RuntimeSurvey
from fatpack.progress import Progress, silent
from fatpack.recompile.ptx.hollows import HOLLOW
from fatpack.rewrite.results import as_it_is

# By a library's stem, where that is not also the name in NVIDIA's wheels.
_COMPONENTS = {"cudart": ("cudart", "runtime"), "cublasLt": ("cublas",), "cufftw": ("cufft",), "cuda": ()}


@dataclass(frozen=True)
class PortedFile:
    path: str
    output: str
    capability: int  # That its host code is shown: 75 for sm_75.
    added: tuple[Addition, ...]
    replaced: tuple[str, ...]  # NVIDIA's libraries, which it no longer needs.
    stand_ins: tuple[str, ...]  # The names of the files beside it that replace them. Empty in a dry run.
    missing: tuple[str, ...]  # The functions that fail when it calls them.
    hollow: tuple[str, ...]  # The kernels that do nothing in its PTX, or only abort.


@dataclass(frozen=True)
class Ports(Changes[PortedFile]):
    left_out: tuple[str, ...] = ()  # NVIDIA's libraries.
    dropped_requirements: tuple[str, ...] = ()  # Of wheels.


@arguments.system_errors()
def port(
    paths: Paths,
    targets: Words,
    *,
    output: PathLike,
    source: str | None = None,
    capability: str | None = None,
    allow: Words = (),
    exclude: Words = (),
    local_version: str | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    cache: bool | PathLike = True,
    progress: Progress = silent,
) -> Ports:
    """Write copies of `paths` that run on the AMD GPUs `targets`, into the directory `output`.

    `source` names the PTX to compile, or `capability` what the host code is to see, such as "7.5".
    If anything is refused, nothing is written.
    """
    wanted, waivers = parse_targets(arguments.words(targets)), arguments.choices(Waiver, allow)
    refusals.check_targets(wanted)
    wish = _wish(source, capability)
    folder = os.fspath(output) and os.path.join(output, "")
    with open_draft(paths, folder, exclude, jobs, dry_run, progress, local_version) as draft:
        for item in filter(lambda it: it.is_in_place, draft.items):
            raise UsageError(f"a port cannot be undone, so -o must not lead to {item.package.name} itself")
        surveys = [survey(item.package, wish) for item in draft.items]
        subjects = [subject for each in surveys for subject in each.subjects]
        if draft.items:
            refusals.check_has_work(surveys)
        refusals.check_obstacles(subjects, waivers)
        with _open_compiler(draft, cache) as runner:
            compiled = compile_all(subjects, wanted, waivers, runner, draft.spool, progress)
        items = {
            subject: item for item, it in zip(draft.items, surveys, strict=True) for subject in it.subjects
        }
        ported = [None] * len(compiled) if dry_run else list(compose_all(compiled, waivers, draft.spool))
        files = [_put(draft, items[it.subject], it, new) for it, new in zip(compiled, ported, strict=True)]
        _stage_lone_stand_ins(draft, Path(folder), compiled, ported)
        dropped = [it for pair in zip(draft.items, surveys, strict=True) for it in _drop_requirements(*pair)]
        left_out = _leave_out(draft, surveys)
        draft.problems += (note for each in surveys for note in each.notes)
        draft.problems += _runtime_warnings(files, wanted)
        changes = draft.finish(files, has_work=bool(files))
    return Ports(
        **vars(changes), left_out=tuple(left_out), dropped_requirements=tuple(dict.fromkeys(dropped))
    )


def _wish(source: str | None, capability: str | None) -> Wish | None:
    if source is not None and capability is not None:
        raise UsageError("the capability chooses the PTX, so give --from or --capability, not both")
    if (name := capability if source is None else source) is None:
        return None
    if (gpu := parse_target(name)).vendor is not Vendor.NVIDIA:
        raise UsageError(f"{gpu} is an AMD GPU, and this names one of NVIDIA's, as 7.5 or compute_75 does")
    return Wish(gpu.sm[0], needs_its_ptx=source is not None)


def _open_compiler(draft: Draft, cache: bool | PathLike) -> AbstractContextManager[Runner]:
    return open_rehearsal() if draft.dry_run else open_runner(draft.jobs, chosen_cache(cache))


def _put(draft: Draft, item: Item, compiled: Compiled, ported: Ported | None) -> PortedFile:
    subject, usage, made = compiled.subject, compiled.usage, compiled.made
    if ported:
        item.files[subject.path] = ported.new
    if ported and subject.path:
        item.manifests[subject.path] = ported.new.manifest
        for name, content in ported.stand_ins.items():
            item.create(
                posixpath.join(posixpath.dirname(subject.path), name), Patchwork.of(content), subject.path
            )
    added = sum_up([it.task for it in made] if any(it.untried for it in made) else made)
    draft.problems += (*notices(subject.name, added), *said_once(subject.name, made))
    if usage.missing:
        problem = (
            f"its calls of {counted(len(usage.missing), 'function')} will fail: {first_of(usage.missing)}"
        )
        draft.problems.append(Problem("missing-calls", f"{subject.name}: {problem}"))
    if any(it.waiver is Waiver.HOST_DISPATCH for it in subject.obstacles):
        problem = "its host code may launch kernels that do nothing in the PTX that was compiled"
        draft.problems.append(Problem("host-dispatch", f"{subject.name}: {problem}"))
    if made and usage.can_raise_shared_memory and has_more_shared_memory(compiled.capability):
        problem = "it may ask for more shared memory than an AMD GPU's 64 KiB, and such a launch fails"
        draft.problems.append(Problem("shared-memory", f"{subject.name}: {problem}"))
    hollow = dict.fromkeys(name for it in made for name in it.change.warnings.get(HOLLOW.code, ()))
    return PortedFile(
        path=subject.name,
        output=item.output_of(subject.name),
        capability=compiled.capability,
        added=added,
        replaced=usage.libraries,
        stand_ins=tuple(ported.stand_ins if ported else ()),
        missing=tuple(usage.missing),
        hollow=tuple(hollow),
    )


def _stage_lone_stand_ins(
    draft: Draft, folder: Path, compiled: Sequence[Compiled], ported: Sequence[Ported | None]
) -> None:
    lone = (new for it, new in zip(compiled, ported, strict=True) if new and it.subject.path is None)
    for name, content in {name: content for new in lone for name, content in new.stand_ins.items()}.items():
        draft.transaction.stage_new(folder / name, as_it_is(Patchwork.of(content)))


def _drop_requirements(item: Item, found: Survey) -> list[str]:
    """On NVIDIA's wheels of the libraries that are no longer needed."""
    wheel = item.package.members
    stems = {nvidia_stem(name) or "" for it in found.subjects if it.usage for name in it.usage.libraries}
    components = [name.lower() for stem in stems for name in _COMPONENTS.get(stem, (stem,))]
    if not isinstance(wheel, Wheel) or not components:
        return []
    projects = re.compile(rf"nvidia-(cuda-)?({'|'.join(components)})(-cu\d+)?")
    text, dropped = without_requirements(
        wheel.metadata(), projects, [f"cuda-toolkit[{it}]" for it in components]
    )
    if dropped:
        item.files[wheel.metadata_name] = as_it_is(Patchwork.of(text))
    return dropped


def _leave_out(draft: Draft, surveys: Sequence[Survey]) -> list[str]:
    names = []
    for item, found in zip(list(draft.items), surveys, strict=True):
        for path in found.nvidias:
            if path and item.package.members:
                item.remove(path)
                names.append(item.package.members.title(path))
            else:
                draft.items.remove(item)
                names.append(item.package.name)
    return names


def _runtime_warnings(files: Sequence[PortedFile], wanted: Sequence[Target]) -> Iterator[Problem]:
    runtimes = RuntimeSurvey()
    for gpu in wanted:
        runtimes.note_need(Need(gpu, runtime_floor((it for file in files for it in file.added), gpu)))
        yield from runtimes.warnings(gpu)
