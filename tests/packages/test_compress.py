"""Compression, judged by AMD's runtime, LLVM's bundler and NVIDIA's tools."""

import shutil

import pytest

import fatpack as api
from tests.equipment import bundles, corpus, cuda_builds, rocrand
from tests.equipment.command import fatpack, problems, report
from tests.equipment.mock_gpu.emulation import emulate


def compressions(path):
    return {fatbin.compression for file in api.inspect(path).files for fatbin in file.fatbins}


@pytest.mark.slow
def test_rocrand_with_six_more_gpus_is_smaller_than_it_was_and_runs(library):
    fatpack("add-target", library, ",".join(f"gfx103{number}" for number in range(1, 7)))
    answer = report("compress", library, "--in-place", "--level=9")
    assert (
        answer["files"][0]["min_runtime"] == "6.2" and "libamdhip64.so.5" in problems(answer)["old-runtime"]
    )
    assert library.stat().st_size < 0.6 * corpus.rocrand().stat().st_size
    images = {image.target: image for image in api.inspect(library).files[0].fatbins[0].images}
    assert images["gfx1036"].compressed_size < images["gfx1036"].size / 50
    fatpack("verify", library)
    request = [rocrand.Request(count=64)]
    replies, dispatches = rocrand.generate(library, "gfx1034", request, execute=emulate)
    assert (
        dispatches and replies == rocrand.generate(corpus.rocrand(), "gfx1030", request, execute=emulate)[0]
    )


def test_the_bundler_reads_the_same_images_and_a_second_run_changes_nothing(tmp_path):
    path = tmp_path / "k.hipfb"
    path.write_bytes(bundles.small_bundle("gfx1030", "gfx1031", "gfx1100"))
    before = bundles.unbundle(path)
    assert "needs ROCm 6.2 or later" in fatpack("compress", path, "--in-place")
    assert compressions(path) == {"CCOB v2 zstd"} and bundles.unbundle(path) == before
    assert report("compress", path, "--in-place")["status"] == "nothing-to-do"


def test_min_rocm_bounds_the_format(bundle):
    assert (
        "6.2" in problems(report("compress", bundle, "--in-place", "--min-rocm=6.1.2", exit_code=3))["floor"]
    )
    bundle.write_bytes(bundles.compress(bundle.read_bytes(), 3))
    assert report("compress", bundle, "--in-place", "--min-rocm=7")["status"] == "nothing-to-do"
    fatpack("compress", bundle, "--in-place", "--min-rocm", "ROCm 6.3")
    assert compressions(bundle) == {"CCOB v2 zstd"}


@pytest.mark.quick_share(2)
@pytest.mark.parametrize(("driver", "codec", "floor"), [("535.104.05", "lz4", None), ("550", "zstd", "550")])
@pytest.mark.parametrize("name", ["library.so", "library.a", "library.fatbin"])
def test_cuda_entries_keep_their_content(tmp_path, name, driver, codec, floor):
    original = cuda_builds.for_many_gpus(name, "--no-compress")
    result = shutil.copy(original, tmp_path / name)
    (file,) = report("compress", result, "--in-place", "--min-driver", driver)["files"]
    assert compressions(result) == {codec} and file["min_driver"] == floor
    assert result.stat().st_size < original.stat().st_size
    for kind in ("cubin", "ptx"):
        assert cuda_builds.dump(result, kind) == cuda_builds.dump(original, kind) != []


def test_an_older_driver_turns_zstd_into_lz4(tmp_path):
    library, result = corpus.file("torchvision", "_C_stable.so"), tmp_path / "a.so"
    fatpack("compress", library, "-o", result, "--min-driver=535", "--level=3")
    assert "zstd" in str(compressions(library)) and compressions(result) == {"lz4"}
    assert cuda_builds.dump(result, "ptx") == cuda_builds.dump(library, "ptx")


def test_a_group_is_compressed_and_pruned_as_one(tmp_path):
    images = [
        ("ptx", f"sm_{number}", cuda_builds.ptx("membar.gl;\n" * 900, f"sm_{number}")) for number in (75, 80)
    ]
    path = tmp_path / "group.fatbin"
    path.write_bytes(cuda_builds.fatbinary(images, "--concat"))
    before = cuda_builds.dump(path, "ptx")
    assert "not-rewritable" in problems(report("prune", path, "--keep=compute_80", "--in-place"))
    fatpack("compress", path, "--in-place", "--min-driver=535")
    assert compressions(path) == {"lz4"} and cuda_builds.dump(path, "ptx") == before


@pytest.mark.parametrize("option", ["--min-rocm=new", "--min-driver=12.4", "--level=23"])
def test_usage_errors(bundle, option):
    assert report("compress", bundle, "--in-place", option, exit_code=2)["status"] == "usage-error"
