"""CUDA programs, ported and run under AMD's HIP 6 on the mock GPU."""

import itertools
import json
import re
import signal
from types import SimpleNamespace

import pytest

from fatpack.recompile.standin.table import table
from tests.equipment import cuda_programs, judges, mock_gpu
from tests.equipment.cuda_programs import samples, toolkit

# These take the emulator longest, and are left to the slow tests.
COSTLY = ("printing", "copies", "volumes", "pageable")


def tried(program, gpu, directory, parts=None, *options):
    parts = parts or samples.parts(program)
    return samples.faults(
        cuda_programs.run(cuda_programs.port(program, [gpu], directory, *options), gpu, *parts), parts
    )


def test_a_program_computes_what_the_cpu_does(tmp_path):
    program = samples.runtime(13)
    assert (
        tried(program, "gfx1100", tmp_path, [it for it in samples.parts(program) if it not in COSTLY]) == []
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpu", "release", "per_thread"),
    list(itertools.product(cuda_programs.GPUS, toolkit.RELEASES, (False, True))),
)
def test_every_function_of_the_runtime(gpu, release, per_thread, tmp_path):
    assert tried(samples.runtime(release, per_thread), gpu, tmp_path) == []


@pytest.mark.quick_share(1)
@pytest.mark.parametrize("release", toolkit.RELEASES[::-1])
def test_the_programs_use_every_row_of_the_table(release):
    programs = (
        samples.runtime(release),
        samples.runtime(release, per_thread=True),
        samples.products(release),
    )
    used = {
        name
        for it in programs
        for name in re.findall(r"\w+$", judges.run("llvm-objdump-22", "-T", it), re.MULTILINE)
    }
    assert {
        name for library in table().libraries.values() for name in library.exports(release)
    } - used == set()


@pytest.mark.slow
@pytest.mark.parametrize("release", toolkit.RELEASES)
def test_cub_and_thrust(release, tmp_path):
    assert tried(samples.algorithms(release), "gfx1100", tmp_path) == []


@pytest.mark.slow
def test_what_only_an_amd_gpu_cannot_do_is_not_missed(tmp_path):
    program = cuda_programs.port(samples.runtime(13), ["gfx1100"], tmp_path)
    for part, switch, reason in (
        ("shared_memory", "IGNORE_THAT", "needs 65540 bytes of shared memory"),
        ("launches", "TOO_MANY_THREADS", "needs a row of 4294967360 threads"),
    ):
        result = cuda_programs.run(program, "gfx1100", part, environment={switch: 1})
        assert result.status == -signal.SIGABRT and reason in result.stderr
    said = cuda_programs.run(program, "gfx1100", "launches", "errors").stderr
    assert set(re.findall(r"(\w+) failed, because .* not supported on AMD GPUs", said)) == {
        *("cudaLaunchKernelExC", "cudaMemcpy", "cudaEventCreateWithFlags", "cudaHostAlloc"),
        *("cudaEventRecordWithFlags", "cudaFuncSetAttribute", "cudaDeviceGetAttribute"),
    }


@pytest.mark.slow
def test_ports_that_are_shown_different_capabilities_have_one_runtime(tmp_path):
    source = cuda_programs.HERE / "neighbours.cu"
    library = cuda_programs.build(source, architecture=86, options=["-DLIBRARY"], name="libneighbour.so")
    program = cuda_programs.build(source, libraries=[f"-L{library.parent}", "-lneighbour"])
    ported = [cuda_programs.port(each, ["gfx1100"], tmp_path) for each in (library, program)]
    assert len(list(tmp_path.glob("libfatpack-cudart*"))) == 2
    result = cuda_programs.run(ported[1], "gfx1100")
    assert (result.status, result.stdout) == (0, "42 cudaErrorInvalidDevice")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_linked", "after_hip", "calls", "printed"),
    [
        (True, False, "count(1);", "counted 1\nfreed with status 0\n"),
        (True, True, "count(0);", "counted 1\n"),  # There, its destructor could not call CUDA.
        (False, False, "visit(1); visit(0);", "counted 1\ncounted 3\nfreed with status 0\n"),
    ],
)
def test_a_library_ends_cleanly(is_linked, after_hip, calls, printed, tmp_path):
    built = cuda_programs.build(cuda_programs.HERE / "library.cu", name="libcounter.so")
    library = cuda_programs.port(built, ["gfx1100"], tmp_path)
    text = f"""#include <dlfcn.h>
        void count(int);
        void visit(int keeps_memory) {{
            void *it = dlopen("{library}", RTLD_NOW);
            ((void (*)(int))dlsym(it, "count"))(keeps_memory);
            dlclose(it);
        }}
        int main(void) {{ {calls} }}"""
    libraries = ["-Wl,--no-as-needed", *mock_gpu.build.hip_link_options() * after_hip, *[library] * is_linked]
    judges.run("gcc", "-o", tmp_path / "user", "-xc", "-", "-xnone", *libraries, input=text)
    result = cuda_programs.run(tmp_path / "user", "gfx1100")
    assert (result.status, result.stdout) == (0, printed)


@pytest.mark.slow
def test_two_files_keep_their_architectures_and_may_register_one_address(tmp_path):
    nvcc, source = judges.nvidia_tool("nvcc"), cuda_programs.HERE / "two_files.cu"
    judges.run(nvcc, "-c", "-Xcompiler=-fPIC", "-arch=compute_75", "-o", tmp_path / "older.o", source)
    judges.run(
        nvcc, "-c", "-Xcompiler=-fPIC", "-arch=compute_86", "-DNEWER", "-o", tmp_path / "newer.o", source
    )
    judges.run("g++", "-o", "program", "older.o", "newer.o", toolkit.runtime_library(13), cwd=tmp_path)
    program = cuda_programs.port(
        tmp_path / "program", ["gfx1100"], tmp_path / "out", "--allow=vendor-licensed"
    )
    result = cuda_programs.run(program, "gfx1100")
    assert (result.status, result.stdout) == (0, "75 86")

    # The same, as two ports that each have a stand-in.
    for name in ("older", "newer"):
        linked = ["-shared", "-o", f"lib{name}.so", f"{name}.o", toolkit.runtime_library(13)]
        judges.run("g++", *linked, cwd=tmp_path)
        cuda_programs.port(
            tmp_path / f"lib{name}.so", ["gfx1100"], tmp_path / name, "--allow=vendor-licensed"
        )
    judges.run("gcc", "-o", tmp_path / "both", tmp_path / "newer/libnewer.so", tmp_path / "older/libolder.so")
    result = cuda_programs.run(tmp_path / "both", "gfx1100")
    assert (result.status, result.stdout) == (0, "75 86")


@pytest.mark.parametrize(("result", "is_right"), [([11, 9], True), ([12, 9], False), ([11, 0], False)])
def test_a_wrong_product_or_a_write_to_its_padding_is_found(result, is_right):
    matrices = {"a": [2, 9], "b": [3, 9], "c": [1, 9], "result": result}
    product = {name: {"shape": [1, 1, 2], "rows": 1, "values": values} for name, values in matrices.items()}
    printed = json.dumps(product | {"name": "it", "turned": [0, 0], "alpha": 2, "beta": -1})
    faults = samples.faults(SimpleNamespace(stdout=printed, stderr="", status=0), [])
    assert ("it differs from numpy" not in faults) == is_right
