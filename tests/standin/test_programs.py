"""CUDA programs, ported and run under AMD's HIP 6 on the mock GPU."""

import itertools
import json
import re
from types import SimpleNamespace

import pytest

from fatpack.recompile.standin.table import table
from tests.equipment import cuda_programs, judges, mock_gpu
from tests.equipment.cuda_programs import samples, toolkit

# These take the emulator longest, and are left to the slow tests.
COSTLY = ("printing", "copies")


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
def test_hip_need_not_be_loaded_beforehand(tmp_path):
    program = cuda_programs.port(samples.runtime(13), ["gfx1100"], tmp_path)
    search = {"LD_LIBRARY_PATH": judges.hip_runtime() / "lib"}
    result = cuda_programs.run(
        program, "gfx1100", "symbols", runtime=mock_gpu.build.driver(), environment=search
    )
    assert samples.faults(result, ["symbols"]) == []


@pytest.mark.slow
def test_each_kernel_reports_the_architecture_of_its_own_ptx(tmp_path):
    kernel = "__global__ void {0}() {{}}\nint of_{0}() {{ cudaFuncAttributes it; cudaFuncGetAttributes(&it, {0}); return it.ptxVersion; }}\n"
    (tmp_path / "older.cu").write_text(kernel.format("older"))
    main = '#include <cstdio>\nint of_older();\nint main() { printf("%d %d", of_older(), of_newer()); }'
    (tmp_path / "newer.cu").write_text(kernel.format("newer") + main)
    older = cuda_programs.build(tmp_path / "older.cu", architecture=75, name="older.so").with_name("unit.o")
    program = cuda_programs.build(tmp_path / "newer.cu", architecture=86, libraries=[older])
    assert (
        cuda_programs.run(cuda_programs.port(program, ["gfx1100"], tmp_path / "out"), "gfx1100").stdout
        == "75 86"
    )


@pytest.mark.parametrize(("result", "is_right"), [([11, 9], True), ([12, 9], False), ([11, 0], False)])
def test_a_wrong_product_or_a_write_to_its_padding_is_found(result, is_right):
    matrices = {"a": [2, 9], "b": [3, 9], "c": [1, 9], "result": result}
    product = {name: {"shape": [1, 1, 2], "rows": 1, "values": values} for name, values in matrices.items()}
    printed = json.dumps(product | {"name": "it", "turned": [0, 0], "alpha": 2, "beta": -1})
    faults = samples.faults(SimpleNamespace(stdout=printed, stderr="", status=0), [])
    assert ("it differs from numpy" not in faults) == is_right
