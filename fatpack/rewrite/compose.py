"""The new content of a file, as pieces: its bundles with entries added or removed, and its manifest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from fatpack.formats.fatbin import bundle, compressed
from fatpack.formats.fatbin.bundle import ALIGNMENT, Entry
from fatpack.formats.fatbin.entry_id import HOST_ID, MANIFEST_ID
from fatpack.formats.fatbin.fatbin import Fatbin
from fatpack.formats.host.elf import plan_rewrite
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Extent, Piece, align_up
from fatpack.manifests.codec import encode_manifest
from fatpack.manifests.schema import Manifest
from fatpack.manifests.undo import make_undo
from fatpack.rewrite.spool import Spool
from fatpack.scan import FileKind, ScannedFile

_MANIFEST_GRAIN = 256


@dataclass(frozen=True)
class BundleEdit:
    removed: frozenset[Entry] = frozenset()
    added: tuple[tuple[str, bytes | Extent], ...] = ()


Edits = Mapping[int, BundleEdit]  # By the index of the fat binary.


@dataclass(frozen=True)
class Composed:
    content: Patchwork
    span: range  # Where its bundles are.


def compose_with_manifest(
    file: ScannedFile, edits: Edits, manifest: Manifest, original: Patchwork | None, spool: Spool
) -> Patchwork:
    """With a recipe that leads back to `original`, unless a bundle is recompressed on the way."""
    rewritten = {*edits, _carrier_index(file)}
    recompresses = any(fatbin.compression for n, fatbin in enumerate(file.fatbins) if n in rewritten)
    if original is None or recompresses:
        return compose(file, edits, encode_manifest(manifest), spool).content

    # The recipe holds offsets that depend on its own size, so grow its room until it fits.
    text, room = b"", 0
    while len(text) > room or not room:
        room = align_up(max(len(text), 1), _MANIFEST_GRAIN)
        draft = compose(file, edits, bytes(room), spool)
        undo = make_undo(original, file.source, draft.content, draft.span)
        text = encode_manifest(msgspec.structs.replace(manifest, undo=undo))
    return compose(file, edits, text.ljust(room), spool).content


def compose(file: ScannedFile, edits: Edits, manifest: bytes | None, spool: Spool) -> Composed:
    """The file's old manifest is left out."""
    bundles = [
        _edited(file, fatbin, _with_manifest(file, index, edits.get(index, BundleEdit()), manifest), spool)
        for index, fatbin in enumerate(file.fatbins)
    ]
    if file.host and manifest is not None:
        # A bundle that no wrapper points at: the runtime never sees it, and no strip removes it.
        bundles.append(bundle.lay_out(whole(file.source), (), [(MANIFEST_ID, manifest)]))

    offsets, end = [], 0
    for each in bundles:
        offsets.append(align_up(end, ALIGNMENT))
        end = offsets[-1] + each.size

    host_pieces: tuple[Piece, ...] = ()
    start, size = 0, end
    if file.host:
        old_offsets = (fatbin.stored.offset - file.region.offset for fatbin in file.fatbins)
        layout = plan_rewrite(file.host, end, dict(zip(old_offsets, offsets, strict=False)))
        host_pieces, start, size = layout.pieces, layout.fatbin_offset, layout.size
    host = Patchwork.stack(host_pieces, size)
    pieces = [piece for at, each in zip(offsets, bundles, strict=True) for piece in each.at(start + at)]
    content = Patchwork((*host.between(0, start), *pieces, *host.between(start + end, size)), size)
    return Composed(content, range(start, start + end))


def _carrier_index(file: ScannedFile) -> int | None:
    return None if file.host else len(file.fatbins) - 1


def _with_manifest(file: ScannedFile, index: int, edit: BundleEdit, manifest: bytes | None) -> BundleEdit:
    fatbin = file.fatbins[index]
    if fatbin is file.carrier and fatbin.manifest_entry:
        edit = replace(edit, removed=edit.removed | {fatbin.manifest_entry})
    if manifest is not None and index == _carrier_index(file):
        edit = replace(edit, added=(*edit.added, (MANIFEST_ID, manifest)))
    return edit


def _edited(file: ScannedFile, fatbin: Fatbin, edit: BundleEdit, spool: Spool) -> Patchwork:
    if not edit.added and not edit.removed:
        return Patchwork.of(fatbin.stored)
    kept = [entry for entry in fatbin.entries if entry not in edit.removed]
    if file.kind is FileKind.CODE_OBJECT:
        kept.insert(0, Entry(HOST_ID, 0, 0))  # clang-offload-bundler wants one.
    plain = bundle.lay_out(fatbin.open().plain, kept, edit.added)
    if fatbin.compression is None:
        return plain
    return Patchwork.of(spool.keep(compressed.compress(plain, fatbin.compression)))
