"""Compile the PTX of CUDA files, and compose the copies that run on HIP."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import msgspec

from fatpack import integrity
from fatpack.core.model import Method, Waiver
from fatpack.core.target import Target
from fatpack.drafting.added import TOOL, made_whole
from fatpack.drafting.images import Made, TaskRefusedError, all_made, build_all
from fatpack.execute.jobs import Runner
from fatpack.formats.device import ptx
from fatpack.formats.fatbin import bundle, cuda
from fatpack.formats.fatbin.entry_id import HOST_ID
from fatpack.formats.fatbin.model import MANIFEST_ID, ImageKind
from fatpack.formats.host.linkage import relinked
from fatpack.formats.host.rewrapping import rewrapped
from fatpack.formats.host.tables import read_tables
from fatpack.formats.patchwork import Patchwork, window
from fatpack.formats.source import Piece, align_up, sha256
from fatpack.formats.spool import Spool
from fatpack.manifests.codec import encode_manifest
from fatpack.manifests.schema import SCHEMA_VERSION, Manifest, Port
from fatpack.planning.binaries import Task
from fatpack.planning.porting.hosts import Usage, as_imports
from fatpack.planning.porting.registrations import Registration
from fatpack.planning.porting.subjects import Subject
from fatpack.progress import Progress
from fatpack.recompile import standin
from fatpack.recompile.recipe import Ir, Recipe, Step
from fatpack.rewrite.archives import digest_of
from fatpack.rewrite.compose import compose
from fatpack.rewrite.results import Rewritten
from fatpack.scan.files import scan
from fatpack.scan.model import FileKind, ScannedFile
from fatpack.version import VERSION

_WITHOUT_KERNELS = 75  # The oldest capability of CUDA 13.
_Attempt = tuple[int, frozenset[Waiver]]  # A capability.


@dataclass(frozen=True)
class Compiled:
    subject: Subject
    capability: int
    images: tuple[tuple[Made, ...], ...]  # Of each registration, one for each target.

    @property
    def made(self) -> list[Made]:
        return [image for each in self.images for image in each]

    @property
    def usage(self) -> Usage:
        assert self.subject.usage
        return self.subject.usage


@dataclass(frozen=True)
class Ported:
    new: Rewritten
    stand_ins: dict[str, bytes]  # They go beside it.


def compile_all(
    subjects: Sequence[Subject],
    wanted: Sequence[Target],
    waivers: frozenset[Waiver],
    runner: Runner,
    spool: Spool,
    progress: Progress,
) -> list[Compiled]:
    """Where a file's PTX is refused, its next older is tried."""
    popularity = Counter(it for subject in subjects for it in subject.capabilities)
    attempts = {it: _attempts(it, popularity, waivers) for it in subjects if it.registrations}
    tasks = {subject: list(_tasks(subject, left[0], wanted, spool)) for subject, left in attempts.items()}
    while True:
        try:
            made = all_made(build_all([it for own in tasks.values() for it in own], runner, spool, progress))
            break
        except TaskRefusedError as error:
            subject = next(it for it in tasks if it.name == error.task.whole)
            attempts[subject].pop(0)
            if not attempts[subject]:
                raise
            tasks[subject] = list(_tasks(subject, attempts[subject][0], wanted, spool))
    shown = {subject: left[0][0] for subject, left in attempts.items()}
    lowest = min(shown.values(), default=_WITHOUT_KERNELS)
    return [
        Compiled(
            subject,
            shown.get(subject, min(subject.capabilities, default=lowest)),
            tuple(tuple(islice(made, len(wanted))) for _ in subject.registrations),
        )
        for subject in subjects
    ]


def _attempts(subject: Subject, popularity: Mapping[int, int], waivers: frozenset[Waiver]) -> list[_Attempt]:
    """Files that work together should see one capability. PTX that compiles whole beats any with traps."""
    order = sorted(subject.capabilities, key=lambda it: -popularity[it])
    if Waiver.PARTIAL not in waivers or len(order) == 1:
        return [(it, waivers) for it in order]
    return [*((it, waivers - {Waiver.PARTIAL}) for it in order), (min(order), waivers)]


def _tasks(subject: Subject, attempt: _Attempt, wanted: Sequence[Target], spool: Spool) -> Iterator[Task]:
    capability, waivers = attempt
    for registration in subject.registrations:
        sources = {module: module.source_for(capability) for module in registration.modules}
        notes = filter(None, (cuda.ptx_notes(it.fatbin, it.ptx[source]) for it, source in sources.items()))
        options = " ".join(dict.fromkeys(it.options for it in notes))
        source = max(sources.values(), key=lambda it: it.sm)
        file, index = registration.modules[0].file, registration.modules[0].index
        donors = registration.modules[0].ptx
        if len(sources) > 1:
            text = ptx.joined(it.fatbin.open().content(it.ptx[own]).read() for it, own in sources.items())
            joined = window(subject.name, spool.keep(text))
            fatbin = cuda.describe_lone(joined, ImageKind.PTX, source)
            file, index, donors = ScannedFile(joined, FileKind.PTX, (fatbin,)), 0, {source: fatbin.images[0]}
        for target in wanted:
            recipe = Recipe(Method.RECOMPILE, source, target, True, waivers, Ir.PTX, options)
            yield Task(file, index, Step(target, (recipe,)), donors, whole=subject.name)


def compose_all(compiled: Sequence[Compiled], waivers: Iterable[Waiver], spool: Spool) -> Iterator[Ported]:
    """Files of one CUDA release and one capability get the same stand-ins, and so share their state."""
    groups: dict[tuple[int | None, int], list[Usage]] = {}
    for each in compiled:
        groups.setdefault((each.usage.release, each.capability), []).append(each.usage)
    built = {key: _stand_ins(*key, usages) for key, usages in groups.items()}
    for each in compiled:
        key = each.usage.release, each.capability
        yield _composed(each, built[key], _prefix(*key), tuple(sorted(waivers)), spool)


def _prefix(release: int | None, capability: int) -> str:
    """Under CUDA's own names, a call would go to whichever runtime the process had loaded first."""
    return f"fatpack{hashlib.sha256(f'{VERSION} {release} {capability}'.encode()).hexdigest()[:8]}_"


def _stand_ins(release: int | None, capability: int, usages: Sequence[Usage]) -> dict[str, standin.StandIn]:
    """By the library that each replaces."""
    needed = sorted(
        {name for usage in usages for name in usage.stood_in}, key=lambda it: ("cudart" not in it, it)
    )
    imports = as_imports(sorted({it for usage in usages for it in usage.served}, key=lambda it: it.name))
    failing = sorted({it.name for usage in usages for it in usage.failing})
    built = standin.build(capability, needed, imports, _prefix(release, capability), failing)
    return {name: built[needed[0]] for usage in usages for name in usage.foreign} | built


def _composed(
    compiled: Compiled,
    stand_ins: Mapping[str, standin.StandIn],
    prefix: str,
    waivers: tuple[Waiver, ...],
    spool: Spool,
) -> Ported:
    subject, usage = compiled.subject, compiled.usage
    libraries = {name: stand_ins[name].name for name in usage.libraries}
    files = {stand_ins[name].name: stand_ins[name].content for name in usage.libraries}
    symbols = {it.index: prefix + it.name for it in (*usage.served, *usage.failing)}
    digests = {name: sha256([content]) for name, content in files.items()}
    port = Port(compiled.capability, subject.origin, libraries, digests, tuple(usage.missing), waivers)
    changes = tuple(
        msgspec.structs.replace(image.change, fatbin=index)
        for index, images in enumerate(compiled.images)
        for image in images
    )
    file = subject.file or scan(subject.source)
    checksums = (0,) * len(compiled.images) or integrity.original_checksums(file)
    manifest = Manifest(SCHEMA_VERSION, TOOL, digest_of(subject.source), changes, checksums, None, port=port)
    if subject.registrations and file.host:
        content = rewrapped(file.host, *_bundles(subject.registrations, compiled.images, manifest))
    else:
        content = compose(file, {}, encode_manifest(manifest), spool)
    between = content.as_source(subject.name)
    content = relinked(read_tables(between), libraries, symbols).resolved(between, content)
    return Ported(made_whole(content, manifest), files)


def _bundles(
    registrations: Sequence[Registration], images: Sequence[Sequence[Made]], manifest: Manifest
) -> tuple[Patchwork, dict[int, tuple[int, int]]]:
    """One after the other, and then the manifest's. With what each wrapper is to hold."""
    pieces, places, end = list[Piece](), dict[int, tuple[int, int]](), 0
    for registration, own in zip(registrations, images, strict=True):
        content = bundle.of_entries([(HOST_ID, b""), *(it.entry for it in own)])
        place = end, own[0].recipe.source.sm[0]
        places |= {wrapper.pointer_address: place for wrapper in registration.wrappers}
        pieces += content.at(end)
        end = align_up(end + content.size, bundle.ALIGNMENT)
    carrier = bundle.of_entries([(MANIFEST_ID, encode_manifest(manifest))])
    return Patchwork((*pieces, *carrier.at(end)), end + carrier.size), places
