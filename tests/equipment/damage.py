"""Hypothesis strategies that spoil a sound file."""

from hypothesis import strategies as st

_EXTREMES = [bytes(8), b"\xff" * 8, b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\0\x80"]


@st.composite
def mutated(draw, sound, places=None):
    """`sound` with a few bytes overwritten, at `places` or anywhere."""
    result = bytearray(sound)
    values = st.one_of(st.binary(min_size=1, max_size=2), st.sampled_from(_EXTREMES))
    edits = st.tuples(st.sampled_from(places or range(len(sound))), values)
    for offset, value in draw(st.lists(edits, min_size=1, max_size=4)):
        result[offset : offset + len(value)] = value
    return bytes(result[: len(sound)])
