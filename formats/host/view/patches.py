"""Small changes to a linked file, placed so that they can be found again after strip and patchelf."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Annotated

import msgspec

from fatpack.formats import elf
from fatpack.formats.host.device_queries import Tables
from fatpack.formats.host.frames import frame_index
from fatpack.formats.host.tables import ElfTables
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Extent, Piece

_MAX_SIZE = 64 << 20


class Anchor(IntEnum):
    """Code never moves. The loader's tables may, but keep their order."""

    ADDRESS = 0
    SYMBOLS = elf.DT_SYMTAB
    RELOCATIONS = elf.DT_RELA
    FRAME_INDEX = -1
    PE_HEADER = -2


class Patch(msgspec.Struct, frozen=True, array_like=True):
    anchor: Anchor
    offset: int
    old: bytes
    new: bytes


_Patches = Annotated[list[Patch], msgspec.Meta(max_length=1 << 20)]


def place_of(tables: Tables, patch: Patch) -> Extent | None:
    if not isinstance(tables, ElfTables):
        find = {Anchor.ADDRESS: tables.loaded_at, Anchor.PE_HEADER: tables.in_header}.get(patch.anchor)
        return find(patch.offset, len(patch.old)) if find else None
    if patch.anchor is Anchor.FRAME_INDEX:
        base = segment.address if (segment := frame_index(tables)) else None
    else:
        base = 0 if patch.anchor is Anchor.ADDRESS else tables.dynamic_value(patch.anchor)
    return None if base is None else tables.loaded_at(base + patch.offset, len(patch.old))


def is_applied(tables: Tables, patch: Patch) -> bool:
    place = place_of(tables, patch)
    return place is not None and place.read() == patch.new


def patched(tables: Tables, patches: Iterable[Patch], others: Iterable[Piece] = ()) -> Patchwork:
    """A patch is made only where its old bytes are."""
    places = ((place_of(tables, patch), patch) for patch in patches)
    pieces = [
        Piece(place.offset, patch.new) for place, patch in places if place and place.read() == patch.old
    ]
    pieces.sort(key=lambda piece: piece.offset)
    return Patchwork.stack([Piece(0, whole(tables.source)), *pieces, *others], tables.source.size)


def reverse(patch: Patch) -> Patch:
    return Patch(patch.anchor, patch.offset, patch.new, patch.old)


def encode(patches: Sequence[Patch]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(patches))


def decode(packed: bytes, tables: Tables) -> list[Patch]:
    try:
        plain = zlib.decompressobj().decompress(packed, _MAX_SIZE)
        patches: list[Patch] = msgspec.msgpack.decode(plain, type=_Patches)
        if all(len(patch.old) == len(patch.new) for patch in patches):
            return patches
    except (zlib.error, msgspec.DecodeError, RecursionError):
        pass
    raise tables.source.error(0, "the manifest is damaged: its host view cannot be read")
