"""Searching an extent a window at a time."""

import pytest

from fatpack.formats.host.search import find_all
from fatpack.formats.source import CHUNK_SIZE, Extent, Source

NEEDLE = b"\0a\0needle"


@pytest.mark.parametrize("shift", range(len(NEEDLE) + 1))
@pytest.mark.parametrize("tail", [100, CHUNK_SIZE // 2])
def test_each_match_is_found_once_wherever_the_windows_end(shift, tail):
    data = bytearray(3 * CHUNK_SIZE + tail)
    places = [0, 2 * CHUNK_SIZE - shift, len(data) - len(NEEDLE)]
    for at in places:
        data[at : at + len(NEEDLE)] = NEEDLE
    source = Source.of_bytes("data", NEEDLE + data + NEEDLE)
    assert list(find_all(Extent(source, len(NEEDLE), len(data)), NEEDLE)) == places
