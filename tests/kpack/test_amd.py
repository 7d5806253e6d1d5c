"""AMD's own loader and runtime as judges, and a DLL that AMD split."""

import pytest

import fatpack as api
from tests.equipment import corpus, images, kpack, packages, rocrand, rocrand_reference
from tests.equipment.command import fatpack, problems, report
from tests.equipment.kpack import amd
from tests.runtime.test_rocrand import COUNT, FIRST_WORKGROUP, PHILOX, SEED

pytestmark = pytest.mark.slow
GENERIC = "gfx10-3-generic"


@pytest.mark.parametrize(
    ("donor", "gpu"), [("gfx1030", "gfx1031"), ("gfx1030", "gfx1100"), ("gfx906:xnack-", "gfx900")]
)
def test_split_rocrand_fails_as_shipped_and_gives_the_known_answers_after(tmp_path, donor, gpu):
    name = "lib/librocrand.so.1"
    fatbins = [{donor: it} for it in images.extract(corpus.rocrand(), donor)]
    library = kpack.marked(corpus.rocrand().read_bytes(), kpack.marker(name))
    kpack.put(tmp_path, {name: library} | kpack.archives({name: fatbins}))

    def generate():
        (reply,), dispatches = rocrand.generate(
            tmp_path / name, gpu, [PHILOX], execute=FIRST_WORKGROUP, **amd.runtime_options()
        )
        return reply, dispatches

    reply, dispatches = generate()
    assert (reply.status, dispatches) == (rocrand.LAUNCH_FAILURE, [])
    fatpack("add-target", tmp_path, gpu)
    reply, _ = generate()
    assert (reply.status, reply.words) == (rocrand.SUCCESS, rocrand_reference.philox(SEED, COUNT))


@pytest.mark.parametrize("compressed", [True, False])
def test_the_loader_reads_every_kind_of_archive_that_is_written(tmp_path, compressed):
    body = "v_mov_b32 v1, v0\n" * 4000
    code = {"lib/liba.so": kpack.code(GENERIC, body=body), "lib/libb.so": kpack.code("gfx1030", body=body)}
    code["lib/libc.so"] = kpack.code("gfx1030", "gfx1032", body=body)
    tree = kpack.install(tmp_path / "tree", code, compressed=compressed)

    def assert_loads(gpu, expected):
        for library, target in expected.items():
            (file,) = api.extract(
                tree, tmp_path / "images", targets=target, exclude=set(code) - {library}
            ).files
            with open(file.images[0].path, "rb") as stream:
                assert amd.load(tree / library, kpack.marker(library), [gpu, GENERIC]) == stream.read()

    # This is why a new archive repeats what it would hide.
    assert amd.load(tree / "lib/liba.so", kpack.marker("lib/liba.so"), ["gfx1032", GENERIC]) is None
    api.add_target(tree, ["gfx1031", "gfx1032"], exclude="liba.so")
    for change in (
        lambda: None,
        lambda: api.compress(tree, in_place=True),
        lambda: api.prune(tree, remove="gfx1030", in_place=True),
    ):
        change()
        assert_loads("gfx1031", {"lib/liba.so": GENERIC, "lib/libb.so": "gfx1031", "lib/libc.so": "gfx1031"})
        assert_loads("gfx1032", {"lib/libb.so": "gfx1032", "lib/libc.so": "gfx1032"})


def test_every_command_takes_a_wheel_with_a_marked_dll(tmp_path):
    wheel = corpus.archive("vapoursynth-dfttest2-hip")
    for command in (
        ["inspect"],
        ["verify"],
        ["extract", "-o", tmp_path / "images"],
        ["compress", "-n"],
        ["prune", "-n", "--for=gfx1100"],
        ["apply", "-n", "--target=gfx1103"],
    ):
        assert "rocfft.dll" in problems(report(*command, wheel))["kpack"]
    (row,) = report("batch", wheel, "--target=gfx1103", "-o", tmp_path / "out")["files"]
    assert row["before"] == row["after"] and "rocfft.dll" in problems(row)["kpack"]
    findings = report("check", wheel, "-t", "gfx1100", exit_code=1)["files"]
    assert [it["code"] for it in findings if it["state"] != "covered"] == ["kpack"]
    assert report("manifest", wheel)["status"] == report("restore", wheel, "-n")["status"] == "nothing-to-do"
    assert (
        "fft_lib_*.kpack is missing"
        in problems(report("add-target", wheel, "gfx1103", "-n", exit_code=3))["kpack"]
    )


def test_amds_marked_dll_gains_a_gpu_once_it_has_an_archive(tmp_path):
    name = "math-libs/rocFFT/stage/bin/rocfft.dll"
    files = {"bin/rocfft.dll": corpus.file("vapoursynth-dfttest2-hip", "rocfft.dll").read_bytes()}
    before = packages.snapshot(
        kpack.put(tmp_path, files | kpack.archives({name: [kpack.code("gfx1030")]}, "fft_lib"))
    )
    added = api.add_target(tmp_path, "gfx1031")
    # It picks a kernel's parameters by the name in several places, of which a view would reach one.
    assert not added.files[0].host_view and "host-dispatch" in {it.code for it in added.problems}
    assert kpack.names_in(tmp_path / ".kpack/fft_lib_gfx1031.kpack") == {(f"{name}#0", "gfx1031")}
    assert api.check(tmp_path, "gfx1031").status == api.verify(tmp_path).status == "ok"
    api.restore(tmp_path)
    assert packages.snapshot(tmp_path) == before
