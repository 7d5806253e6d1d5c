"""How the stand-ins find HIP and hipBLAS, and fail without them. Each library here only says which it is."""

import os
import signal
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import pytest

from fatpack.recompile import standin
from tests.equipment import judges

HIP = """
int hipGetDeviceCount(int *count) { *count = MAJOR; return 0; }
int hipRuntimeGetVersion(int *version) { *version = MAJOR * 10000000 + 342134; return 0; }
int hipGetLastError(void) { return 0; }
int hipDeviceSynchronize(void) { return 1052; }
#if MAJOR > 5
void hipGetDevicePropertiesR0600(void) {}
#endif
"""
HIPBLAS = (
    '#include <stdio.h>\nint hipblasCreate(void *handle) { dprintf(1, "hipBLAS %d\\n", MAJOR); return 0; }'
)
COUNT = "n = c_int(-1); print(cudart.cudaGetDeviceCount(byref(n)), n.value)"
CREATE = "print(cublas.cublasCreate_v2(byref(c_void_p())))"


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """The start of a Python program that has them."""
    if Path("/opt/rocm/lib").exists() or find_library("amdhip64") not in (None, "libamdhip64.so.5"):
        pytest.skip("this machine has a HIP that would be found")
    directory, lines = tmp_path_factory.mktemp("stand-ins"), ["from ctypes import *"]
    imports = [
        standin.Import(name)
        for name in ("cudaCreateTextureObject", "cudaCreateChannelDesc", "cublasSaxpy_v2")
    ]
    for needed, built in standin.build(
        75, ["libcudart.so.13", "libcublas.so.13"], imports, "", ["cufftPlan1d"]
    ).items():
        (directory / built.name).write_bytes(built.content)
        lines.append(f"{needed[3:-6]} = CDLL({str(directory / built.name)!r})")
    return "\n".join([*lines, "cudart.cudaGetErrorString.restype = c_char_p\n"])


def library(path, major):
    path.parent.mkdir(exist_ok=True)
    source = HIPBLAS if "blas" in path.name else HIP
    judges.run("gcc", "-shared", "-fPIC", f"-DMAJOR={major}", "-o", path, "-xc", "-", input=source)
    return path


def loading(*paths):
    return "import ctypes\n" + "".join(f"ctypes.CDLL('{path}')\n" for path in paths)


def run(program, folder="", before=()):
    variables = os.environ | {"LD_LIBRARY_PATH": str(folder)}
    return subprocess.run(
        [*before, sys.executable, "-Sc", program], env=variables, capture_output=True, text=True
    )


def test_without_hip_calls_fail_and_the_reason_is_given_once(stand_ins, tmp_path):
    (tmp_path / "libamdhip64.so.6").write_text("damaged")
    result = run(
        f"{stand_ins}{COUNT}; {COUNT}; print(cudart.cudaGetErrorString(cudart.cudaGetLastError()))", tmp_path
    )
    assert result.stdout == '35 0\n35 0\nb"AMD\'s HIP runtime 6 or 7 was not found"\n'
    assert result.stderr.count("fatpack: AMD's HIP runtime 6 or 7 was not found") == 1
    assert f"{tmp_path}/libamdhip64.so.6: file too short" in result.stderr


@pytest.mark.parametrize("majors", [(6,), (6, 7)])
def test_the_newest_hip_is_found_with_its_own_hipblas_and_that_only_when_used(stand_ins, tmp_path, majors):
    for major in majors:
        library(tmp_path / f"libamdhip64.so.{major}", major)
    for major in (2, 3):
        library(tmp_path / f"libhipblas.so.{major}", major)
    is_loaded = "print('libhipblas' in open('/proc/self/maps').read(), flush=True)"
    result = run(f"{stand_ins}{COUNT}; {is_loaded}; {CREATE}", tmp_path)
    assert (result.stdout, result.stderr) == (f"0 {majors[-1]}\nFalse\nhipBLAS {majors[-1] - 4}\n0\n", "")


def test_a_loaded_hip_is_shared_whatever_its_name_and_hipblas_is_found_beside_it(stand_ins, tmp_path):
    library(tmp_path / "libamdhip64.so.7", 7)
    own = library(tmp_path / "wheel" / "libamdhip64-0123abcd.so", 6)
    library(own.with_name("libhipblas.so.2"), 2)
    other = library(own.with_name("libhipblaslt.so.1"), 99)
    result = run(f"{loading(own, other)}{stand_ins}{CREATE}; {COUNT}", tmp_path)
    assert result.stdout == "hipBLAS 2\n0\n0 6\n"


def test_no_second_hip_is_loaded_beside_an_old_one(stand_ins, tmp_path):
    library(tmp_path / "libamdhip64.so.6", 6)
    result = run(loading(library(tmp_path / "libamdhip64.so.5", 5)) + stand_ins + COUNT, tmp_path)
    assert result.stdout == "35 0\n" and "older than 6" in result.stderr


def test_hip_is_found_where_rocm_installs_it(stand_ins, tmp_path):
    (tmp_path / "rocm").mkdir()
    library(tmp_path / "rocm" / "lib" / "libamdhip64.so.6", 6)
    private_opt = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount --bind "$0" /opt && exec "$@"',
        tmp_path,
    ]
    if run("", before=private_opt).returncode:
        pytest.skip("this user cannot have a mount namespace, or Python is in /opt")
    assert run(stand_ins + COUNT, before=private_opt).stdout == "0 6\n"


def test_what_the_installation_lacks_is_an_error_with_its_name(stand_ins, tmp_path):
    library(tmp_path / "libamdhip64.so.6", 6)
    result = run(
        f"{stand_ins}print(cudart.cudaFree(None), cudart.cudaDeviceSynchronize()); {CREATE}", tmp_path
    )
    assert result.stdout == "801 999\n1\n"
    assert "has no hipFree" in result.stderr and "hipBLAS for HIP 6 was not found" in result.stderr


def test_a_function_that_the_stand_in_lacks_fails_loudly(stand_ins):
    result = run(
        stand_ins + "print(cudart.cudaCreateTextureObject(), "
        "cudart.cudaGetLastError(), cublas.cublasSaxpy_v2())"
    )
    assert result.stdout == "801 801 15\n"
    assert "cudaCreateTextureObject failed" in result.stderr and "cublasSaxpy_v2 failed" in result.stderr


@pytest.mark.parametrize("name", ["cudaCreateChannelDesc", "cufftPlan1d"])
def test_one_that_cannot_return_an_error_ends_the_program(stand_ins, name):
    result = run(f"{stand_ins}cudart.{name}()")
    assert result.returncode == -signal.SIGABRT and name in result.stderr
