"""Make an entry of an image, and a fat binary of entries, in each format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from fatpack.core.pool import map_in_order
from fatpack.core.target import Target, Vendor
from fatpack.formats.device.cubin import read_cubin
from fatpack.formats.fatbin import bundle, compressed, cuda, offload
from fatpack.formats.fatbin.entry_id import HOST_ID, device_id, id_like
from fatpack.formats.fatbin.model import Entry, Fatbin, Format, Image, ImageKind
from fatpack.formats.fatbin.payload import PayloadCodec
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Extent, Source
from fatpack.formats.spool import Spool
from fatpack.scan.model import FileKind, ScannedFile


@dataclass(frozen=True)
class Edit:
    removed: frozenset[Entry] = frozenset()
    added: tuple[tuple[str, bytes | Extent], ...] = ()  # Each entry's id and bytes.
    compression: compressed.Compression | None = None  # A new one, for a bundle.
    result: Patchwork | None = None  # The fat binary with all of the above done, if it is made already.

    def __bool__(self) -> bool:
        return bool(self.removed or self.added or self.compression or self.result)


def new_entry(fatbin: Fatbin, donor: Image, target: Target, image: bytes) -> tuple[str, bytes]:
    if fatbin.format is Format.CUDA and target.vendor is Vendor.NVIDIA:
        cubin = read_cubin(Source.of_bytes("the new cubin", image))
        notes = cuda.ptx_notes(fatbin, donor)
        return str(target), cuda.cubin_entry(
            cubin, target, _cubin_codec(fatbin, donor), bool(notes and notes.is_debug)
        )
    if fatbin.format is Format.OFFLOAD and donor.kind is not ImageKind.PTX:
        return str(target), offload.entry_like(fatbin.stored, donor.entry, target, image)
    return id_like(donor.entry.id, target) if donor.kind is ImageKind.BITCODE else device_id(target), image


def edited(file: ScannedFile, fatbin: Fatbin, edit: Edit, spool: Spool) -> Patchwork:
    if not edit:
        return Patchwork.of(fatbin.stored)
    if edit.result:
        return edit.result
    contents = fatbin.open()
    kept = [entry for entry in fatbin.entries if entry not in edit.removed]
    added = [content for _, content in edit.added]
    if file.kind is FileKind.PTX:
        return cuda.lay_out([*cuda.ptx_entry(fatbin.stored), *added])
    if fatbin.format is Format.CUDA:
        return cuda.lay_out([*map(contents.extent, kept), *added])
    if fatbin.format is not Format.BUNDLE:
        return offload.lay_out(fatbin.stored, kept, added)
    if file.kind is FileKind.CODE_OBJECT:
        kept.insert(0, Entry(HOST_ID, 0, 0))  # clang-offload-bundler wants one.
    last = max((entry.offset for entry in kept), default=0)
    leaves_gap = any(entry.offset <= last for entry in edit.removed)
    plain = (bundle.close_up if leaves_gap else bundle.lay_out)(contents.plain, kept, edit.added)
    compression = edit.compression or fatbin.compression
    return Patchwork.of(spool.keep(compressed.compress(plain, compression))) if compression else plain


def with_results(
    file: ScannedFile, edits: Mapping[int, Edit], spool: Spool, jobs: int | None
) -> dict[int, Edit]:
    """Compress now, on every core, so that laying the file out costs little however often it is done."""

    def finish(index: int) -> Edit:
        fatbin, edit = file.fatbins[index], edits[index]
        is_slow = edit and (fatbin.compression or edit.compression)
        return replace(edit, result=edited(file, fatbin, edit, spool)) if is_slow else edit

    return dict(zip(edits, map_in_order(finish, edits, jobs), strict=True))


def _cubin_codec(fatbin: Fatbin, donor: Image) -> PayloadCodec | None:
    """As its other cubins, or else as its PTX: a codec that the file lacks could need a newer driver."""
    cubins = (image for image in fatbin.images if image.kind is ImageKind.CUBIN)
    return next(cubins, donor).payload.codec
