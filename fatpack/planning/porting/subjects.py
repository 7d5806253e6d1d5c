"""The files of a package that a port must change or leave out, each with all that stands in its way."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from fatpack.core.errors import InputError, RefusedError
from fatpack.core.model import Problem, Waiver
from fatpack.core.target import Vendor
from fatpack.core.wording import counted, first_of
from fatpack.formats import elf
from fatpack.formats.archives.tree import Tree
from fatpack.formats.host.hidden import CUDA_SECTION
from fatpack.formats.host.tables import ElfTables, read_tables
from fatpack.formats.source import Source
from fatpack.licences import RESTRICTION, Origin, is_nvidias_tool, nvidia_stem, ptx_origin
from fatpack.planning.porting import hosts
from fatpack.planning.porting.registrations import (
    Module,
    Registration,
    capabilities,
    find_registrations,
    has_more_shared_memory,
)
from fatpack.scan.inputs import Input
from fatpack.scan.members import TEXT_SUFFIXES
from fatpack.scan.model import FileKind, ScannedFile
from fatpack.scan.packages import Package

_OF_ANOTHER_BUILD = ("no-ptx", "cuda-release")
_MAKERS = {
    Origin.NVIDIA: "NVIDIA's compiler made its PTX",
    Origin.UNKNOWN: "its PTX does not say which compiler made it, so NVIDIA's may have",
}


@dataclass(frozen=True)
class Obstacle:
    code: str
    reason: str  # Without the file's name.
    waiver: Waiver | None = None  # The one that lifts it.


@dataclass(frozen=True)
class Wish:
    """The capability that the user wants shown."""

    capability: int
    needs_its_ptx: bool


@dataclass(frozen=True, eq=False)
class Subject:
    """A library or program that uses CUDA. It need not have kernels."""

    source: Source
    path: str | None  # Within its package.
    obstacles: tuple[Obstacle, ...] = ()
    usage: hosts.Usage | None = None
    file: ScannedFile | None = None
    registrations: tuple[Registration, ...] = ()
    capabilities: tuple[int, ...] = ()  # Those that it could be shown, the best first.
    origin: Origin | None = None

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def is_barred(self) -> bool:
        return any(it.waiver is None for it in self.obstacles)


@dataclass
class Survey:
    package: Package
    subjects: list[Subject] = field(default_factory=list)
    nvidias: list[str | None] = field(default_factory=list)  # The members that the copy must not have.
    notes: list[Problem] = field(default_factory=list)


def survey(package: Package, wish: Wish | None = None) -> Survey:
    found = Survey(package, nvidias=list(_nvidias_files(package)))
    inputs = {input.path: input for input in package.inputs if input.path not in found.nvidias}
    for path, input in inputs.items():
        if Vendor.NVIDIA in input.vendors and (reason := _why_no_host(input)):
            if path is None or input.kind is FileKind.PE:
                found.subjects.append(Subject(input.source, path, (reason,)))
            else:
                found.notes.append(Problem("not-ported", f"{input.name}: it stays for NVIDIA's GPUs"))
    for path, tables in _linked_files(package, found.nvidias):
        file = inputs[path].files[0] if path in inputs and Vendor.NVIDIA in inputs[path].vendors else None
        if path in inputs and (manifest := inputs[path].files[0].manifest) and manifest.port:
            reason = Obstacle("ported-already", "it is a port already. Port the original, for all the GPUs")
            found.subjects.append(Subject(tables.source, path, (reason,)))
        elif subject := _subject(tables, path, file, wish):
            found.subjects.append(subject)
        if named := hosts.named_libraries(tables):
            problem = f"it may open {first_of(named, 2)} as it runs, and would get no stand-in for that"
            found.notes.append(Problem("opens-library", f"{tables.source.name}: {problem}"))
    return _without_other_builds(found)


def _nvidias_files(package: Package) -> Iterator[str | None]:
    members = package.members
    named = {it.path for it in package.inputs if any(map(nvidia_stem, it.own_names))}
    if members is None:
        yield from named
        return
    links = members.links if isinstance(members, Tree) else ()
    paths = (it for it in (*members.sizes, *links) if it in named or nvidia_stem(it) or is_nvidias_tool(it))
    yield from (path for path in paths if path not in package.excluded)


def _why_no_host(input: Input) -> Obstacle | None:
    if input.kind is FileKind.PE:
        return Obstacle("windows", "it is for Windows, and the stand-ins for CUDA's libraries are for Linux")
    if input.kind is FileKind.ARCHIVE or ((host := input.files[0].host) and host.is_object):
        return Obstacle("not-linked", "it is not linked yet. Port the library or program that it goes into")
    if input.kind is not FileKind.HOST:
        return Obstacle(
            "no-host-code", "it has kernels and no host code. `fatpack add-target` compiles such PTX"
        )
    return None


def _linked_files(package: Package, skipped: Sequence[str | None]) -> Iterator[tuple[str | None, ElfTables]]:
    scanned = {it.path: it.source for it in package.inputs}
    members = package.members
    for path in scanned if members is None else members.sizes:
        if path in skipped or (path and (path.endswith(TEXT_SUFFIXES) or path in package.excluded)):
            continue
        if members and path and not members.head(path).startswith(elf.ELF64_LITTLE_ENDIAN):
            continue
        source = members.open(path) if members and path and path not in scanned else scanned[path]
        try:
            tables = read_tables(source) if source.read(0, 6) == elf.ELF64_LITTLE_ENDIAN else None
            _ = tables and tables.dynamic
        except InputError:  # Packages hold all sorts of odd files, and the scan has judged this one.
            continue
        is_gpus = tables and tables.header.machine in (elf.EM_CUDA, elf.EM_AMDGPU)
        if tables and tables.header.type in (elf.ET_DYN, elf.ET_EXEC) and not is_gpus:
            yield path, tables


def _subject(
    tables: ElfTables, path: str | None, file: ScannedFile | None, wish: Wish | None
) -> Subject | None:
    subject = Subject(tables.source, path, file=file)
    try:
        registrations = find_registrations(file) if file else ()
        usage = hosts.read_usage(tables, has_kernels=bool(registrations))
        if file and registrations:
            subject = _with_kernels(replace(subject, registrations=registrations), file, wish)
    except RefusedError as error:
        reason = error.message.removeprefix(f"{subject.name}: ")
        return replace(subject, obstacles=(Obstacle(error.code, reason),))
    except InputError:
        if file or any(map(nvidia_stem, tables.dynamic_strings(elf.DT_NEEDED))):
            raise
        return None
    if usage is None:
        return None
    if wish and not registrations:
        subject = replace(subject, capabilities=(wish.capability,))
    if usage.can_raise_shared_memory:
        subject = replace(
            subject, capabilities=tuple(sorted(subject.capabilities, key=has_more_shared_memory))
        )
    return replace(subject, usage=usage, obstacles=(*subject.obstacles, *_gaps(usage)))


def _with_kernels(subject: Subject, file: ScannedFile, wish: Wish | None) -> Subject:
    assert file.host
    if file.host.hip or file.host.unsupported or CUDA_SECTION not in file.host.sections:
        raise RefusedError(file.host.unsupported or "it has HIP code beside its CUDA code", "not-rewritable")
    modules = list(dict.fromkeys(it for each in subject.registrations for it in each.modules))
    if bare := sum(not it.ptx for it in modules):
        where = "" if bare == len(modules) else f" in {bare} of its {counted(len(modules), 'module')}"
        problem = f"it has no PTX{where}, and NVIDIA's machine code cannot serve an AMD GPU"
        return replace(subject, obstacles=(Obstacle("no-ptx", f"{problem}. A build with PTX would help"),))
    shown, obstacles = _showable(modules, wish)
    origin = ptx_origin(file, ((it.fatbin, image) for it in modules for image in it.ptx.values()))
    if origin in _MAKERS:
        obstacles.insert(
            0, Obstacle("vendor-licensed", f"{_MAKERS[origin]}. {RESTRICTION}", Waiver.VENDOR_LICENSED)
        )
    return replace(subject, capabilities=tuple(shown), origin=origin, obstacles=tuple(obstacles))


def _showable(modules: Sequence[Module], wish: Wish | None) -> tuple[list[int], list[Obstacle]]:
    present = capabilities(modules)
    if wish and wish.needs_its_ptx and wish.capability not in present:
        names = first_of([f"compute_{it}" for it in present], 4)
        return [], [
            Obstacle("no-ptx", f"it has no compute_{wish.capability} PTX for --from, but only {names}")
        ]
    wanted = [wish.capability] if wish else present
    if suited := [it for it in wanted if all(module.suits(it) for module in modules)]:
        return suited, []
    problem = (
        f"its host code will see an sm_{wanted[0]}, and some of its PTX is not what it expects there, so "
        "it may launch kernels that do nothing"
    )
    return wanted[:1], [Obstacle("host-dispatch", problem, Waiver.HOST_DISPATCH)]


def _gaps(usage: hosts.Usage) -> Iterator[Obstacle]:
    if usage.lacking:
        problem = f"it calls {first_of(usage.lacking, 8)}, which the stand-ins for CUDA's libraries lack"
        yield Obstacle("missing-calls", problem, Waiver.PARTIAL)
    if libraries := [name for name, imports in usage.foreign.items() if imports]:
        calls = first_of([it.name for it in usage.failing], 3)
        problem = f"it calls {calls}, and there is no stand-in for {' or '.join(libraries)}"
        yield Obstacle("missing-calls", problem, Waiver.PARTIAL)


def _without_other_builds(found: Survey) -> Survey:
    """A package may hold one library for each of several CUDA releases, and needs only one of them."""

    def family(subject: Subject) -> tuple[str, str]:
        folder, name = posixpath.split(subject.path or "")
        return folder, re.sub(r"(?<=cu)(da)?[-_]?[\d_]+", "", name)

    served = {family(it) for it in found.subjects if it.registrations and not it.is_barred}
    for subject in [it for it in found.subjects if it.is_barred and family(it) in served]:
        if (first := subject.obstacles[0]).code in _OF_ANOTHER_BUILD:
            found.subjects.remove(subject)
            lack = "has no such PTX" if first.code == "no-ptx" else "is for another CUDA than 12 or 13"
            found.notes.append(
                Problem("not-ported", f"{subject.name}: this build {lack}, and stays as it is")
            )
    return found
