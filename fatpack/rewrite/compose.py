"""The new content of a file, as pieces: its fat binaries with entries added or removed, and its manifest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from fatpack.formats.fatbin import bundle, cuda
from fatpack.formats.fatbin.model import MANIFEST_ID, Fatbin, Format
from fatpack.formats.fatbin.objects import SECTION_PREFIX
from fatpack.formats.host.layout import plan_rewrite
from fatpack.formats.host.new_section import with_section
from fatpack.formats.host.reader import HostElf, read_host
from fatpack.formats.host.relocatable import NewContent, rewrite_object
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.pe.layout import rewrite_pe, with_own_section
from fatpack.formats.pe.reader import PeFile
from fatpack.formats.source import Extent, Piece, align_up
from fatpack.formats.spool import Spool
from fatpack.manifests.codec import encode_manifest
from fatpack.manifests.schema import Manifest
from fatpack.manifests.undo import make_undo
from fatpack.rewrite.entries import Edit, edited
from fatpack.rewrite.views import Viewed
from fatpack.scan.model import MANIFEST_SECTION, FileKind, ScannedFile
from fatpack.scan.spans import changeable_spans

_MANIFEST_GRAIN = 256
_KEEP_MANIFEST_INSIDE = (FileKind.BUNDLE, FileKind.CODE_OBJECT)

Edits = Mapping[int, Edit]  # By the index of the fat binary.


def compose_with_manifest(
    file: ScannedFile,
    edits: Edits,
    manifest: Manifest,
    original: Patchwork | None,
    spool: Spool,
    viewed: Viewed | None = None,
) -> Patchwork:
    """With a recipe that leads back to `original`, unless a bundle is recompressed on the way."""
    rewritten = {*edits, *([len(file.fatbins) - 1] if file.kind in _KEEP_MANIFEST_INSIDE else [])}
    if original is None or any(file.fatbins[index].compression for index in rewritten):
        return compose(file, edits, encode_manifest(manifest), spool, viewed)

    # The recipe holds offsets that depend on its own size, so grow its room until it fits.
    text, room = b"", 0
    while len(text) > room or not room:
        room = align_up(max(len(text), 1), _MANIFEST_GRAIN)
        draft = compose(file, edits, bytes(room), spool, viewed)
        undo = make_undo(original, file.source, draft, changeable_spans(draft.as_source(file.name)))
        text = encode_manifest(msgspec.structs.replace(manifest, undo=undo))
    return compose(file, edits, text.ljust(room), spool, viewed)


def compose(
    file: ScannedFile, edits: Edits, manifest: bytes | None, spool: Spool, viewed: Viewed | None = None
) -> Patchwork:
    """The file's old manifest is left out."""
    if file.pe:
        return _compose_pe(file, file.pe, edits, manifest, spool, viewed)
    if file.host is None:
        return _compose_bare(file, edits, manifest, spool)
    if file.host.is_object:
        return _compose_object(file, file.host, edits, manifest, spool)
    if not file.host.sections:
        return _compose_without_fatbins(file, file.host, manifest, viewed)
    return _compose_linked(file, file.host, edits, manifest, spool, viewed)


def _compose_bare(file: ScannedFile, edits: Edits, manifest: bytes | None, spool: Spool) -> Patchwork:
    if file.kind not in _KEEP_MANIFEST_INSIDE:
        return _run(file, whole(file.source), edits, manifest, spool).content
    edits = dict(edits)
    for index, fatbin in enumerate(file.fatbins):
        edit = edits.get(index, Edit())
        if fatbin is file.carrier and fatbin.manifest_entry:
            edit = replace(edit, removed=edit.removed | {fatbin.manifest_entry}, result=None)
        if manifest is not None and index == len(file.fatbins) - 1:
            edit = replace(edit, added=(*edit.added, (MANIFEST_ID, manifest)), result=None)
        edits[index] = edit
    return _run(file, whole(file.source), edits, None, spool).content


def _compose_linked(
    file: ScannedFile,
    host: HostElf,
    edits: Edits,
    manifest: bytes | None,
    spool: Spool,
    viewed: Viewed | None,
) -> Patchwork:
    """Each section that changes takes a rewrite of its own. The first section has the manifest."""
    content = viewed.content if viewed else None
    for number, (name, section) in enumerate(host.sections.items()):
        if number and not _is_edited(file, section.content, edits):
            continue
        new = _run(file, section.content, edits, None if number else manifest, spool)
        if number and content:
            current = read_host(content.as_source(file.name))
        else:
            current = (viewed.host if viewed else None) or host
        layout = plan_rewrite(current, new.content.size, new.moved, name)
        rewritten = layout.around(new.content, layout.fatbin_offset)
        content = rewritten if content is None else rewritten.resolved(current.source, content)
    return content or Patchwork.of(whole(file.source))


def _compose_without_fatbins(
    file: ScannedFile, host: HostElf, manifest: bytes | None, viewed: Viewed | None
) -> Patchwork:
    """Its manifest has a section of its own, which stays as zeros once there is none."""
    content = viewed.content if viewed else None
    if manifest is None and file.carrier is None:
        return content or Patchwork.of(whole(file.source))
    current = (viewed.host if viewed else None) or host
    section = _carrier(Format.BUNDLE, file, manifest) if manifest else Patchwork.of(bytes(_MANIFEST_GRAIN))
    rewritten = with_section(current, MANIFEST_SECTION, section)
    return rewritten.resolved(current.source, content) if content else rewritten


def _compose_pe(
    file: ScannedFile,
    image: PeFile,
    edits: Edits,
    manifest: bytes | None,
    spool: Spool,
    viewed: Viewed | None,
) -> Patchwork:
    replaced = {
        section.index: _run(file, section.content, edits, None if number else manifest, spool)
        for number, section in enumerate(image.sections.values())
        if not number or _is_edited(file, section.content, edits)
    }
    current = (viewed.pe if viewed else None) or image
    if image.sections:
        content = rewrite_pe(current, replaced)
    else:
        carrier = _carrier(Format.BUNDLE, file, manifest) if manifest else None
        content = with_own_section(current, MANIFEST_SECTION, carrier)
    return content.resolved(current.headers.source, viewed.content) if viewed and viewed.content else content


def _compose_object(
    file: ScannedFile, host: HostElf, edits: Edits, manifest: bytes | None, spool: Spool
) -> Patchwork:
    tables = host.tables
    assert tables is not None
    index_at = {section.offset: index for index, section in enumerate(tables.sections) if section.file_size}
    replaced: dict[int, NewContent | None] = {
        section.index: _run(file, section.content, edits, None, spool)
        for section in host.sections.values()
        if _is_edited(file, section.content, edits)
    }
    added: list[tuple[str, Patchwork]] = []
    for index, edit in edits.items():
        fatbin = file.fatbins[index]
        if fatbin.format is Format.OFFLOAD and edit:
            replaced[index_at[fatbin.stored.offset]] = NewContent(edited(file, fatbin, edit, spool))
        elif fatbin.format is Format.SECTIONS:
            replaced |= {index_at[entry.offset]: None for entry in edit.removed}
            added += ((SECTION_PREFIX + entry_id, Patchwork.of(content)) for entry_id, content in edit.added)

    old = tables.indices_named(MANIFEST_SECTION)
    replaced |= dict.fromkeys(old)
    if manifest is not None and old:
        replaced[old[0]] = NewContent(_carrier(Format.BUNDLE, file, manifest))
    elif manifest is not None:
        added.append((MANIFEST_SECTION, _carrier(Format.BUNDLE, file, manifest)))
    return rewrite_object(tables, replaced, added)


def _within(file: ScannedFile, region: Extent) -> Sequence[tuple[int, Fatbin]]:
    containers = ((n, it) for n, it in enumerate(file.fatbins) if it.format in (Format.BUNDLE, Format.CUDA))
    return [
        (index, fatbin) for index, fatbin in containers if region.offset <= fatbin.stored.offset < region.end
    ]


def _is_edited(file: ScannedFile, region: Extent, edits: Edits) -> bool:
    return any(edits.get(index) for index, _ in _within(file, region))


def _run(file: ScannedFile, region: Extent, edits: Edits, manifest: bytes | None, spool: Spool) -> NewContent:
    """The fat binaries of a section or a file, one after the other."""
    fatbins = _within(file, region)
    format = fatbins[0][1].format if fatbins else Format.CUDA
    contents = [edited(file, fatbin, edits.get(index, Edit()), spool) for index, fatbin in fatbins]
    if manifest is not None:
        contents.append(_carrier(format, file, manifest))
    pieces: list[Piece] = []
    offsets, end = [], 0
    for content in contents:
        offsets.append(align_up(end, bundle.ALIGNMENT if format is Format.BUNDLE else cuda.ALIGNMENT))
        pieces += content.at(offsets[-1])
        end = offsets[-1] + content.size
    old_offsets = (fatbin.stored.offset - region.offset for _, fatbin in fatbins)
    return NewContent(Patchwork(tuple(pieces), end), dict(zip(old_offsets, offsets, strict=False)))


def _carrier(format: Format, file: ScannedFile, manifest: bytes) -> Patchwork:
    """A fat binary that no wrapper points at: the runtime never sees it, and no strip removes it."""
    if format is Format.CUDA:
        return cuda.lay_out([cuda.manifest_entry(manifest)])
    return bundle.lay_out(whole(file.source), (), [(MANIFEST_ID, manifest)])
