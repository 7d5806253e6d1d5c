"""A damaged file is an error that names it, or is handled consistently. Nothing else may happen."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fatpack.core.errors import InputError, RefusedError
from fatpack.dispatch import rate
from fatpack.formats import elf
from fatpack.formats.host.layout import plan_rewrite
from fatpack.formats.host.reader import read_host
from fatpack.formats.source import Extent, Source
from tests.equipment.host_fixtures import LLD, PAGE, after_steps, assembly

SMALL = '-DBUNDLE_SIZE="5000"'
STYLES = {
    "rela": (["-shared", SMALL, assembly(".globl first")], []),
    "relr": (["-pie", SMALL, *LLD.split(), "-Wl,-z,pack-relative-relocs"], []),
    "fixed": (["-fno-pie", "-no-pie", SMALL], ["patchelf"]),
    "rewritten": (["-shared", SMALL], ["rewrite", "patchelf"]),
    "asker": (
        ["-shared", SMALL, assembly(".pushsection .text\\ncall hipGetDeviceProperties\\n.popsection")],
        [],
    ),
    "object": (["-c", SMALL], []),
}
EXTREMES = [
    0,
    1,
    2,
    7,
    8,
    24,
    0xFF,
    0xFFF,
    PAGE,
    0xFFFF,
    1 << 31,
    (1 << 32) - 1,
    1 << 55,
    1 << 63,
    (1 << 64) - 1,
]


@pytest.fixture(scope="module", params=STYLES)
def sound(request, workshop, tmp_path_factory):
    options, steps = STYLES[request.param]
    return after_steps(
        workshop.build(*options), steps, tmp_path_factory.mktemp("sound") / "file"
    ).path.read_bytes()


def structure(data):
    """The ranges of the bytes that the reader interprets."""
    tables = read_host(Source.of_bytes("sound", data)).hip.tables
    header = tables.header
    ranges = [(0, header.segments_offset + len(tables.segments) * 56 or 64)] * 4
    ranges += [(header.sections_offset, len(tables.sections) * 64)] * 6
    return ranges + [
        (section.offset, section.size)
        for section in tables.sections
        if section.file_size > 8
        if section.type != elf.SHT_PROGBITS or tables.name(section) == ".hipFatBinSegment"
    ]


def check(data):
    try:
        host = read_host(Source.of_bytes("damaged", data))
        if host.fatbin is None:
            return
        rate(host, ())
        moved = {old: n * PAGE for n, old in enumerate(host.hip.bundle_offsets)}
        size = len(moved) * PAGE + 100_000
        layout = plan_rewrite(host, size, moved)
    except (InputError, RefusedError) as error:
        assert str(error).startswith("damaged: ")
        return
    assert layout.fatbin_offset + size <= layout.size
    assert all(
        piece.end <= layout.fatbin_offset or piece.offset >= layout.fatbin_offset + size
        for piece in layout.pieces
    )
    assert all(piece.offset >= 0 and piece.end <= layout.size for piece in layout.pieces)
    if layout.size < 1 << 24:
        output = io.BytesIO(bytes(layout.size))
        for piece in layout.pieces:
            output.seek(piece.offset)
            output.write(piece.content.read() if isinstance(piece.content, Extent) else piece.content)
        result = read_host(Source.of_bytes("rewritten", output.getvalue()))
        assert (result.fatbin.offset, result.fatbin.size) == (layout.fatbin_offset, size)
        assert result.hip.bundle_offsets == tuple(moved.values())


@settings(max_examples=400)
@given(st.data())
def test_mutations(sound, data):
    damaged, ranges = bytearray(sound), structure(sound)
    for _ in range(data.draw(st.integers(1, 3))):
        start, size = data.draw(st.sampled_from(ranges))
        width = data.draw(st.sampled_from([1, 2, 4, 8]))
        at = start + data.draw(st.integers(0, size // width - 1)) * width
        old = int.from_bytes(damaged[at : at + width], "little")
        new = data.draw(st.sampled_from(EXTREMES) | st.integers(-PAGE, PAGE).map(old.__add__))
        damaged[at : at + width] = (new % (1 << 8 * width)).to_bytes(width, "little")
    check(bytes(damaged))


@given(st.data())
def test_every_truncation_is_an_error(sound, data):
    length = data.draw(st.integers(0, 100) | st.integers(0, len(sound) - 1))
    with pytest.raises(InputError, match=r"^cut: at offset 0x"):
        read_host(Source.of_bytes("cut", sound[:length]))


@pytest.mark.parametrize("processor", ["i386", "powerpc64"])
@given(st.data())
def test_mutations_of_other_classes(workshop, processor, data):
    damaged = bytearray(workshop.bare(processor, '-DFATBIN=".rodata"').path.read_bytes())
    for _ in range(3):
        damaged[data.draw(st.integers(-1200, 63))] = data.draw(st.integers(0, 255))
    check(bytes(damaged))
