"""Ported programs and libraries compute the right values, however they were built and are loaded."""

import re
import shutil
import subprocess

import pytest

import fatpack
from tests.equipment import judges
from tests.port.building import calling, library, linked, made, numbers, port, program, run, runtime

RIGHT = [121, 21, 75, 75]
LINKS = {
    "pie": ("-pie",),
    "fixed": ("-no-pie",),
    "lld": ("-B/usr/lib/llvm-22/bin", "-fuse-ld=lld"),
    "lld-fixed": ("-B/usr/lib/llvm-22/bin", "-fuse-ld=lld", "-no-pie"),
    "gold": ("-fuse-ld=gold",),
    "mold": ("-fuse-ld=mold",),
    "relr": ("-Wl,-z,pack-relative-relocs",),
    "now": ("-Wl,-z,now,--hash-style=sysv,--gc-sections", "-s"),
    "runpath": (f"-Wl,--enable-new-dtags,-rpath,{runtime().parent}",),
    "rpath": (f"-Wl,--disable-new-dtags,-rpath,{runtime().parent}",),
}


@pytest.mark.quick_share(2)
@pytest.mark.parametrize("is_relocatable", [False, True], ids=["whole", "rdc"])
@pytest.mark.parametrize("link", LINKS)
def test_a_program_of_nvcc(link, is_relocatable, tmp_path):
    original = program("nvcc", is_relocatable, *LINKS[link])
    copy = port(original, tmp_path)
    assert numbers(run(copy)) == RIGHT
    assert all(
        "SYMENT" in it and link == "lld-fixed" for it in lints(copy) - lints(original)
    )  # It had no room.
    assert fatpack.verify(copy).status == fatpack.check(copy, "gfx1100").status == "ok"


def lints(path):
    done = subprocess.run([judges.tool("eu-elflint"), "--gnu-ld", "-q", path], capture_output=True, text=True)
    return set(re.sub(r"\d+", "", done.stdout).replace("[ ", "[").splitlines())


@pytest.mark.slow
@pytest.mark.parametrize("is_relocatable", [False, True], ids=["whole", "rdc"])
@pytest.mark.parametrize("link", ["pie", "fixed", "now"])
def test_a_program_of_clang_needs_no_waiver(link, is_relocatable, tmp_path):
    copy = port(program("clang", is_relocatable, *LINKS[link]), tmp_path, allow=())
    assert numbers(run(copy)) == RIGHT
    assert fatpack.manifest(copy).files[0].manifest.port.ptx_origin == "clang"


@pytest.mark.slow
def test_one_copy_serves_several_gpus(tmp_path):
    gpus = ("gfx906", "gfx1030", "gfx1100", "gfx1201")
    copy = port(program("nvcc", True), tmp_path, gpu=gpus)
    assert [numbers(run(copy, gpu=gpu)) for gpu in gpus] == [RIGHT] * len(gpus)
    assert run(copy, gpu="gfx1010").status != 0


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["strip", "llvm-strip-22", "eu-strip", "patchelf --add-rpath /elsewhere"])
@pytest.mark.parametrize("is_before", [False, True], ids=["after", "before"])
def test_packaging_tools_do_no_harm(tool, is_before, tmp_path):
    original = shutil.copy(program("nvcc", True), tmp_path)
    if is_before:
        judges.run(*tool.split(), original)
    copy = port(original, tmp_path / "out")
    if not is_before:
        judges.run(*tool.split(), copy)
    assert numbers(run(copy)) == RIGHT
    assert fatpack.verify(copy).status == "ok"


def test_each_library_keeps_to_its_own_stand_in_beside_the_real_runtime(tmp_path):
    older, newer = port(library(), tmp_path / "a"), port(library(codes="compute_86"), tmp_path / "b")
    calls = "scaled", "host_sees", "device_sees"
    result = calling(f"global:{runtime()}", f"global:{older}", *calls, newer, *calls)
    assert numbers(result) == [121, 75, 75, 121, 86, 86]


@pytest.mark.slow
def test_two_libraries_share_an_inline_variable_of_cudas_headers(tmp_path):
    """The loader gives it one address in the process, and each library registers that."""
    options = "-std=c++20", "-include=cuda/std/iterator"
    # The variable's name on the GPU comes from that of the file's first one, and must differ.
    built = [library(*options, f"-DOFFSET=offset_{it}", codes=f"compute_{it}") for it in (75, 86)]
    assert "UNIQUE" in judges.run("readelf", "-W", "--dyn-syms", built[0])
    older, newer = (port(it, tmp_path / name) for it, name in zip(built, "ab", strict=True))
    assert numbers(calling(older, "scaled", newer, "scaled")) == [121, 121]


@pytest.mark.slow
def test_a_program_without_kernels_is_ported_with_its_library(tmp_path):
    source = """
        #include <stdio.h>
        int scaled(int), cudaGetDeviceCount(int *);
        int main(void) { int count = 0; cudaGetDeviceCount(&count); printf("%d %d", scaled(2), count); }
    """
    original = linked("user", library(), f"-Wl,-rpath,{library().parent}", source=source)
    report = fatpack.port(
        [original, library(), runtime()], "gfx1100", output=tmp_path, allow="vendor-licensed"
    )
    assert report.left_out == (str(runtime()),) and not (tmp_path / runtime().name).exists()
    assert report.files[0].stand_ins == report.files[1].stand_ins
    assert numbers(run(tmp_path / "user")) == [114, 1]
    assert fatpack.manifest(tmp_path / "user").files[0].manifest.port.capability == 75
    assert fatpack.verify(tmp_path).status == "ok"


@pytest.mark.slow
def test_a_new_program_links_against_a_ported_library(tmp_path):
    copy = port(library(), tmp_path)
    (tmp_path / "user.c").write_text("int scaled(int);\nint main(void) { return scaled(2); }\n")
    judges.run("gcc", "user.c", copy, f"-Wl,-rpath,{tmp_path}", "-o", "user", cwd=tmp_path)
    assert run(tmp_path / "user").status == 114


@pytest.mark.slow
def test_calls_that_no_stand_in_has_fail_loudly(tmp_path):
    source = "int cufftPlan1d(void) { return 0; }"
    fft = made("libcufft.so.12", "gcc", "source.c", "-shared", "-Wl,-soname,libcufft.so.12", source=source)
    source = """
        int cufftPlan1d(void), cudaGraphicsUnregisterResource(void *);
        int plan(void) { return cufftPlan1d(); }
        int unregister(void) { return cudaGraphicsUnregisterResource(0); }
    """
    original = linked("libuser.so", "-shared", "-fPIC", fft, source=source)
    with pytest.raises(fatpack.RefusedError, match=r"cudaGraphicsUnregisterResource.*--allow partial"):
        port(original, tmp_path)
    copy = port(original, tmp_path, "partial")
    for function, name in (("plan", "cufftPlan1d"), ("unregister", "cudaGraphicsUnregisterResource")):
        result = calling(copy, function)
        assert name in result.stderr and (result.status or int(result.stdout))
    assert "missing-calls" in {it.code for it in fatpack.check(copy, "gfx1100").faults}
