"""What a rewrite keeps, what it repoints and what it refuses."""

from dataclasses import replace

import lief
import pytest

from fatpack.core.errors import RefusedError
from fatpack.formats import elf
from fatpack.formats.host.layout import plan_rewrite
from fatpack.formats.source import Extent, align_up
from tests.equipment import judges
from tests.equipment.host_fixtures import (
    LLD,
    PAGE,
    SOURCES,
    Binary,
    after_steps,
    assembly,
    copied,
    new_complaints,
    opened,
    printed,
    rewritten,
    write_layout,
)

FIXED = ["-fno-pie", "-no-pie"]
RELR = "-Wl,-z,pack-relative-relocs"
GIB = 1 << 30


def in_data(pointer):
    return assembly(f".pushsection .data\\n.balign 8\\n.quad {pointer}\\n.popsection")


def in_code(instruction):
    return assembly(f".pushsection .text\\n{instruction}\\n.popsection")


def test_clangs_own_wrapper_is_repointed(workshop, tmp_path):
    bundle = tmp_path / "bundle"
    bundle.write_bytes(b"first\0" + bytes(20000))
    options = [
        "-shared",
        "-nogpuinc",
        "-nogpulib",
        "--cuda-host-only",
        "--offload-arch=gfx1030",
        "-no-hip-rt",
    ]
    options += ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(bundle)]
    binary = workshop.build(*options, compiler="clang-22", source=SOURCES / "kernel.hip")
    assert workshop.output(binary) == "first +0\n"
    assert workshop.output(rewritten(binary, tmp_path / "out")) == "new0 +0\n"


def test_addends_kept_in_the_word_are_repointed(workshop, tmp_path):
    """glibc on x86-64 reads no REL relocations, so this one is not run."""
    result = rewritten(workshop.build("-shared", *LLD.split(), "-Wl,-z,rel"), tmp_path / "out")
    parsed = lief.parse(result.path)
    pointer = int.from_bytes(parsed.get_section(".hipFatBinSegment").content[8:16], "little")
    assert bytes(parsed.get_content_from_virtual_address(pointer, 5)) == b"new0\0"


@pytest.mark.parametrize("processor", ["aarch64", "powerpc64le"])
def test_processors_with_64k_pages(workshop, processor, tmp_path):
    binary = workshop.bare(processor)
    result = rewritten(binary, tmp_path / "out")
    parsed = lief.parse(result.path)
    slot = parsed.get_section(".hipFatBinSegment").virtual_address + 8
    (pointer,) = (
        relocation.addend for relocation in parsed.dynamic_relocations if relocation.address == slot
    )
    assert bytes(parsed.get_content_from_virtual_address(pointer, 5)) == b"new0\0"
    free_page = 0
    for load in (segment for segment in parsed.segments if segment.type == lief.ELF.Segment.TYPE.LOAD):
        assert load.alignment == 0x10000 and (load.virtual_address - load.file_offset) % 0x10000 == 0
        assert load.virtual_address >> 16 >= free_page
        free_page = (load.virtual_address + load.virtual_size - 1 >> 16) + 1
    assert not new_complaints(result.path, binary.path)


@pytest.mark.parametrize(
    ("options", "user"),
    [
        (["-shared", in_data("second")], "relocation"),
        (["-shared", in_data("first + 100")], "relocation"),
        (["-shared", RELR, in_data("first + 100")], "relocation"),
        (["-shared", in_data("first\\n.globl first")], "relocation"),
        (
            ["-shared", '-DFLAGS="aw"', assembly(".pushsection .hip_fatbin\\n.quad zeros\\n.popsection")],
            "relocation",
        ),
        (["-shared", in_code("lea second(%rip), %r9")], "code"),
        ([*FIXED, in_code("mov $second, %edi")], "code"),
        ([*FIXED, in_code("movq $first, %rax")], "code"),
        ([*FIXED, in_data("second")], "pointer"),
    ],
)
def test_a_use_without_a_wrapper_is_refused(workshop, options, user, tmp_path):
    with pytest.raises(RefusedError, match=f"the {user} at address 0x[0-9a-f]+ uses the fat binary"):
        rewritten(workshop.build(*options), tmp_path / "out")


def test_an_exported_symbol_inside_a_bundle_is_refused(workshop, tmp_path):
    with pytest.raises(RefusedError, match="middle of a bundle"):
        rewritten(workshop.build("-shared", assembly(".globl inner\\ninner = first + 9")), tmp_path / "out")


def test_symbols_follow_their_bundles(workshop, tmp_path):
    labels = assembly("inner = second + 9\\n.pushsection .hip_fatbin\\nlast:\\n.popsection")
    parsed = lief.parse(rewritten(workshop.build("-shared", labels), tmp_path / "out", bundle_size=5000).path)
    start = parsed.get_section(".hip_fatbin").virtual_address
    symbols = {name: parsed.get_symbol(name) for name in ("first", "second", "inner", "last")}
    found = {name: (symbol.value - start, symbol.size) for name, symbol in symbols.items()}
    assert found == {"first": (0, 8192), "second": (8192, 5000), "inner": (8192, 5000), "last": (13192, 0)}


def test_symbols_with_a_stale_section_index_follow_too(workshop, tmp_path):
    binary = workshop.build("-shared", assembly(".globl first, second"))
    stale = after_steps(binary, ["patchelf", "strip"], tmp_path / "stale")
    parsed = lief.parse(stale.path)
    assert parsed.sections[parsed.get_dynamic_symbol("second").shndx].name != ".hip_fatbin"
    parsed = lief.parse(rewritten(stale, tmp_path / "out").path)
    assert (
        bytes(parsed.get_content_from_virtual_address(parsed.get_dynamic_symbol("second").value, 4))
        == b"new1"
    )


def test_a_note_that_data_points_at_stays_put(workshop, tmp_path):
    note = '.pushsection .note.own, \\"a\\", %note\\n.balign 4\\nnote: .long 0, 0, 1\\n.popsection\\n'
    binary = workshop.build("-pie", assembly(note + ".pushsection .data\\n.quad note\\n.popsection"))
    result = rewritten(binary, tmp_path / "out")
    before, after = lief.parse(binary.path), lief.parse(result.path)
    assert after.get_section(".note.own").virtual_address == before.get_section(".note.own").virtual_address
    assert workshop.output(result) == printed("new0", "new1")


@pytest.mark.parametrize("options", [["-shared"], ["-pie"], FIXED, ["-shared", "-fuse-ld=gold"]])
def test_the_build_id_stays_loaded_in_the_first_page(workshop, options, tmp_path):
    binary = workshop.build(*options)
    judges.run("llvm-objcopy-22", "--strip-sections", rewritten(binary, tmp_path / "out").path)
    (build_id,) = (
        line for line in judges.run("readelf", "-n", binary.path).splitlines() if "Build ID" in line
    )
    assert build_id in judges.run("readelf", "-n", tmp_path / "out")
    assert bytes.fromhex(build_id.split()[-1]) in (tmp_path / "out").read_bytes()[:PAGE]


def test_with_one_free_slot_the_old_bytes_are_zeroed_and_with_none_it_is_refused(workshop, tmp_path):
    options = ["-shared", f"-Wl,-z,noseparate-code,-T,{SOURCES / 'code_first.ld'}"]
    result = rewritten(workshop.build(*options), tmp_path / "out")
    assert workshop.output(result) == printed("new0", "new1")
    assert b"\xa5" * 16 not in result.path.read_bytes()
    with pytest.raises(RefusedError, match="no room for another program header"):
        rewritten(workshop.build(*options, "-Wl,--build-id=none"), tmp_path / "refused")


@pytest.mark.parametrize("steps", [[], ["patchelf"], ["rewrite"], ["rewrite", "patchelf"]])
def test_no_byte_is_lost(workshop, steps, tmp_path):
    """Trailing data and the gaps on both sides of the fat binary are carried over, as extents."""
    binary = after_steps(workshop.build("-shared", "-g"), steps, tmp_path / "in")
    with opened(binary.path) as host:
        fatbin = host.fatbin
    data = bytearray(binary.path.read_bytes() + b"\0\0trailer")
    data[fatbin.offset - 100 : fatbin.offset - 94] = b"hidden"
    data[fatbin.end] = ord("#")
    binary.path.write_bytes(data)
    with opened(binary.path) as host:
        layout = plan_rewrite(host, 200_000, dict(zip(host.hip.bundle_offsets, (0, PAGE), strict=True)))
    lost, patched = bytearray(data), 0
    lost[fatbin.offset : fatbin.end] = bytes(fatbin.size)
    for piece in layout.pieces:
        assert piece.end <= layout.fatbin_offset or piece.offset >= layout.fatbin_offset + 200_000
        if isinstance(piece.content, Extent):
            lost[piece.content.offset : piece.content.end] = bytes(piece.content.size)
        else:
            patched += len(piece.content)
    assert not any(lost) and patched < 1024
    result = rewritten(binary, tmp_path / "out")
    assert result.path.read_bytes().endswith(b"\0\0trailer") and b"hidden" in result.path.read_bytes()


def test_patchelf_and_rewrites_can_alternate(workshop, tmp_path):
    binary = copied(workshop.build("-shared"), tmp_path / "library")
    for round_ in range(1, 9):
        judges.run("patchelf", "--set-rpath", "/x" * 20 * round_, binary.path)
        rewritten(binary, tmp_path / "next", bundle_size=100_000 * round_).path.replace(binary.path)
        assert workshop.output(binary) == printed("new0", "new1")
        with opened(binary.path) as host:
            assert host.source.size - host.fatbin.size < (8 + 3 * round_) * PAGE


@pytest.mark.parametrize("options", [["-shared"], ["-shared", RELR], ["-pie"], FIXED])
def test_sections_and_files_over_4_gib(workshop, options, tmp_path):
    """The files are sparse. The first rewrite moves the section, and the others resize it."""
    binary = workshop.build(*options)
    for name, second in (("huge", 5 * GIB), ("larger", 9 * GIB), ("small", PAGE)):
        with opened(binary.path) as host:
            layout = plan_rewrite(
                host, second + 100, dict(zip(host.hip.bundle_offsets, (0, second), strict=True))
            )
            write_layout(layout, {0: b"near\0", second: name.encode()}, tmp_path / name)
        binary = Binary(tmp_path / name, binary.is_program)
        assert workshop.output(binary) == printed("near", name)
        assert f"{second + 100:06x}" in judges.run("readelf", "-SW", binary.path)
    assert binary.path.stat().st_size < 10 * PAGE


def test_a_section_over_4_gib_is_cut_from_the_middle(workshop, tmp_path):
    huge = tmp_path / "huge"
    with opened(workshop.build("-shared").path) as host:
        layout = plan_rewrite(host, 5 * GIB, dict(zip(host.hip.bundle_offsets, (0, 4 * GIB), strict=True)))
        write_layout(layout, {}, huge)
    append_segment(huge)  # patchelf itself would read the whole file into memory.
    with opened(huge) as host:
        layout = plan_rewrite(host, 6 * GIB, {0: 0, 4 * GIB: 5 * GIB})
        write_layout(layout, {0: b"near\0", 5 * GIB: b"far\0"}, tmp_path / "out")
    assert workshop.output(Binary(tmp_path / "out", is_program=False)) == printed("near", "far")
    assert layout.size < huge.stat().st_size + GIB + 4 * PAGE


def test_a_programs_header_table_at_the_end_keeps_its_offset(workshop, tmp_path):
    """Linux before 5.18 finds the table in memory by its file offset."""
    binary = copied(workshop.build("-pie"), tmp_path / "program")
    offset = append_segment(binary.path, holding_headers=True)
    assert workshop.output(binary) == printed("first", "second")
    result = rewritten(binary, tmp_path / "out")
    assert workshop.output(result) == printed("new0", "new1")
    parsed = lief.parse(result.path)
    assert parsed.header.program_header_offset == parsed.segments[0].virtual_address == offset


def append_segment(path, holding_headers=False):
    """Load one more page after all others, at the address that is its offset, as patchelf does."""
    with opened(path) as host:
        header, size = host.hip.tables.header, host.source.size
        segments = list(host.hip.tables.segments)
    segments.remove(next(segment for segment in segments if segment.type == elf.PT_NOTE))
    last = max(n for n, segment in enumerate(segments) if segment.type == elf.PT_LOAD)
    at = align_up(max(size, segments[last].address + segments[last].memory_size), PAGE)
    segments.insert(last + 1, elf.Segment(elf.PT_LOAD, elf.PF_R, at, at, at, PAGE, PAGE, PAGE))
    if holding_headers:
        header = replace(header, segments_offset=at)
        segments[0] = replace(segments[0], offset=at, address=at, physical_address=at)
    with open(path, "r+b") as stream:
        stream.truncate(at + PAGE)
        stream.write(header.pack())
        stream.seek(header.segments_offset)
        stream.write(elf.pack_table(segments))
    return at


def test_a_segment_of_zeros_may_point_into_the_fat_binary(workshop, tmp_path):
    """A .bss with a segment of its own has no bytes in the file, so any page will do as its offset."""
    binary = rewritten(workshop.build("-shared"), tmp_path / "library")
    with opened(binary.path) as host:
        tables, fatbin = host.hip.tables, host.fatbin
        segments = [segment for segment in tables.segments if segment.type != elf.PT_NOTE]
    last = max(n for n, segment in enumerate(segments) if segment.type == elf.PT_LOAD)
    zeros = elf.Segment(elf.PT_LOAD, elf.PF_R | elf.PF_W, fatbin.offset + 24, GIB + 24, GIB + 24, 0, 8, PAGE)
    segments.insert(last + 1, zeros)
    with open(binary.path, "r+b") as stream:
        stream.seek(tables.header.segments_offset)
        stream.write(elf.pack_table(segments))
    assert workshop.output(rewritten(binary, tmp_path / "out", bundle_size=9)) == printed("new0", "new1")


def test_every_registered_bundle_needs_a_place(workshop):
    with opened(workshop.build("-shared").path) as host, pytest.raises(ValueError, match="needs a place"):
        plan_rewrite(host, PAGE, {0: 0})
