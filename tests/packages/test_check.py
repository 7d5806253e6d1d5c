"""`check` says yes only if nothing stands in the way, and otherwise names what does."""

import os
import shutil

import pytest

from tests.equipment import bundles, corpus, cuda_builds, judges, snippet
from tests.equipment.command import fatpack, problems, report


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/k.hipfb").write_bytes(bundles.small_bundle("gfx803", "gfx1030", "gfx1103", "gfx1151"))
    return tmp_path


def put(root, name, content):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content)


def blocked(root, gpu="gfx1103", *options, **settings):
    answer = report("check", root, "--target", gpu, *options, exit_code=1, **settings)
    return {file["code"] for file in answer["files"] if file["state"] == "blocked"}


def test_the_verdict_comes_first_and_then_how_to_fix_it(library):
    assert fatpack("check", library, "-t", "gfx1030").startswith("gfx1030: yes")
    answer = report("check", library, "-t", "gfx1030,gfx1031,gfx1100,gfx1250", exit_code=1)
    assert [file["state"] for file in answer["files"]] == ["covered", "fixable", "fixable", "blocked"]
    assert (
        "relabel gfx1030" in answer["files"][1]["detail"]
        and "translate gfx1030" in answer["files"][2]["detail"]
    )
    fatpack("add-target", library, "gfx1031")
    fatpack("check", library, "-t", "gfx1031")


def test_every_fat_binary_counts_and_so_do_the_settings(tmp_path):
    first = bundles.bundle(
        {it: snippet.build(it.partition(":")[0], "") for it in ("gfx1030", "gfx906:xnack+")}
    )
    put(tmp_path, "k.hipfb", first + bytes(-len(first) % 4096) + bundles.small_bundle("gfx906"))
    assert "1 of 2" in problems(report("check", tmp_path, "-t", "gfx1030", exit_code=1))["no-route"]
    report("check", tmp_path, "-t", "gfx906", exit_code=1)
    fatpack("check", tmp_path, "-t", "gfx906:xnack+")


def test_a_label_is_not_coverage(tmp_path):
    put(tmp_path, "k.hipfb", bundles.bundle({"gfx1103": snippet.build("gfx1030", "s_nop 0")}))
    assert blocked(tmp_path) == {"shadowed"}


def test_no_code_is_no(tmp_path):
    assert blocked(tmp_path) == {"no-code"}


def test_hipblaslt(tree):
    put(tree, "lib/hipblaslt/library/TensileLibrary_lazy_gfx1102.dat", b"")
    put(tree, "lib/hipblaslt/library/Kernels.so-000-gfx1102.hsaco", snippet.build("gfx1102", "s_nop 0"))
    assert blocked(tree) == {"hipblaslt"}
    assert "not-rewritable" in problems(report("add-target", tree, "gfx1103"))
    fatpack("check", tree, "-t", "gfx1103", "--exclude=hipblaslt")


def test_aotriton(tree):
    put(tree, "lib/aotriton.images/amd-gfx11xx/flash/attn_fwd/a.aks2", b"AKS2")
    put(tree, "lib/libaotriton_v2.so", b"gfx1100 gfx1151")
    assert blocked(tree) == blocked(tree, "gfx1030") == {"aotriton"}
    fatpack("check", tree, "-t", "gfx1151")
    assert (
        "not built for gfx1103" in problems(report("check", tree, "-t", "gfx1103", exit_code=1))["aotriton"]
    )
    fatpack("check", tree, "-t", "gfx1103", "--exclude=aotriton.images")


def test_an_allow_list(tree):
    put(tree, "tensorflow/libtensorflow_cc.so.2", b"gfx1030\0The supported AMDGPU versions are")
    assert blocked(tree) == {"allow-list"}
    fatpack("check", tree, "-t", "gfx1030")


@pytest.mark.parametrize(
    ("name", "gpu"),
    [
        ("libamdhip64.so.5.2.21153", "gfx1103"),
        ("libamdhip64.so.7.1.1", "gfx803"),
        ("amdhip64_7.dll", "gfx803"),
    ],
)
def test_a_runtime_that_rejects_the_gpu_by_its_version(tree, name, gpu):
    put(tree, f"lib/{name}", b"")
    assert blocked(tree, gpu) == {"runtime"}
    fatpack("check", tree, "-t", "gfx1030")


def test_a_runtime_without_a_version_is_known_by_its_table(tree):
    shutil.copy(judges.hip_runtime() / "lib/libamdhip64.so.6", tree / "lib/libamdhip64.so")
    fatpack("add-target", tree, "gfx1152")
    assert blocked(tree, "gfx1152") == {"runtime"}
    assert "7.2" in problems(report("check", tree, "-t", "gfx1151"))["gfx1151"]


def test_bare_code_objects_in_a_library_s_data(tree):
    put(tree, "k.bin.txt", snippet.build("gfx1030", "s_nop 0"))
    source = '.section .rodata\n.incbin "k.bin.txt"'
    judges.run("gcc", "-shared", "-xassembler", "-", "-o", "lib/a.so", input=source, cwd=tree)
    assert blocked(tree) == {"embedded"}


def test_a_leftover_override(tree):
    assert blocked(tree, env=os.environ | {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}) == {"override"}
    report("check", tree, "-t", "gfx1030", env=os.environ | {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"})


def test_a_cuda_library(tmp_path):
    library = corpus.file("torchvision", "_C_stable.so")
    assert "PTX throughout" in problems(report("check", library, "-t", "gfx1100", exit_code=1))["zluda"]
    fatpack("prune", library, "--ptx=none", "-o", tmp_path / "a.so")
    assert "no PTX" in problems(report("check", tmp_path, "-t", "gfx1100", exit_code=1))["zluda"]
    assert "compiled-at-load" in problems(report("check", cuda_builds.for_many_gpus(), "-t", "sm_89,sm_120"))
    assert blocked(library, "sm_61") == {"no-route"}
