"""What the load configuration says about control flow. An older one ends early, and the rest is zero."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from fatpack.formats.pe.headers import LOAD_CONFIG, WORD, Headers

GUARD_TABLE = struct.Struct("<QQ")  # Its address, with the base, and its number of rows.
GUARD_TABLE_OFFSET = 0x80
_FIELDS = struct.Struct(f"<{GUARD_TABLE_OFFSET}xQQI52xQ")
_GUARD_CF = 0x4000  # Of the optional header's flags.
_RETPOLINE, _ROW_SIZE_SHIFT = 0x100000, 28  # Of the guard's flags.


@dataclass(frozen=True)
class LoadConfig:
    address: int
    is_guarded: bool  # Under Control Flow Guard, a pointer may lead only to the functions in a table.
    guard_table: int  # Without the base.
    guard_rows: int
    guard_row_size: int
    has_loader_patches: bool  # Windows rewrites its calls of imports, or a part of it is for Arm.


def read_load_config(headers: Headers) -> LoadConfig:
    address = headers.directory(LOAD_CONFIG).address
    start = headers.loaded_at(address, WORD.size)
    place = start and headers.loaded_at(address, min(*WORD.unpack(start.read()), _FIELDS.size))
    table, rows, flags, arm_part = _FIELDS.unpack((place.read() if place else b"").ljust(_FIELDS.size, b"\0"))
    return LoadConfig(
        address=address,
        is_guarded=bool(headers.optional.flags & _GUARD_CF),
        guard_table=table - headers.optional.image_base,
        guard_rows=rows,
        guard_row_size=WORD.size + (flags >> _ROW_SIZE_SHIFT),
        has_loader_patches=bool(flags & _RETPOLINE or arm_part),
    )
