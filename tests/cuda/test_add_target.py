"""Adding NVIDIA targets to real and built libraries. Nothing here needs a GPU."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fatpack.core.errors import RefusedError
from fatpack.recompile.cuda.options import safe_options
from tests.equipment import corpus, cuda_builds, hip_builds, host_fixtures, judges
from tests.equipment.command import fatpack, problems, report
from tests.equipment.cuda_builds import PLAIN, RELOCATABLE, dump, fatbinary, ptx
from tests.equipment.mock_gpu.build import hip_link_options
from tests.judges.samples import vendor_images

EXPERIMENTAL = "--allow", "experimental"


def copy(path, directory):
    return Path(shutil.copy(path, directory))


def container(directory, *images, options=()):
    (directory / "k.fatbin").write_bytes(fatbinary(images, *options))
    return directory / "k.fatbin"


def new_cubins(path, original):
    return [each for each in dump(path, "cubin") if each not in dump(original, "cubin")]


def registered(library):
    """The first bytes of what each wrapper points at, once the loader has relocated them."""
    script = """
import ctypes, sys
from elftools.elf.elffile import ELFFile
section = ELFFile(open(sys.argv[1], "rb")).get_section_by_name(".nvFatBinSegment")
base = ctypes.c_size_t.from_address(ctypes.CDLL(sys.argv[1])._handle).value
for wrapper in range(base + section["sh_addr"], base + section["sh_addr"] + section["sh_size"], 24):
    start = ctypes.c_size_t.from_address(wrapper + 8).value
    print(ctypes.string_at(start, 16 + ctypes.c_size_t.from_address(start + 8).value).hex())
"""
    return list(map(bytes.fromhex, judges.run(sys.executable, "-c", script, library).split()))


@pytest.mark.quick_share(1)
@pytest.mark.parametrize(("arguments", "count"), [(PLAIN, 1), (RELOCATABLE, 2)], ids=["plain", "rdc"])
def test_a_library_gets_nvccs_own_code_where_its_wrappers_point(arguments, count, tmp_path):
    built = cuda_builds.build(75, *arguments)
    library = copy(built, tmp_path)
    (added,) = report("add-target", library, "RTX 4090")["files"][0]["added"]
    assert (added["target"], added["source"], added["fatbins"], added["min_driver"]) == (
        "sm_89",
        "sm_75",
        count,
        "580",
    )
    native = dump(cuda_builds.build(75, *arguments, code="sm_89"), "cubin")
    assert all(
        code_of(image, tmp_path) in [code_of(it, tmp_path) for _, it in native]
        for _, image in new_cubins(library, built)
    )
    targets = []
    for number, data in enumerate(registered(library)):
        (tmp_path / f"{number}.fatbin").write_bytes(data)
        targets += [target for target, _ in dump(tmp_path / f"{number}.fatbin", "cubin")]
    assert targets.count("sm_89") == count
    assert host_fixtures.new_complaints(library, built) == []
    fatpack("verify", library)
    assert report("add-target", library, "sm_89")["status"] == "nothing-to-do"
    fatpack("restore", library)
    assert library.read_bytes() == built.read_bytes()


def code_of(cubin, directory):
    (directory / "cubin").write_bytes(cubin)
    sections = judges.run("llvm-readelf-22", "--sections", "--wide", directory / "cubin").split()
    dumps = [f"--hex-dump={name}" for name in sections if name.startswith(".text.")]
    return judges.run("llvm-readelf-22", "--file-header", *dumps, directory / "cubin").partition("Hex dump")[
        2
    ]


@pytest.mark.parametrize("name", ["k.o", "k.a"])
def test_objects_and_archives_link_afterwards(name, tmp_path):
    arguments = PLAIN if name == "k.o" else RELOCATABLE
    path = copy(cuda_builds.build(75, *arguments, name=name), tmp_path)
    fatpack("add-target", path, "sm_90")
    command = [
        judges.nvidia_tool("nvcc"),
        "-shared",
        "-arch=sm_90",
        f"-L{judges.cuda_home() / 'lib'}",
        "-Xcompiler=-fPIC",
    ]
    judges.run(*command, "-Xlinker=--undefined=run", path, "-o", tmp_path / "linked.so")
    kernels = [image for target, image in dump(tmp_path / "linked.so", "cubin") if target == "sm_90"]
    assert any(b"_Z4fillPf" in image for image in kernels) and ctypes.CDLL(tmp_path / "linked.so").run


@pytest.mark.parametrize("steps", ["strip patchelf", "patchelf strip"])
def test_it_survives_packaging(steps, tmp_path):
    library = copy(cuda_builds.build(75, *RELOCATABLE), tmp_path)
    fatpack("add-target", library, "sm_90")
    before = registered(library)
    for step in steps.split():
        judges.run(*host_fixtures.TOOLS[step], library)
    fatpack("verify", library)
    assert registered(library) == before
    assert "inexact" in problems(report("restore", library))
    assert registered(library) == registered(cuda_builds.build(75, *RELOCATABLE))


@pytest.mark.quick_share(1)
@pytest.mark.parametrize(
    ("package", "pattern", "target", "count", "options"),
    [
        ("torchvision", "_C_stable.so", "sm_110", 7, EXPERIMENTAL),
        pytest.param("bitsandbytes", "*cuda130.so", "sm_110", 6, EXPERIMENTAL, marks=pytest.mark.slow),
        ("bitsandbytes", "*cuda118.so", "sm_120", 6, ()),
    ],
)
def test_cuobjdump_reads_a_rewritten_library(package, pattern, target, count, options, tmp_path):
    original = corpus.file(package, pattern)
    library = copy(original, tmp_path)
    fatpack("add-target", library, target, *options)
    before, after = dump(original, "cubin"), dump(library, "cubin")
    assert (
        sorted(each for each in after if each[0] != target) == sorted(before)
        and len(after) == len(before) + count
    )
    assert dump(library, "ptx") == dump(original, "ptx")
    fatpack("restore", library)
    assert library.read_bytes() == original.read_bytes()


def test_both_vendors_in_one_file(tmp_path):
    hip = hip_builds.build("clang", "gfx1030", "-c", "-Drun=run_hip")
    library, runtime = tmp_path / "both.so", judges.cuda_home() / "lib" / "libcudart_static.a"
    judges.run(
        "g++",
        "-shared",
        hip,
        cuda_builds.build(75, *PLAIN, name="k.o"),
        runtime,
        *hip_link_options(),
        "-o",
        library,
    )
    original = library.read_bytes()
    assert [it["target"] for it in report("add-target", library, "gfx1100,sm_90")["files"][0]["added"]] == [
        "gfx1100",
        "sm_90",
    ]
    (data,) = registered(library)
    assert dump(library, "cubin")[-1][1] in data and list(vendor_images(library, "gfx1100"))
    fatpack("restore", library)
    assert library.read_bytes() == original


@pytest.mark.parametrize(
    ("have", "wanted", "expected"),
    [
        ("sm_75 sm_80 sm_90", "sm_89", ("sm_89", "sm_80")),
        ("sm_75 sm_90a", "sm_90", ("sm_90a", "sm_90a")),
        ("sm_75 sm_90a", "sm_100", ("sm_100", "sm_75")),
        ("sm_75 sm_100f", "sm_103", ("sm_103f", "sm_100f")),
        ("sm_75 sm_100f", "sm_120", ("sm_120", "sm_75")),
    ],
)
def test_the_highest_ptx_that_fits_is_compiled(have, wanted, expected, tmp_path):
    path = container(tmp_path, *(("ptx", each, ptx(target=each, version="8.8")) for each in have.split()))
    (added,) = report("add-target", path, wanted)["files"][0]["added"]
    assert (added["target"], added["source"]) == expected


@pytest.mark.parametrize(
    ("cubin", "gpu", "method"),
    [
        ("sm_86", "sm_89", "covered"),
        ("sm_90a", "sm_90", "covered"),
        ("sm_100f", "sm_103", "covered"),
        ("sm_100a", "sm_103", "refuse"),
        ("sm_86", "sm_87", "recompile"),
        ("sm_86", "sm_90", "recompile"),
        ("sm_86", "gfx1100", "recompile"),
        ("gfx1100", "sm_86", "refuse"),
    ],
)
def test_what_a_cubin_runs_on(cubin, gpu, method):
    assert report("explain", cubin, gpu)["method"] == method


@pytest.mark.parametrize(("version", "release", "driver"), [("8.0", "12.9", "525"), ("9.0", "13.", "580")])
def test_the_librarys_own_cuda_major_is_preferred(version, release, driver, tmp_path):
    path = container(tmp_path, ("ptx", "sm_75", ptx(version=version)))
    fatpack("add-target", path, "sm_90")
    (change,) = json.loads(fatpack("manifest", path))["changes"]
    assert change["toolchain"]["ptxas"].startswith(release) and change["min_driver"] == driver


def test_without_ptx_the_build_that_is_needed_is_named(tmp_path):
    library = copy(cuda_builds.build(75, *PLAIN, code="sm_75"), tmp_path)
    assert (
        "arch=compute_120,code=sm_120"
        in problems(report("add-target", library, "sm_120", exit_code=3))["no-route"]
    )


def test_another_vendors_target_is_refused(bundle):
    assert "other-vendor" in problems(report("add-target", bundle, "sm_90", exit_code=3))


def test_nvidias_own_libraries_need_a_waiver(tmp_path):
    renamed = shutil.copy(corpus.file("torchvision", "libnvjpeg*"), tmp_path / "libimages.so")
    assert "vendor-licensed" in problems(
        report("add-target", renamed, "sm_87", *EXPERIMENTAL, "-n", exit_code=3)
    )
    ours = shutil.copy(cuda_builds.build(75, *PLAIN), tmp_path / "libcublas.so.13")
    assert "vendor-licensed" in problems(report("add-target", ours, "sm_90", exit_code=3))
    fatpack("add-target", ours, "sm_90", "--allow", "vendor-licensed")


def test_a_container_without_a_wrapper_is_not_moved(tmp_path):
    source = f'.section .nv_fatbin,"a"\n.incbin "{cuda_builds.build(75, *PLAIN, name="k.fatbin")}"\n'
    judges.run("gcc", "-shared", "-xassembler", "-", "-o", tmp_path / "lib.so", input=source)
    assert "not-rewritable" in problems(report("add-target", tmp_path / "lib.so", "sm_90", exit_code=3))


def test_stored_options_are_honoured(tmp_path):
    arguments = "--fmad=false", "-maxrregcount=24", "-Xptxas=-O1,-v,-dlcm=cg", *PLAIN
    path = copy(cuda_builds.build(75, *arguments, code="compute_75", name="k.fatbin"), tmp_path)
    fatpack("add-target", path, "sm_86")
    builds = (
        path,
        *(cuda_builds.build(75, *each, code="sm_86", name="k.fatbin") for each in (arguments, PLAIN)),
    )
    made, same, default = (code_of(dump(each, "cubin")[0][1], tmp_path) for each in builds)
    assert made == same != default


@pytest.mark.parametrize(
    "stored",
    [
        "-o {}",
        "--output-file={}",
        "-optf {}",
        "--options-file {}",
        "{}",
        "@{}",
        "-O3;touch {}",
        "-maxrregcount -o {}",
    ],
)
def test_hostile_options_never_reach_the_command_line(stored, tmp_path):
    marker, log = tmp_path / "marker", tmp_path / "log"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ptxas").write_text(
        f'#!/bin/sh\necho "$@" >> {log}\nexec {judges.nvidia_tool("ptxas")} "$@"\n'
    )
    (tmp_path / "bin/ptxas").chmod(0o755)
    path = container(
        tmp_path, ("ptx", "sm_75", ptx(version="9.0")), options=[f"--cmdline={stored.format(marker)}"]
    )
    answer = report("add-target", path, "sm_90", exit_code=3, env=os.environ | {"CUDA_HOME": str(tmp_path)})
    assert "ptxas-option" in problems(answer)
    assert "marker" not in log.read_text() and not marker.exists()


def test_options_are_spelled_anew():
    stored = "-O2 -v  --fmad false -maxrregcount=64 -m64 -c --suppress-stack-size-warning"
    assert safe_options(stored) == ["--opt-level=2", "--fmad=false", "--maxrregcount=64", "--compile-only"]
    with pytest.raises(RefusedError):
        safe_options("--compile-only=yes")


def test_a_missing_ptxas_is_exit_5_with_the_install_command(tmp_path):
    script = "import sys; sys.modules['nvidia'] = None; from fatpack.cli import main; sys.exit(main())"
    command = [
        sys.executable,
        "-c",
        script,
        "add-target",
        container(tmp_path, ("ptx", "sm_75", ptx())),
        "sm_90",
    ]
    result = subprocess.run(
        command, env={"PATH": "", "XDG_CACHE_HOME": tmp_path}, capture_output=True, text=True
    )
    assert result.returncode == 5 and "pip install '.[cuda]'" in result.stderr
