"""A runtime is not the package's code, and "too old" is said of the one that would be loaded."""

import os
import shutil

import pytest

from tests.equipment import bundles, corpus, judges, packages, snippet, views
from tests.equipment.cache import cached_directory
from tests.equipment.command import problems, report

OLD, NEW = "libamdhip64.so.6.0.32830", "libamdhip64.so.6.4.43484"


def put(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def link(path, data=b"", *options):
    source = f'.section .rodata\n.incbin "{put(path.with_suffix(".txt"), data)}"'
    judges.run("gcc", "-shared", "-xassembler", "-", "-o", path, *options, input=source)
    return path


def hip_6():
    def make(folder):
        options = "-shared", "-fPIC", "-Wl,-soname,libamdhip64.so.6"
        judges.run("gcc", *options, views.HERE / "runtime.c", "-o", folder / "hip.so")

    return cached_directory("hip-6-stand-in", make) / "hip.so"


def library(path, bundle=None):
    """It links HIP 6, and has code for gfx1150, which needs ROCm 6.1."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = "-shared", "-Wl,-rpath,$ORIGIN/../../core/lib"
    return views.build(path, *options, bundle=bundle or bundles.small_bundle("gfx1150"), hip=hip_6())


@pytest.fixture
def old_runtimes(tmp_path):
    """What `check` and `add-target` say on a machine whose HIP is 6.0."""
    put(tmp_path / "rocm/lib" / OLD)
    env = os.environ | {"ROCM_PATH": str(tmp_path / "rocm"), "LD_LIBRARY_PATH": ""}

    def said(*paths):
        answers = (
            report("check", *paths, "-t", "gfx1150", env=env),
            report("add-target", *paths, "-t", "gfx1153", "-n", env=env),
        )
        return [[it["message"] for it in each["problems"] if it["code"] == "old-runtime"] for each in answers]

    return said


@pytest.mark.quick_share(2)
@pytest.mark.parametrize(
    "name", ["libhsa-runtime64.so.1.15.0", "libhsa-runtime64-1a2b3c4d.so.1", "renamed.so"]
)
def test_a_runtime_s_kernels_neither_cover_nor_block(tmp_path, name):
    code = snippet.build("gfx1030", "s_nop 0")
    runtime = link(tmp_path / name, code, "-Wl,-soname,libhsa-runtime64.so.1")
    assert report("inspect", runtime)["files"][0]["is_runtime"]
    assert "no-code" in problems(report("check", tmp_path, "-t", "gfx1030", exit_code=1))
    assert "own-runtime" in problems(report("add-target", tmp_path, "gfx1031"))
    own = put(tmp_path / "k.hipfb", bundles.small_bundle("gfx1030"))
    for paths in ([tmp_path], [own, runtime]):
        assert "not-rewritable" not in problems(report("add-target", *paths, "-t", "gfx1031"))
        assert [it["path"] for it in report("check", *paths, "-t", "gfx1031")["files"]] == [str(own)]
    assert not report("prune", tmp_path, "--for=gfx1031", "-n")["problems"]


def test_nvidia_s_runtime_is_no_part_of_a_package(tmp_path):
    shutil.copy(corpus.file("nvidia-cuda-runtime-cu12", "libcudadevrt.a"), tmp_path)
    assert "no-code" in problems(report("check", tmp_path, "-t", "sm_80", exit_code=1))
    assert set(problems(report("add-target", tmp_path, "sm_110"))) == {"own-runtime"}


def test_the_machine_s_runtime_is_warned_of_once(tmp_path, old_runtimes):
    for (message,) in old_runtimes(library(tmp_path / "a/a.so"), library(tmp_path / "b/b.so")):
        assert OLD in message


@pytest.mark.quick_share(3)
@pytest.mark.parametrize("place", ["tree", "wheel", "named", "runpath", "libs", "beside"])
def test_a_runtime_that_comes_along_is_the_one_that_counts(tmp_path, old_runtimes, place):
    path = library(tmp_path / "site/demo/ops/a.so")
    where = {"runpath": f"core/lib/{NEW}", "beside": "demo/ops/libamdhip64.so", "libs": f"demo.libs/{NEW}"}
    if place == "wheel":
        members = [("demo/a.so", path.read_bytes()), ("demo.libs/libamdhip64-0f1e2d3c.so.6.4.43484", b"")]
        paths = [packages.wheel(tmp_path, members)]
    else:
        runtime = link(tmp_path / "site" / where.get(place, f"elsewhere/{NEW}"))
        paths = {"tree": [tmp_path / "site"], "named": [path, runtime]}.get(place, [path])
    assert old_runtimes(*paths) == [[], []]


def test_a_runtime_of_another_major_version_is_not_loaded(tmp_path, old_runtimes):
    library(tmp_path / "site/a.so")
    put(tmp_path / "site/libamdhip64.so.7.2.53211")
    assert all(OLD in message for (message,) in old_runtimes(tmp_path / "site"))
    put(tmp_path / "site/libamdhip64.so.5.2.21153"), put(tmp_path / "site" / NEW)
    assert old_runtimes(tmp_path / "site") == [[], []]


def test_a_runtime_that_is_too_old_for_the_format_blocks(tmp_path):
    library(tmp_path / "a.so", bundle=bundles.compress(bundles.small_bundle("gfx1030"), 3))
    link(tmp_path / "libamdhip64.so.6.3.42134")
    said = problems(report("check", tmp_path, "-t", "gfx1030", exit_code=1))
    assert "6.4" in said["runtime"] and "old-runtime" not in said


@pytest.mark.parametrize(
    "target, release, is_blocked",
    [("gfx90c:xnack-", "7.14.0", True), ("gfx90c:xnack-", "7.2.4", False), ("gfx90c", "7.14.0", False)],
)
def test_a_runtime_may_be_too_new_for_a_setting(tmp_path, target, release, is_blocked):
    put(tmp_path / "k.hipfb", bundles.small_bundle(target))
    link(tmp_path / f"libamdhip64.so.{release}")
    answer = report("check", tmp_path, "-t", "gfx90c", exit_code=int(is_blocked))
    assert ("loads no gfx90c code" in str(answer)) == is_blocked
