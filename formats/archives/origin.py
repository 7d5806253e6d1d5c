"""What an archive was before fatpack first changed it. It carries that note where no unpacker looks."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from fatpack.formats.archives.package import MemberEdits, Repacking
from fatpack.formats.archives.packed_tar import PackedTar
from fatpack.formats.archives.tar_layout import lay_out
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.recompression import Model, Trace
from fatpack.formats.source import Source, sha256
from fatpack.formats.spool import Spool

_MAX_SIZE = 12 << 10


class Origin(msgspec.Struct, frozen=True):
    sha256: str
    traces: dict[str, Trace]  # Of the streams that have been made anew since.

    @classmethod
    def read(cls, note: bytes | None) -> Origin | None:
        """Without it, only the archive's own bytes go unchecked. So a damaged one counts as none."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return msgspec.json.decode(note, type=cls) if note else None
        return None


def new_note(
    source: Source, old: Origin | None, streams: Iterable[tuple[str, Patchwork, int]], how: Repacking
) -> bytes | None:
    """`streams` are about to be made anew. Each has a name, its stored bytes and its plain size."""
    if how.is_undoing:
        return None
    old = old or Origin(sha256(whole(source).chunks()), {})
    traces = {name: Trace.of(stored, size) for name, stored, size in streams if name not in old.traces}
    note = msgspec.json.encode(Origin(old.sha256, old.traces | traces), order="deterministic")
    return note if len(note) <= _MAX_SIZE else msgspec.json.encode(Origin(old.sha256, {}))


def wanted_trace(origin: Origin | None, name: str, how: Repacking) -> Trace | None:
    return origin.traces.get(name) if origin and how.is_undoing else None


def repack_tar(
    old: PackedTar, edits: MemberEdits, spool: Spool, how: Repacking, past: Trace | None, note: bytes | None
) -> Patchwork:
    """The new tar, as it is stored."""
    plain = lay_out(old.tar, edits, note, past.plain_size if past else None)
    if old.codec is None:
        return plain
    return Model.of(old.codec, Patchwork.of(whole(old.stream))).compress(plain, spool, how.jobs, past)
