"""Walk a run of fat binaries, within the limits of one file."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fatpack.formats.fatbin.model import Fatbin
from fatpack.formats.source import CHUNK_SIZE, Extent, Source

MAX_FATBINS = 1 << 16
MAX_FILE_ENTRIES = 1 << 18
# Compressed data may together expand to the allowance, plus this many times its stored size.
MAX_EXPANSION = 256
EXPANSION_ALLOWANCE = 256 << 20
_FIRST_STEP = 4096


class Allowance:
    """How far the compressed data that is yet to come may expand."""

    def __init__(self) -> None:
        self._left = EXPANSION_ALLOWANCE

    def check(self, where: Extent, stored_size: int, plain_size: int) -> None:
        if plain_size > self._left + MAX_EXPANSION * stored_size:
            claim = f"compressed data of {stored_size} bytes claims to expand to {plain_size}"
            limit = f"{EXPANSION_ALLOWANCE >> 20} MiB a file plus {MAX_EXPANSION} times the stored size"
            raise where.source.error(where.offset, f"{claim}; the limit is {limit}", "decompression-bomb")

    def spend(self, where: Extent, stored_size: int, plain_size: int) -> None:
        self.check(where, stored_size, plain_size)
        self._left += MAX_EXPANSION * stored_size - plain_size


def walk(region: Extent, read: Callable[[Extent, Allowance], Fatbin]) -> Iterator[Fatbin]:
    """`read` gives the fat binary that starts an extent. Only zeros may lie between them."""
    source, at, allowance, fatbin_count, entry_count = region.source, region.offset, Allowance(), 0, 0
    while (at := skip_zeros(source, at, region.end)) < region.end:
        fatbin = read(Extent(source, at, region.end - at), allowance)
        fatbin_count, entry_count = (
            fatbin_count + 1,
            entry_count + max(len(fatbin.entries), len(fatbin.images)),
        )
        if fatbin_count > MAX_FATBINS or entry_count > MAX_FILE_ENTRIES:
            raise source.error(
                at, f"a file may hold {MAX_FATBINS} fat binaries and {MAX_FILE_ENTRIES} entries"
            )
        yield fatbin
        at = fatbin.stored.end


def skip_zeros(source: Source, at: int, end: int) -> int:
    step = _FIRST_STEP
    while at < end:
        block = source.read(at, min(step, end - at))
        if block != bytes(len(block)):
            return at + len(block) - len(block.lstrip(b"\0"))
        at, step = at + len(block), min(2 * step, CHUNK_SIZE)
    return end
