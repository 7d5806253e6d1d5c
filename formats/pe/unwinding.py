"""The exception directory, which gives each function's unwind record and so says where it lies.

Windows searches it by halves, so its rows are in order. A function that leaves the stack alone has no row.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from fatpack.formats.pe.headers import EXCEPTIONS, Headers

ROW = struct.Struct("<III")  # Where a piece of code starts and ends, and where its record is.
_CONTINUES = 4 << 3  # In a record's first byte: the piece belongs to another's function.


@dataclass(frozen=True)
class Functions:
    headers: Headers
    rows: Sequence[tuple[int, int, int]]

    def at(self, address: int) -> range | None:
        """Microsoft's compiler gives one function several rows, which follow one another."""
        first = last = self._following(address) - 1
        if first < 0 or address >= self.rows[first][1]:
            return None
        while self._is_joined(first):
            first -= 1
        while self._is_joined(last + 1):
            last += 1
        return range(self.rows[first][0], self.rows[last][1])

    def next_start(self, address: int) -> int | None:
        position = self._following(address)
        return self.rows[position][0] if position < len(self.rows) else None

    def _following(self, address: int) -> int:
        return bisect_right(self.rows, address, key=lambda row: row[0])

    def _is_joined(self, position: int) -> bool:
        if not 0 < position < len(self.rows) or self.rows[position - 1][1] != self.rows[position][0]:
            return False
        record = self.headers.loaded_at(self.rows[position][2], 1)
        return bool(record and record.read()[0] & _CONTINUES)


def read_functions(headers: Headers) -> Functions:
    directory = headers.directory(EXCEPTIONS)
    size = directory.size // ROW.size * ROW.size
    place = headers.loaded_at(directory.address, size)
    if size and place is None:
        raise headers.source.error(headers.directories_offset, "the exception directory is not in the file")
    return Functions(headers, list(ROW.iter_unpack(place.read() if place else b"")))
