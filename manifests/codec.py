"""Manifests as JSON."""

from __future__ import annotations

import msgspec

from fatpack.formats.source import Extent
from fatpack.manifests.schema import SCHEMA_VERSION, Manifest

MAX_SIZE = 256 << 20


class _Versioned(msgspec.Struct):
    schema: int


def encode_manifest(manifest: Manifest) -> bytes:
    return msgspec.json.encode(manifest, order="deterministic")


def read_manifest(extent: Extent) -> Manifest:
    source, at = extent.source, extent.offset
    if extent.size > MAX_SIZE:
        raise source.error(at, f"the manifest claims {extent.size} bytes; the limit is {MAX_SIZE >> 20} MiB")
    text = extent.read()
    try:
        version = msgspec.json.decode(text, type=_Versioned).schema
        if version > SCHEMA_VERSION:
            problem = f"the manifest has schema {version}, and this fatpack reads {SCHEMA_VERSION}"
            raise source.error(at, f"{problem}; upgrade fatpack", "unsupported")
        manifest = msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise source.error(at, f"the manifest is damaged: {error}") from None
    if len({(change.fatbin, change.target) for change in manifest.changes}) != len(manifest.changes):
        raise source.error(at, "the manifest is damaged: it lists an image twice")
    return manifest
