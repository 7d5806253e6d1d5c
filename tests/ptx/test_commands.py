"""`add-target` with an AMD GPU, on PTX and on CUDA binaries."""

import json
import shutil

import pytest

import fatpack
from fatpack import emulator
from fatpack.core.errors import RefusedError
from fatpack.recompile.toolchain import llvm
from tests.equipment import bundles, corpus, cuda_builds, judges
from tests.equipment.command import fatpack as run
from tests.equipment.command import problems, report
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER, SQUARES, WGMMA, computed, kernel, results

SHUFFLE = "shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1;"


@pytest.fixture
def ptx(tmp_path):
    path = tmp_path / "k.ptx"
    path.write_text(SQUARES)
    return path


def fatbin(path, *modules):
    """Each module is a map from architectures to texts."""
    containers = (
        cuda_builds.fatbinary(
            [("ptx", f"sm_{it}", text.replace("sm_80", f"sm_{it}").encode()) for it, text in module.items()]
        )
        for module in modules
    )
    path.write_bytes(b"".join(containers))
    return path


def test_ptx_becomes_a_bundle_with_a_manifest(ptx, tmp_path):
    out = tmp_path / "k.hipfb"
    result = report("add-target", ptx, "gfx1100,gfx1030,gfx90a", "-o", out)
    assert {(it["method"], it["source"]) for it in result["files"][0]["added"]} == {("recompile", "sm_80")}
    assert "fatpack port" in problems(result)["ported"]
    images = bundles.unbundle(out)
    assert [results(images[target]) for target in ("gfx1100", "gfx1030", "gfx90a")] == [[0, 1, 4, 9]] * 3
    assert [it["target"] for it in json.loads(run("manifest", out))["changes"]] == [
        "gfx1100",
        "gfx1030",
        "gfx90a",
    ]
    report("verify", out)
    assert "would-be-empty" in problems(report("restore", out, exit_code=3))
    assert ptx.read_text() == SQUARES


def test_the_bytes_do_not_depend_on_the_place_or_the_cache(ptx, tmp_path):
    other = shutil.copy(ptx, tmp_path / "other.ptx")
    run("add-target", ptx, "gfx1201", "-o", tmp_path / "a.hipfb")
    run("add-target", other, "gfx1201", "-o", tmp_path / "b" / "b.hipfb", "--no-cache", "-j1")
    assert (tmp_path / "a.hipfb").read_bytes() == (tmp_path / "b" / "b.hipfb").read_bytes()


def test_a_dry_run_writes_nothing(ptx, tmp_path):
    result = report("add-target", ptx, "gfx1100", "-o", tmp_path / "k.hipfb", "-n")
    assert (result["status"], result["files"][0]["output"]) == ("planned", str(tmp_path / "k.hipfb"))
    assert list(tmp_path.iterdir()) == [ptx]


def test_a_fatbin_gives_its_newest_ptx_unless_another_is_asked_for(tmp_path):
    path = fatbin(
        tmp_path / "k.fatbin",
        {80: HEADER + kernel("mov.u32 %r1, 80;"), 86: HEADER + kernel("mov.u32 %r1, 86;")},
    )
    for options, expected in (((), 86), (("--from", "sm_80"), 80)):
        run("add-target", path, "gfx1100", "-o", tmp_path / "k.hipfb", *options)
        assert results(bundles.unbundle(tmp_path / "k.hipfb")["gfx1100"])[0] == expected
    assert (
        "no PTX for sm_90"
        in problems(
            report("add-target", path, "gfx1100", "-o", tmp_path / "x", "--from", "sm_90", exit_code=3)
        )["no-route"]
    )


def test_each_module_with_kernels_gets_a_bundle(tmp_path):
    path = fatbin(
        tmp_path / "k.fatbin", {80: SQUARES}, {80: HEADER}, {80: HEADER + kernel("mov.u32 %r1, 7;", "seven")}
    )
    report("add-target", path, "gfx1100", "-o", tmp_path / "one.hipfb", exit_code=2)
    run("add-target", path, "gfx1100", "-o", tmp_path / "out")
    assert sorted(it.name for it in (tmp_path / "out").iterdir()) == ["k.fatbin.0.hipfb", "k.fatbin.2.hipfb"]
    assert results(bundles.unbundle(tmp_path / "out" / "k.fatbin.2.hipfb")["gfx1100"], "seven")[0] == 7


def test_one_refused_module_leaves_nothing_written(tmp_path):
    path = fatbin(tmp_path / "k.fatbin", {80: SQUARES}, {80: HEADER + kernel(WGMMA)})
    report("add-target", path, "gfx1100", "-o", tmp_path / "out", exit_code=3)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["k.ptx", "_C_stable.so"])
def test_in_place_is_refused_with_the_reason(ptx, tmp_path, name):
    path = ptx if name == "k.ptx" else shutil.copy(corpus.file("torchvision", name), tmp_path)
    before = ptx.with_name(name).read_bytes()
    message = problems(report("add-target", path, "gfx1100", exit_code=3))["other-vendor"]
    assert "host code still calls CUDA" in message and "fatpack port" in message
    assert ptx.with_name(name).read_bytes() == before


def test_a_library_without_ptx_is_refused(tmp_path):
    library = cuda_builds.build(75, *cuda_builds.PLAIN, code="sm_{0}")
    assert (
        "no PTX"
        in problems(report("add-target", library, "gfx1100", "-o", tmp_path, exit_code=3))["no-route"]
    )


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (WGMMA, "tensor-core"),
        ("tex.1d.v4.u32.s32 {%r1, %r2, %r3, %r4}, [%rd1, {%r0}];", "texture"),
        ("cp.async.bulk.commit_group;", "asynchronous"),
        ("bar.sync 1, 64;", "only some"),
        ("add.shiny.u32 %r1, %r0, 1;", ".shiny"),
        ("mov.u32 %r1, %smid;", "%smid"),
        ("call malloc;", "malloc is not defined"),
        (".shared .b8 big[70000]; ld.shared.u32 %r1, [big];", "70000 bytes of shared memory"),
    ],
)
def test_what_has_no_translation_is_refused_by_kernel_and_line_or_traps(statement, reason):
    text = f"{SQUARES}.extern .func malloc();\n{kernel(statement, 'bad')}"
    line = text[: text.index(".entry bad" if "big" in statement else statement)].count("\n") + 1
    with pytest.raises(RefusedError, match=rf"line {line}: .*{reason}.* \(in bad\)"):
        compile_ptx(text)
    product = compile_ptx(text, partial=True)
    assert [it.name for it in product.trapped] == ["bad"] and results(product.image) == [0, 1, 4, 9]
    with pytest.raises(emulator.Trap):
        results(product.image, "bad")


def test_a_kernel_is_refused_for_a_function_that_it_calls():
    callee = f".func f() {{ {WGMMA} ret; }}\n"
    product = compile_ptx(
        HEADER + callee + kernel("call f;", "bad") + kernel("mov.u32 %r1, 1;"), partial=True
    )
    assert [(it.name, it.reason[:6]) for it in product.trapped] == [("bad", "line 4")]


def test_wave64_takes_only_kernels_without_warp_level_operations():
    assert results(compile_ptx(HEADER + kernel(SHUFFLE), "gfx1030").image) == [1, 0, 3, 2]
    assert results(compile_ptx(SQUARES, "gfx803").image) == [0, 1, 4, 9]
    with pytest.raises(RefusedError, match="warp of 32"):
        compile_ptx(HEADER + kernel(SHUFFLE), "gfx906")
    assert "warp-level" in " ".join(fatpack.explain("sm_90", "gfx906").ways[0].conditions)


def test_a_warp_is_32_consecutive_threads():
    image = compile_ptx(HEADER + kernel("mov.u32 %r1, %warpid;")).image
    assert results(image, threads=70) == [0] * 32 + [1] * 32 + [2] * 6


def test_launch_bounds_reach_the_runtime():
    text = HEADER + kernel("mov.u32 %r1, 0;", directives=".maxntid 16, 4, 2 .minnctapersm 2")
    notes = judges.run(
        "llvm-readelf-22", "--notes", "-", input=compile_ptx(text).image.decode("latin-1"), encoding="latin-1"
    )
    assert ".max_flat_workgroup_size: 128" in notes and "hostcall" not in notes


def test_llvmlite_alone_compiles_it_too(monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: False)
    assert computed(HEADER + kernel(SHUFFLE)) == [1, 0, 3, 2]
    assert list(compile_ptx(SQUARES).toolchain) == ["llvmlite"]
