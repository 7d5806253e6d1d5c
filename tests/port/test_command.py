"""What `port` chooses, refuses and reports, and what the other commands make of its input and output."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import fatpack
from fatpack.formats.archives.requirements import without_requirements
from tests.equipment import corpus, cuda_builds, judges, packages
from tests.equipment.command import fatpack as text_of
from tests.equipment.command import problems, report
from tests.port.building import (
    GPU,
    WAIVER,
    calling,
    library,
    linked,
    made,
    numbers,
    nvcc,
    port,
    run,
    runtime,
    unit,
)

slow = pytest.mark.slow
METADATA = (
    b"Metadata-Version: 2.1\nName: demo\nVersion: 1.0\nRequires-Dist: nvidia-cuda-runtime>=13\n"
    b"Requires-Dist: cuda-toolkit[cudart]==13.*\nRequires-Dist: nvidia-ml-py; extra == 'tools'\n\n"
    b"Requires-Dist: nvidia-cuda-runtime\n"
)


def refusal(path, folder, allow=WAIVER, **options):
    """`check` must have foreseen it."""
    with pytest.raises(fatpack.RefusedError) as caught:
        port(path, folder / "out", allow, **options)
    assert not (folder / "out").exists()
    foreseen = {it.code for each in fatpack.check(path, GPU).ports for it in each.obstacles}
    assert caught.value.code in foreseen or options
    return caught.value


def test_the_ptx_of_nvidias_compiler_needs_the_waiver(tmp_path):
    error = refusal(library(), tmp_path, allow=())
    assert "NVIDIA's compiler made" in error.message and "--allow vendor-licensed" in error.message
    answer = report("port", library(), GPU, "--allow", WAIVER, "-o", tmp_path)
    (file,) = answer["files"]
    assert (file["capability"], file["replaced"], file["added"][0]["kernels"]) == (75, ["libcudart.so.13"], 2)
    assert {it.name for it in tmp_path.iterdir()} == {"libpart.so", *file["stand_ins"]}
    assert fatpack.manifest(file["output"]).files[0].manifest.port.waivers == (WAIVER,)
    bundles = fatpack.add_target(library(), GPU, output=tmp_path / "bundles")
    assert "licence" in {it.code for it in bundles.problems}


@slow
def test_ptx_of_unknown_origin_is_not_taken_for_clangs(tmp_path):
    original = library(compiler="clang")
    assert "licence" not in {it.code for it in fatpack.add_target(original, GPU, output=tmp_path).problems}
    judges.run("objcopy", "--remove-section=.comment", original, tmp_path / "bare.so")
    assert "does not say which compiler" in refusal(tmp_path / "bare.so", tmp_path, allow=()).message


@slow
@pytest.mark.parametrize("options", [(), ("-Xlinker=-s",)], ids=["named", "stripped"])
def test_a_static_runtime_is_refused(options, tmp_path):
    error = refusal(nvcc("static.so", "-shared", "-arch=sm_75", unit("part.cu"), *options), tmp_path)
    assert error.code == "static-runtime" and "-cudart shared" in error.message


@slow
def test_the_device_runtime_is_refused(tmp_path):
    source = "__global__ void b() {}\n__global__ void a() { b<<<1, 1>>>(); }\n"
    command = "-x=cu", "source.c", "-rdc=true", "-arch=sm_75", "-shared", "-Xcompiler=-fPIC", "-cudart=shared"
    path = made(
        "nested.so", judges.nvidia_tool("nvcc"), "-L.", f"-L{runtime().parent}", *command, source=source
    )
    assert "libcudadevrt" in refusal(path, tmp_path).message


@slow
def test_a_library_that_opens_the_runtime_is_refused(tmp_path):
    source = """
        #include <dlfcn.h>
        void *__cudaRegisterFatBinary(void *wrapper) {
          return ((void *(*)(void *))dlsym(dlopen("libcudart.so.13", RTLD_NOW), __func__))(wrapper);
        }
    """
    path = made("stubs.so", "gcc", "source.c", "-shared", "-fPIC", unit("part.cu"), source=source)
    assert refusal(path, tmp_path).code == "opens-runtime"


@pytest.mark.quick_share(1)
@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: corpus.file("torchvision", "_C_stable.so"), "pytorch-extension"),
        (lambda: library(codes="sm_75"), "no-ptx"),
        (lambda: unit("part.cu"), "not-linked"),
        (lambda: linked("half.so", "-shared", unit("part.cu", "-rdc=true")), "not-linked"),
        (lambda: cuda_builds.build(75, *cuda_builds.PLAIN, name="k.fatbin"), "no-host-code"),
        (lambda: corpus.file("bitsandbytes", "*cuda118.so"), "cuda-release"),
    ],
)
def test_what_cannot_be_ported_is_refused_under_every_waiver(make, code, tmp_path):
    assert refusal(make(), tmp_path, list(fatpack.Waiver)).code == code


def test_requests_that_make_no_sense(tmp_path, bundle):
    path = shutil.copy(library(), tmp_path)
    assert "-o" in problems(report("port", path, GPU, exit_code=2))["usage"]
    for error, code, arguments in (
        (fatpack.UsageError, "usage", (path, tmp_path)),
        (fatpack.RefusedError, "other-vendor", (path, tmp_path / "out", WAIVER, "sm_90")),
        (fatpack.RefusedError, "no-cuda", (bundle, tmp_path / "out")),
        (fatpack.RefusedError, "nvidia-library", (runtime(), tmp_path / "out")),
    ):
        with pytest.raises(error) as caught:
            port(*arguments)
        assert caught.value.code == code


@slow
@pytest.mark.parametrize("allow", [WAIVER, f"{WAIVER},partial"])
def test_the_newest_ptx_that_compiles_whole_is_taken_and_shown(allow, tmp_path):
    original = library("-DUNTRANSLATABLE_FROM=900", codes="compute_75 compute_80 compute_90")
    assert numbers(calling(port(original, tmp_path, allow), "host_sees", "device_sees")) == [80, 80]
    older = port(original, tmp_path, allow, source="compute_75")
    assert numbers(calling(older, "host_sees", "device_sees")) == [75, 75]
    assert fatpack.check(original, GPU).ports[0].waivers == (WAIVER,)


@slow
def test_a_kernel_that_cannot_be_compiled_needs_a_waiver(tmp_path):
    original = library("-DUNTRANSLATABLE_FROM=750")
    assert "--allow partial" in refusal(original, tmp_path).message
    assert fatpack.check(original, GPU).ports[0].missing_kernels == ("_Z12architecturePi",)
    copy = port(original, tmp_path, f"{WAIVER},partial")
    assert numbers(calling(copy, "scaled")) == [121]
    assert [it.code for it in fatpack.check(copy, GPU).faults] == ["trapped"]


@slow
def test_the_capability_suits_every_module(tmp_path):
    def built(codes):
        return linked("program", unit("main.cu", codes="compute_75 compute_90"), unit("part.cu", codes=codes))

    # Shown 9.0, the host code would expect what only the cubin for sm_90 has.
    assert numbers(run(port(built("compute_75 sm_90"), tmp_path)))[2:] == [75, 75]
    assert numbers(run(port(built("compute_75 sm_75"), tmp_path)))[2:] == [90, 75]
    assert refusal(built("compute_80 sm_75 sm_90"), tmp_path, source="compute_90").code == "host-dispatch"

    # 7.5 is preferred for its shared memory, but the newer module's host code was never meant to see it.
    units = unit("main.cu", codes="compute_75"), unit("part.cu", "-DGREEDY", codes="compute_80")
    assert numbers(run(port(linked("program", *units), tmp_path)))[2:] == [80, 80]
    assert refusal(linked("program", *units), tmp_path, capability="7.5").code == "host-dispatch"


@slow
def test_a_capability_that_the_ptx_is_not_for_needs_a_waiver(tmp_path):
    assert refusal(library(), tmp_path, capability="7.0").code == "host-dispatch"
    for capability, allow, shown in (("8.6", WAIVER, 86), ("7.0", f"{WAIVER},host-dispatch", 70)):
        copy = port(library(), tmp_path, allow, capability=capability)
        assert numbers(calling(copy, "host_sees", "device_sees")) == [shown, 75]


def test_a_file_without_kernels_can_be_ported_with_the_capability_that_is_asked_for(tmp_path):
    caller = linked("libcaller.so", "-shared", source="int cudaFree(void *); int f() { return cudaFree(0); }")
    assert fatpack.port(caller, GPU, output=tmp_path, capability="8.6").files[0].capability == 86
    assert [it.is_possible for it in fatpack.check(caller, GPU).ports] == [True]
    assert fatpack.check(tmp_path, GPU).ports == ()


@slow
def test_code_that_can_ask_for_more_shared_memory_is_shown_a_gpu_with_as_much_as_amds(tmp_path):
    original = library("-DGREEDY", codes="compute_75 compute_80")
    for source, capability in ((None, 75), ("compute_80", 80)):
        result = fatpack.port(original, GPU, output=tmp_path, allow=WAIVER, source=source)
        assert result.files[0].capability == capability
        assert ("shared-memory" in {it.code for it in result.problems}) == (capability == 80)


@slow
def test_hollow_kernels_are_reported(tmp_path):
    original, hollow = library("-DHOLLOW"), {"_Z10left_emptyPi", "_Z12left_to_trapPi"}
    assert set(fatpack.port(original, GPU, output=tmp_path, allow=WAIVER).files[0].hollow) == hollow
    assert "2 hollow kernels" in text_of("port", original, GPU, "--allow", WAIVER, "-o", tmp_path)
    bundles = report("add-target", original, GPU, "-o", tmp_path / "bundles")
    assert "left_" in problems(bundles)["hollow"]
    (change,) = fatpack.manifest(bundles["files"][0]["output"]).files[0].manifest.changes
    assert set(change.warnings["hollow"]) == hollow


def test_the_other_commands_know_a_port(tmp_path):
    before = library().read_bytes()
    assert fatpack.port(library(), GPU, output=tmp_path, allow=WAIVER, dry_run=True).status == "planned"
    assert not list(tmp_path.iterdir())
    copy = port(library(), tmp_path / "a")
    assert packages.snapshot(port(library(), tmp_path / "b", cache=False).parent) == packages.snapshot(
        copy.parent
    )
    assert library().read_bytes() == before
    images = [it for fatbin in fatpack.inspect(copy).files[0].fatbins for it in fatbin.images]
    assert [(it.target, it.added_by) for it in images] == [(GPU, "recompile")]
    for refused in (
        fatpack.restore,
        lambda it: fatpack.add_target(it, "gfx1101"),
        lambda it: port(it, tmp_path),
    ):
        with pytest.raises(fatpack.RefusedError, match=r"port|delete it"):
            refused(copy)
    fatpack.compress(copy, in_place=True)
    (stand_in,) = set(copy.parent.iterdir()) - {copy}
    for damage in (lambda: stand_in.write_bytes(b"other"), stand_in.unlink):
        damage()
        assert [it.code for it in fatpack.verify(copy).problems] == ["stand-in"]
        assert [it.code for it in fatpack.check(copy, GPU).faults] == ["stand-in"]


def test_check_names_the_command():
    done = subprocess.run(
        [sys.executable, "-m", "fatpack", "check", library(), GPU], capture_output=True, text=True
    )
    assert done.returncode == 1 and f"Next: fatpack port {library()} {GPU} --allow {WAIVER}" in done.stdout


@slow
def test_a_wheel_installs_and_runs_without_nvidias_libraries(tmp_path):
    members = {"demo/libpart_cuda13.so": library(), "demo/libpart_cuda12.so": library(codes="sm_75")}
    members["demo.libs/libcudart-0123abcd.so.13.0"] = runtime()
    original = packages.wheel(
        tmp_path, [(name, it.read_bytes()) for name, it in members.items()], metadata=METADATA
    )
    result = fatpack.port(original, GPU, output=tmp_path / "out", allow=WAIVER, local_version="hip")
    assert result.dropped_requirements == ("nvidia-cuda-runtime", "cuda-toolkit[cudart]")
    assert [it.code for it in result.problems].count("not-ported") == 1
    wheel = result.outputs[0].output
    with zipfile.ZipFile(wheel) as archive:
        assert not [it for it in archive.namelist() if "libcudart" in it]
        assert archive.read("demo-1.0+hip.dist-info/METADATA").count(b"Requires-Dist") == 2
    judges.run(sys.executable, "-m", "pip", "install", "--no-index", "--target", tmp_path / "site", wheel)
    assert numbers(calling(tmp_path / "site/demo/libpart_cuda13.so", "scaled")) == [121]
    assert fatpack.verify([wheel, tmp_path / "site"]).status == "ok"


@slow
def test_a_directory_is_copied_without_nvidias_libraries(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    for path in (library(), runtime(), library(codes="sm_75", name="libother.so")):
        shutil.copy(path, tree)
    (tree / "libcudart.so").symlink_to(runtime().name)
    for tool in ("ptxas", "libdevice.10.bc"):
        (tree / tool).touch()
    assert "--exclude libother.so" in refusal(tree, tmp_path).message
    copy = port(tree, tmp_path / "out", exclude="libother.so")
    assert {it.name for it in copy.iterdir() if "fatpack" not in it.name} == {"libpart.so", "libother.so"}
    assert numbers(calling(copy / "libpart.so", "scaled")) == [121]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_only_the_named_requirements_go(ending):
    lines = [
        b"Requires-Dist: NVIDIA_cublas.cu12 (>=12)",
        b"  ; os_name == 'posix'",
        b"Requires-Dist: kit[a, b]>1",
    ]
    text = ending.join([b"Name: x", *lines, b"Requires-Dist: nvidia-cublas-tools", b"", lines[0]])
    left, dropped = without_requirements(text, re.compile("nvidia-cublas(-cu12)?"), ["kit[a]"])
    kept = [b"Name: x", b"Requires-Dist: kit[b]>1", b"Requires-Dist: nvidia-cublas-tools", b"", lines[0]]
    assert (left, dropped) == (ending.join(kept), ["nvidia-cublas-cu12", "kit[a]"])
