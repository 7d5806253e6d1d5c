import pytest

from tests.equipment import rocrand_reference as reference

ONES = 0xFFFFFFFF


@pytest.mark.parametrize(
    ("counter", "key", "block"),
    [
        ([0, 0, 0, 0], [0, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([ONES] * 4, [ONES] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_the_random123_vectors(counter, key, block):
    assert reference.philox_block(counter, key) == block


def test_xorwow_starts_as_marsaglias_does():
    first = [reference.xorwow(reference.XORWOW_NEUTRAL_SEED, 1, offset) for offset in range(3)]
    assert first == [[246875399], [3690007200], [1264581005]]
