"""What `read_host` finds, and what it says of files that it cannot serve."""

from contextlib import nullcontext

import pytest

from fatpack.core.errors import InputError, RefusedError
from fatpack.formats.host.layout import plan_rewrite
from tests.equipment import judges
from tests.equipment.host_fixtures import LLD, SOURCES, assembly, copied, opened

SECOND = 40960  # Where registrant.c's second bundle starts.
FOREIGN = ["i386", "powerpc64", "powerpc"]


@pytest.mark.parametrize(
    "options",
    [
        ["-shared"],
        ["-shared", "-Wl,-z,pack-relative-relocs"],
        ["-shared", *LLD.split()],  # The word itself is 0.
        ["-shared", *LLD.split(), "-Wl,-z,rel"],
        ["-shared", assembly(".globl first, second")],
        ["-fno-pie", "-no-pie"],
        ["-c"],
    ],
)
def test_every_kind_of_pointer_is_followed(workshop, options):
    with opened(workshop.build(*options).path) as host:
        assert host.hip.bundle_offsets == (0, SECOND)
        content = host.fatbin.read()
        assert content.startswith(b"first\0") and content[SECOND:].startswith(b"second\0")
        assert not host.marker and list(host.sections) == [".hip_fatbin"] and host.unsupported is None


def test_only_a_linked_file_of_a_known_processor_is_laid_out(workshop):
    for binary, reason in (
        (workshop.build("-c"), "not a linked file"),
        (workshop.bare("riscv64"), "machine 243"),
    ):
        with opened(binary.path) as host, pytest.raises(RefusedError, match=reason):
            assert host.fatbin.read().startswith(b"first\0")
            plan_rewrite(host, 1 << 20, {offset: offset for offset in host.hip.bundle_offsets})


@pytest.mark.parametrize("processor", ["x86_64", *FOREIGN])
def test_cuda_is_noticed(workshop, processor):
    options = ['-DFATBIN=".nv_fatbin"', '-DWRAPPERS=".nvFatBinSegment"', "-DMAGIC=0x466243B1"]
    outcome = (
        pytest.raises(InputError, match="64-bit little-endian") if processor in FOREIGN else nullcontext()
    )
    with outcome, opened(workshop.bare(processor, *options).path) as host:
        assert host.sections[".nv_fatbin"].bundle_offsets == (0,) and host.fatbin is None


@pytest.mark.parametrize("processor", ["x86_64", *FOREIGN])
def test_a_file_without_gpu_code_has_no_fat_binary(workshop, processor, tmp_path):
    options = ['-DFATBIN=".text"', '-DWRAPPERS=".data"', "-DMAGIC=0", "-D__hipRegisterFatBinary=other"]
    binary = workshop.bare(processor, *options)
    judges.run("llvm-objcopy-22", "--strip-sections", binary.path, tmp_path / "bare")
    for path in (binary.path, tmp_path / "bare"):
        with opened(path) as host:
            assert host.fatbin is None and not host.sections


def test_the_runtime_itself_has_no_fat_binary(workshop):
    with opened(workshop.directory / "libruntime.so") as host:
        assert host.fatbin is None


def test_a_fat_binary_of_another_library_is_not_this_ones(workshop):
    with opened(workshop.bare("x86_64", "-DIMPORTED").path) as host:
        assert host.fatbin is None


def test_a_separate_debug_file_has_no_fat_binary(workshop, tmp_path):
    binary = copied(workshop.build("-shared", "-g"), tmp_path / "library")
    judges.run("objcopy", "--only-keep-debug", binary.path, tmp_path / "gnu")
    judges.run("llvm-objcopy-22", "--only-keep-debug", binary.path, tmp_path / "llvm")
    judges.run("eu-strip", "-f", tmp_path / "elfutils", binary.path)
    for name in ("gnu", "llvm", "elfutils"):
        with opened(tmp_path / name) as host:
            assert host.fatbin is None


@pytest.mark.parametrize("processor", ["x86_64", *FOREIGN])
def test_removed_section_headers_do_not_hide_gpu_code(workshop, processor, tmp_path):
    judges.run("llvm-objcopy-22", "--strip-sections", workshop.bare(processor).path, tmp_path / "bare")
    with pytest.raises(InputError, match="section headers were removed"), opened(tmp_path / "bare"):
        pass


@pytest.mark.parametrize(
    ("processor", "options", "problem"),
    [
        ("x86_64", ['-DFATBIN=".rodata"'], "outside .hip_fatbin"),
        ("x86_64", ['-DFATBIN=".rodata"', '-DWRAPPERS=".data"'], "registered from '.data'"),
        ("x86_64", ["-DMAGIC=7"], "unknown magic"),
        ("x86_64", ["-Wl,--pack-dyn-relocs=android"], "packed form"),
        *((processor, [], "only from 64-bit little-endian") for processor in FOREIGN),
    ],
)
def test_gpu_code_that_cannot_be_read_is_an_error(workshop, processor, options, problem):
    with pytest.raises(InputError, match=problem), opened(workshop.bare(processor, *options).path):
        pass


def test_more_sections_than_the_elf_header_can_count(workshop, tmp_path):
    source = tmp_path / "many.c"
    sections = "".join(f".pushsection .s{n}\\n.byte 1\\n.popsection\\n" for n in range(66000))
    source.write_text(f'#include "{SOURCES}/bare.c"\n__asm__("{sections}");\n')
    with opened(workshop.build("-c", source=source).path) as host:
        assert host.hip.bundle_offsets == (0,) and host.fatbin.read().startswith(b"first\0")
