"""Compose a kernel file for a new GPU, in the form of the one that it lies beside."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from fatpack.drafting.added import TOOL, made_whole
from fatpack.drafting.draft import Item
from fatpack.drafting.images import Made
from fatpack.formats.fatbin import bundle, compressed, cuda, objects
from fatpack.formats.fatbin.entry_id import is_host_id
from fatpack.formats.fatbin.model import MANIFEST_ID
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Piece, align_up
from fatpack.manifests.codec import encode_manifest
from fatpack.manifests.schema import SCHEMA_VERSION, Manifest
from fatpack.planning.binaries import NewFile
from fatpack.rewrite.archives import digest_of
from fatpack.rewrite.results import Rewritten, wrapped_like
from fatpack.scan.inputs import scan_input
from fatpack.scan.model import LONE_IMAGES, FileKind, ScannedFile


def add_new_files(item: Item, made: Iterable[Made]) -> None:
    by_path: dict[str | None, tuple[NewFile, list[Made]]] = {}
    for image in made:
        new = image.task.new_file
        assert new
        by_path.setdefault(new.path, (new, []))[1].append(image)
    for path, (new, images) in by_path.items():
        file = item.files[path] = wrapped_like(new.model, _file_like(new.model.files[0], images))
        if path and new.model.path and (members := item.package.members):
            item.models[path], item.manifests[path] = new.model.path, file.manifest
            item.new_inputs.append(scan_input(file.content.as_source(members.title(path)), path))


def _file_like(model: ScannedFile, images: Sequence[Made]) -> Rewritten:
    changes = tuple(it.change for it in images)
    manifest = Manifest(SCHEMA_VERSION, TOOL, digest_of(model.source), changes, (0,), None)
    return made_whole(_content(model, images, encode_manifest(manifest)), manifest)


def _content(model: ScannedFile, images: Sequence[Made], manifest: bytes) -> Patchwork:
    if model.kind in LONE_IMAGES:
        assert images[0].image
        return objects.followed_by_manifest(images[0].image, manifest)
    if model.kind is FileKind.CUDA_FATBIN:
        code = cuda.lay_out([it.entry[1] for it in images])
        carrier, at = cuda.lay_out([cuda.manifest_entry(manifest)]), align_up(code.size, cuda.ALIGNMENT)
        pieces: list[Piece] = [*code.at(0), *carrier.at(at)]
        return Patchwork.stack(pieces, at + carrier.size)
    fatbin = model.fatbins[0]
    hosts = [(entry.id, b"") for entry in fatbin.entries if is_host_id(entry.id)]
    plain = bundle.lay_out(fatbin.stored, (), [*hosts, *(it.entry for it in images), (MANIFEST_ID, manifest)])
    return Patchwork.of(compressed.compress(plain, fatbin.compression)) if fatbin.compression else plain
