"""The index of a file's unwind records (.eh_frame_hdr), which also says where each function starts.

pyelftools reads only the records themselves, which takes it six seconds on rocSPARSE.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from elftools.elf.enums import ENUM_P_TYPE_BASE

from fatpack.formats import elf
from fatpack.formats.host.tables import ElfTables

PT_GNU_EH_FRAME = ENUM_P_TYPE_BASE["PT_GNU_EH_FRAME"]
COUNT_OFFSET = 8
# Version 1, and the encodings that every linker uses: 32 bits, relative to the field or to the index.
_USUAL_START = b"\x01\x1b\x03\x3b"
_HEADER, ROW = struct.Struct("<4siI"), struct.Struct("<ii")
_RANGE = struct.Struct("<8xiI")  # Of a record: where its code starts, and how long it is.


@dataclass(frozen=True)
class FrameIndex:
    tables: ElfTables
    address: int
    records: int  # The address of .eh_frame.
    rows: Sequence[tuple[int, int]]  # The address of each function and of its record, in order.

    def function_at(self, address: int) -> range | None:
        position = bisect_right(self.rows, address, key=lambda row: row[0])
        if not position:
            return None
        start, record = self.rows[position - 1]
        place = self.tables.loaded_at(record, _RANGE.size)
        distance, size = _RANGE.unpack(place.read()) if place else (0, 0)
        is_known = record + COUNT_OFFSET + distance == start and address < start + size
        return range(start, start + size) if is_known else None

    def moved(self, address: int, spare: Sequence[tuple[int, int]]) -> bytes:
        """The index for another address, with `spare` rows that its count leaves out."""
        return pack_index(address, self.records, self.rows, spare)


def pack_index(
    address: int, records: int, rows: Sequence[tuple[int, int]], spare: Sequence[tuple[int, int]] = ()
) -> bytes:
    header = _HEADER.pack(_USUAL_START, records - address - len(_USUAL_START), len(rows))
    return header + b"".join(ROW.pack(start - address, record - address) for start, record in (*rows, *spare))


def frame_index(tables: ElfTables) -> elf.Segment | None:
    return next((it for it in tables.segments if it.type == PT_GNU_EH_FRAME and it.file_size), None)


def read_frame_index(tables: ElfTables) -> FrameIndex | None:
    """None if there is none, or it is not of the usual kind."""
    segment = frame_index(tables)
    if segment is None or segment.file_size < _HEADER.size:
        return None
    start, distance, count = tables.source.unpack(_HEADER, segment.offset, "the frame index")
    if start != _USUAL_START or _HEADER.size + count * ROW.size > segment.file_size:
        return None
    base, rows = segment.address, tables.source.read(segment.offset + _HEADER.size, count * ROW.size)
    return FrameIndex(
        tables, base, base + len(start) + distance, [(base + a, base + b) for a, b in ROW.iter_unpack(rows)]
    )
