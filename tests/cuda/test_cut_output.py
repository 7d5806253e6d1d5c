"""When its disk fills up, ptxas leaves part of a cubin and exits with 0."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from fatpack.formats.device.cubin import is_cut_short
from fatpack.formats.source import Source
from tests.equipment import judges
from tests.equipment.command import problems, report
from tests.equipment.cuda_builds import fatbinary, ptx
from tests.equipment.cut_cubins import cut_by_released_version, cutting_ptxas, whole_cubin

MODULE = ptx(version="9.0")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "k.fatbin").write_bytes(fatbinary([("ptx", "sm_75", MODULE)]))
    return tmp_path / "k.fatbin"


def added_cubin(path, folder):
    images = report("extract", path, "-o", folder)["files"][0]["images"]
    (name,) = (each["path"] for each in images if each["kind"] == "cubin")
    return (folder / name).read_bytes()


def is_cut(cubin):
    return is_cut_short(Source.of_bytes("k.cubin", cubin))


@pytest.mark.parametrize("options", [["-arch=sm_80"], ["-arch=sm_120"], ["-arch=sm_90", "--compile-only"]])
def test_a_cut_at_any_byte_is_seen(options):
    cubin = whole_cubin(MODULE, *options)
    assert not is_cut(cubin) and all(is_cut(cubin[:size]) for size in range(len(cubin)))


@pytest.mark.parametrize("missing", [1, pytest.param(2000, marks=pytest.mark.slow)])
def test_a_cut_cubin_is_an_error_that_leaves_no_trace(path, tmp_path, missing):
    before, whole = path.read_bytes(), whole_cubin(MODULE, "-arch=sm_90")
    environment = os.environ | {"FATPACK_CACHE_DIR": str(tmp_path / "cache"), "TMPDIR": str(tmp_path)}
    cutting = cutting_ptxas(tmp_path, len(whole) - missing)
    message = problems(report("add-target", path, "sm_90", exit_code=5, env=environment | cutting))["io"]
    assert "ptxas cut its output short" in message and f"{tmp_path}, or set TMPDIR" in message
    assert path.read_bytes() == before and not list(tmp_path.glob("cache/jobs/*"))


def test_a_cut_cubin_of_the_released_version_is_seen_and_not_taken_from_its_cache(
    path, tmp_path, monkeypatch
):
    before = path.read_bytes()
    monkeypatch.setenv("FATPACK_CACHE_DIR", str(tmp_path / "cache"))
    cut_by_released_version(path, MODULE, "sm_90", tmp_path)
    assert is_cut(added_cubin(path, tmp_path / "cut")) and list(tmp_path.glob("cache/jobs/*"))
    assert "cut this code short" in problems(report("verify", path, exit_code=1))["known-fault"]
    report("restore", path)
    assert path.read_bytes() == before
    report("add-target", path, "sm_90")
    assert added_cubin(path, tmp_path / "whole") == whole_cubin(MODULE, "-arch=sm_90")


def test_no_room_for_a_tools_input_names_the_folder(tmp_path):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))

    judges.nvidia_tool("ptxas")
    command = [sys.executable, "-Bc", "from fatpack.recompile.toolchain import ptxas; ptxas.installed()"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    result = subprocess.run(command, env=environment, preexec_fn=limit, capture_output=True, text=True)
    assert "ToolError: cannot write a temporary file" in result.stderr and str(tmp_path) in result.stderr
