"""`fatpack compress`: store the same images in fewer bytes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from fatpack.api import arguments
from fatpack.api.arguments import PathLike, Paths, Words
from fatpack.api.report import Changes
from fatpack.core.errors import RefusedError, UsageError
from fatpack.core.model import Problem, Waiver
from fatpack.core.pool import map_in_order
from fatpack.drafting.draft import Draft, Item, open_draft
from fatpack.drafting.reduced import reduced
from fatpack.formats.fatbin import cuda
from fatpack.formats.fatbin.compressed import Codec, Compression
from fatpack.formats.fatbin.model import Fatbin, Format, Image, ImageKind
from fatpack.formats.fatbin.payload import PayloadCodec
from fatpack.formats.source import Extent
from fatpack.formats.spool import Spool
from fatpack.formats.streams import zstd
from fatpack.manifests.schema import Reduction
from fatpack.planning import obstacles
from fatpack.planning.donors import awaits_linking
from fatpack.planning.refusals import licence_bar
from fatpack.progress import Progress, silent
from fatpack.rewrite.archives import digest_of
from fatpack.rewrite.entries import Edit, edited
from fatpack.runtime import (
    COMPRESSION_FLOORS,
    HIDDEN_SPIRV_FLOOR,
    ZSTD_DRIVER,
    Floor,
    Version,
    format_floor,
    linking_of,
)
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import in_sets
from fatpack.scan.loose import is_kernel_file
from fatpack.scan.model import LONE_IMAGES, ScannedFile, code_header
from fatpack.version import VERSION

DEFAULT_LEVEL, _MAX_LEVEL = 15, 22
_NARROW, _WIDE = 2, 3  # The versions of a compressed bundle with 32-bit and 64-bit sizes.
_NARROW_LIMIT = (1 << 32) - (1 << 20)
# What a manifest and its alignment may cost. A smaller gain is not worth a change.
_LEAST_GAIN = 8192


@dataclass(frozen=True)
class Bounds:
    min_rocm: Version | None
    min_driver: Version | None
    level: int

    def allows(self, version: int) -> bool:
        return self.min_rocm is None or COMPRESSION_FLOORS[version].version <= self.min_rocm

    def would_hide_spirv(self, fatbin: Fatbin) -> bool:
        """Unasked, compression does not take from a library the GPUs that only its SPIR-V serves."""
        is_allowed = self.min_rocm is not None and self.min_rocm >= HIDDEN_SPIRV_FLOOR.version
        return _has_spirv(fatbin) and not fatbin.compression and not is_allowed

    @property
    def codec(self) -> PayloadCodec:
        return PayloadCodec.LZ4 if self.min_driver and self.min_driver[0] < ZSTD_DRIVER else PayloadCodec.ZSTD


@dataclass(frozen=True)
class CompressedFile:
    path: str
    output: str
    compression: tuple[str, ...]  # What its changed fat binaries now have.
    fatbins: int  # How many changed.
    size: int  # Of those, before.
    new_size: int
    min_runtime: str | None  # The oldest ROCm that reads the result's formats.
    min_driver: str | None  # The oldest NVIDIA driver that reads its compression. None if any does.


@arguments.system_errors()
def compress(
    paths: Paths,
    *,
    output: PathLike | None = None,
    in_place: bool = False,
    min_rocm: str | None = None,
    min_driver: str | None = None,
    level: int | None = None,
    allow: Words = (),
    exclude: Words = (),
    local_version: str | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Changes[CompressedFile]:
    """The result still loads under `min_rocm` and `min_driver`, as far as compression decides that."""
    bounds, waivers = make_bounds(min_rocm, min_driver, level), arguments.choices(Waiver, allow)
    arguments.check_told_where(output, in_place, dry_run)
    with open_draft(paths, output, exclude, jobs, dry_run, progress, local_version) as draft:
        files = [file for item in draft.items for file in compress_item(draft, item, bounds, waivers)]
        return draft.finish(files, has_work=any(file.fatbins for file in files))


def make_bounds(min_rocm: str | None, min_driver: str | None, level: int | None) -> Bounds:
    if level is not None and not 1 <= level <= _MAX_LEVEL:
        raise UsageError(f"the level must be from 1 to {_MAX_LEVEL}, not {level}")
    driver = None if min_driver is None else arguments.release(min_driver, "driver", "535")
    if driver and driver[0] < 100:
        raise UsageError(f"{min_driver!r} looks like a CUDA version; give the driver's, such as 535")
    rocm = None if min_rocm is None else arguments.release(min_rocm, "ROCm", "6.2")
    return Bounds(rocm, driver, level or DEFAULT_LEVEL)


def compress_item(
    draft: Draft, item: Item, bounds: Bounds, waivers: Collection[Waiver]
) -> list[CompressedFile]:
    files, barred = [], []
    plain = (
        it for it in item.package.inputs if it.kind not in LONE_IMAGES and not it.wrapping and not it.split
    )
    named = in_sets(item.package)
    inputs = [it for it in plain if it in named or not is_kernel_file(it)]
    for done, input in enumerate(inputs):
        draft.progress("compressing", done, len(inputs))
        if bar := licence_bar(input, waivers):
            draft.problems.append(bar)
            continue
        if not bounds.allows(_NARROW) and any(_is_bundle(it) for file in input.files for it in file.fatbins):
            floor = COMPRESSION_FLOORS[_NARROW].release
            barred.append(f"{input.name}: compressed HIP code needs ROCm {floor} or later, above --min-rocm")
        elif any(
            _is_bundle(it) and bounds.would_hide_spirv(it) for file in input.files for it in file.fatbins
        ):
            floor = HIDDEN_SPIRV_FLOOR.release
            problem = (
                f"its bundles with SPIR-V stay plain, since compression hides it from ROCm before {floor}"
            )
            draft.problems.append(Problem("floor", f"{input.name}: {problem}; --min-rocm {floor} allows it"))
        files.append(_compress_input(draft, item, input, bounds, waivers))
    files += (
        _compress_kpack(draft, item, it, bounds) for it in item.package.kpack_parts if it.files[0].kpack
    )
    if barred and len(barred) == len(files) and not any(file.fatbins for file in files):
        raise RefusedError(barred[0], "floor")
    draft.problems += (Problem("floor", f"{message}; it stays as it is") for message in barred)
    return files or [CompressedFile(item.package.name, str(item.destination), (), 0, 0, 0, None, None)]


def _compress_input(
    draft: Draft, item: Item, input: Input, bounds: Bounds, waivers: Collection[Waiver]
) -> CompressedFile:
    rewritten, everything = {}, []
    for index, file in enumerate(input.files):
        edits = _edits(file, bounds, draft.spool, draft.jobs)
        own = [(fatbin, edits.get(number, Edit())) for number, fatbin in enumerate(file.fatbins)]
        everything += own
        obstacles.check_can_rewrite(file, edits)
        if edits and not draft.dry_run:
            report, digest = _report(item, file.name, own, bounds), digest_of(file.source)
            used = tuple({Waiver.VENDOR_LICENSED}.intersection(waivers))
            tools = {"fatpack": VERSION, "zstd": zstd().zstd_version}
            floors = report.min_runtime, report.min_driver
            reduction = Reduction("compress", digest, (), report.compression, *floors, used, tools)
            rewritten[index] = reduced(file, edits, reduction, draft.spool, draft.jobs)
    item.change(input, rewritten)
    total = _report(item, input.name, everything, bounds)
    draft.problems += _floor_warnings(input, total, bounds)
    return total


def _compress_kpack(draft: Draft, item: Item, input: Input, bounds: Bounds) -> CompressedFile:
    """Every runtime that reads an archive reads a compressed one."""
    from fatpack.drafting.kpack.reductions import compress_archive

    size, output = input.source.size, item.output_of(input.name)
    count, new_size = compress_archive(draft, item, input, bounds.level, min(_LEAST_GAIN, size // 4))
    return CompressedFile(
        input.name, output, ("zstd",) * bool(count), count, size * bool(count), new_size, None, None
    )


def _edits(file: ScannedFile, bounds: Bounds, spool: Spool, jobs: int | None) -> dict[int, Edit]:
    """None at all, unless they pay for the manifest or a bound demands them."""

    def edit_of(fatbin: Fatbin) -> Edit:
        if fatbin.format is Format.CUDA:
            edit = _recompressed_entries(fatbin, bounds, spool)
        elif _is_bundle(fatbin) and (compression := _compression_for(fatbin, bounds)):
            edit = Edit(compression=compression)
            edit = replace(edit, result=edited(file, fatbin, edit, spool))
        else:
            return Edit()
        is_smaller = edit.result is not None and edit.result.size < fatbin.stored.size
        return edit if is_smaller or _is_above_bounds(fatbin, bounds) else Edit()

    edits = {index: edit for index, edit in enumerate(map_in_order(edit_of, file.fatbins, jobs)) if edit}
    gain = sum(
        file.fatbins[index].stored.size - edit.result.size for index, edit in edits.items() if edit.result
    )
    is_due = any(_is_above_bounds(file.fatbins[index], bounds) for index in edits)
    return edits if is_due or gain >= min(_LEAST_GAIN, file.source.size // 4) else {}


def _is_bundle(fatbin: Fatbin) -> bool:
    """Bitcode is left alone, since it is a linker that reads it."""
    return fatbin.format is Format.BUNDLE and not awaits_linking(fatbin)


def _compression_for(fatbin: Fatbin, bounds: Bounds) -> Compression | None:
    """The oldest version that every later runtime reads too. A newer one is kept if it is allowed."""
    if bounds.would_hide_spirv(fatbin):
        return None
    is_wide = fatbin.compression is not None and fatbin.compression.version == _WIDE and bounds.allows(_WIDE)
    version = _WIDE if is_wide or any(it.end > _NARROW_LIMIT for it in fatbin.entries) else _NARROW
    return Compression(version, Codec.ZSTD, bounds.level) if bounds.allows(version) else None


def _is_above_bounds(fatbin: Fatbin, bounds: Bounds) -> bool:
    if fatbin.compression:
        return not bounds.allows(fatbin.compression.version)
    return bounds.codec is PayloadCodec.LZ4 and _has_zstd(fatbin)


def _has_spirv(fatbin: Fatbin) -> bool:
    return any(image.kind is ImageKind.SPIRV for image in fatbin.images)


def _has_zstd(fatbin: Fatbin) -> bool:
    return any(image.payload.codec is PayloadCodec.ZSTD for image in fatbin.images)


def _recompressed_entries(fatbin: Fatbin, bounds: Bounds, spool: Spool) -> Edit:
    def smallest(image: Image) -> Extent | None:
        if cuda.is_opaque(fatbin, image.entry):
            return None
        new = cuda.recompressed(fatbin, image, bounds.codec, bounds.level)
        is_barred = image.payload.codec is PayloadCodec.ZSTD and bounds.codec is PayloadCodec.LZ4
        return spool.keep(new) if is_barred or len(new) < image.entry.size else None

    new = {entry: smallest(image) for entry, image in {it.entry: it for it in fatbin.images}.items()}
    contents = fatbin.open()
    return Edit(result=cuda.lay_out([new.get(entry) or contents.extent(entry) for entry in fatbin.entries]))


def _report(item: Item, name: str, edits: Sequence[tuple[Fatbin, Edit]], bounds: Bounds) -> CompressedFile:
    floors: list[Floor] = []
    has_zstd = False
    for fatbin, edit in edits:
        compression = edit.compression or fatbin.compression
        versions = [code.version for image in fatbin.images if (code := code_header(image))]
        floor = format_floor(max(versions, default=0), compression.version if compression else None)
        floors += [floor] if floor else []
        floors += [HIDDEN_SPIRV_FLOOR] if compression and _has_spirv(fatbin) else []
        is_recoded = edit and fatbin.format is Format.CUDA
        has_zstd |= bounds.codec is PayloadCodec.ZSTD if is_recoded else _has_zstd(fatbin)
    changed = [(fatbin, edit) for fatbin, edit in edits if edit]
    return CompressedFile(
        name,
        item.output_of(name),
        tuple(dict.fromkeys(str(edit.compression or bounds.codec) for _, edit in changed)),
        len(changed),
        sum(fatbin.stored.size for fatbin, _ in changed),
        sum(edit.result.size for _, edit in changed if edit.result),
        max(floors).release if floors else None,
        str(ZSTD_DRIVER) if has_zstd else None,
    )


def _floor_warnings(input: Input, result: CompressedFile, bounds: Bounds) -> Iterator[Problem]:
    if result.min_runtime is None:
        return
    needed = tuple(map(int, result.min_runtime.split(".")))
    if bounds.min_rocm and bounds.min_rocm < needed and bounds.allows(_NARROW):
        what = "compressed SPIR-V needs" if needed == HIDDEN_SPIRV_FLOOR.version else "code objects need"
        yield Problem("floor", f"{input.name}: its {what} ROCm {result.min_runtime} in any case")
    majors = [major for file in input.files if file.host and (major := linking_of(file.host).hip_major)]
    if result.fatbins and majors and min(majors) < needed[0]:
        fault = (
            "finds no SPIR-V in" if min(majors) >= COMPRESSION_FLOORS[_NARROW].version[0] else "crashes on"
        )
        problem = f"links libamdhip64.so.{min(majors)}, which {fault} a compressed bundle"
        yield Problem(
            "old-runtime", f"{input.name} {problem}; it now needs HIP {result.min_runtime} or later"
        )
