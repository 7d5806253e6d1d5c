"""Wheels, judged by the tools that install and audit them."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fatpack as api
from fatpack.formats import streams
from fatpack.formats.archives import zip as zip_format
from fatpack.formats.patchwork import Patchwork
from tests.equipment import bundles, corpus, judges, mock_gpu, packages
from tests.equipment.command import fatpack, problems, report
from tests.equipment.packages import DIST_INFO, zip_info

KERNELS = "demo/kernels.hipfb"
CORPUS = {
    "gafime-rocm": ["add-target", "--target=gfx1034"],
    "bitsandbytes": ["add-target", "--target=gfx1031"],
    "jax-rocm10-plugin": ["prune", "--for=gfx1100"],
    "pyg-lib-rocm": ["prune", "--for=gfx1100"],
    "sglang-kernel-rdna3": ["compress"],
    "torchvision": ["prune", "--for=sm_89"],
}


def small_wheel(directory, *others, **options):
    return packages.wheel(directory, [(KERNELS, bundles.small_bundle("gfx1030")), *others], **options)


def only_file(directory):
    (path,) = directory.iterdir()
    return path


def stored_members(path):
    """Each member's bytes as they lie in the archive."""
    content = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        starts = [*(info.header_offset for info in archive.infolist()), archive.start_dir]
        return {
            it.filename: content[a:b]
            for it, a, b in zip(archive.infolist(), starts, starts[1:], strict=False)
        }


def audit(path):
    command = [sys.executable, "-m", "auditwheel", "show", path.name]
    result = subprocess.run(
        command, capture_output=True, text=True, cwd=path.parent, env=os.environ | {"PYTHONHASHSEED": "0"}
    )
    return result.returncode, result.stdout


def install(path, tool, target):
    platform = path.stem.rpartition("-")[2].partition(".")[0]
    options = ["--no-deps", "--no-index", "--python-version=3.12", f"--target={target}", path]
    if tool == "pip":
        packages.python_tool(
            "pip", "install", "--no-compile", "--ignore-requires-python", f"--platform={platform}", *options
        )
    else:
        machine = f"--python={sys.executable}", "--python-platform=x86_64-manylinux_2_40"
        packages.python_tool("uv", "pip", "install", "--no-cache", "--offline", *machine, *options)


QUICK = ("gafime-rocm", "jax-rocm10-plugin", "torchvision")


@pytest.mark.quick_share(1)
@pytest.mark.parametrize(
    "name", [it if it in QUICK else pytest.param(it, marks=pytest.mark.slow) for it in CORPUS]
)
def test_a_rewritten_wheel_installs_and_audits_as_before(name, tmp_path):
    original = corpus.archive(name)
    fatpack(*CORPUS[name], original, "-w", tmp_path / "one", "-j1")
    fatpack(*CORPUS[name], original, "-w", tmp_path / "two", "-j3")
    wheel = tmp_path / "one" / original.name
    assert wheel.read_bytes() == (tmp_path / "two" / original.name).read_bytes() != original.read_bytes()
    packages.validate_record(wheel)
    assert report("verify", wheel)["status"] == "ok"
    assert audit(wheel) == audit(original)
    for tool in ("pip", "uv"):
        install(wheel, tool, tmp_path / tool)
        assert sorted(packages.targets(tmp_path / tool)) == sorted(packages.targets(wheel))
    assert packages.targets(wheel) != packages.targets(original) or CORPUS[name] == ["compress"]


GAFIME = """
import ctypes, sys
library, hip = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None)
zeros = ctypes.create_string_buffer(4096)
arguments = (ctypes.c_void_p * 64)(*[ctypes.addressof(zeros)] * 64)
class Shape(ctypes.Structure):
    _fields_ = [(axis, ctypes.c_uint32) for axis in "xyz"]
kernel = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.in_dll(library, sys.argv[2])))
print(hip.hipLaunchKernel(kernel, Shape(1, 1, 1), Shape(32, 1, 1), arguments, ctypes.c_size_t(0), None))
hip.hipDeviceSynchronize()
"""


def test_gafime_dispatches_once_it_is_installed(tmp_path):
    original = corpus.archive("gafime-rocm")
    fatpack("apply", original, "gfx1034", "--prune", "--compress", "-w", tmp_path / "out")
    install(only_file(tmp_path / "out"), "uv", tmp_path / "site")
    before, after = (
        corpus.file("gafime-rocm", "libgafime_rocm.so"),
        next((tmp_path / "site").rglob("libgafime*")),
    )
    exported = judges.run("nm", "-D", "--defined-only", before).split()
    kernel = next(
        it for it in api.inspect(before, kernels=True).files[0].fatbins[0].images[0].kernels if it in exported
    )

    def launch(library):
        command = [sys.executable, "-c", GAFIME, library, kernel]
        return mock_gpu.run(command, "gfx1034", environment=mock_gpu.dependencies(library))

    assert launch(before).dispatches == []
    assert [dispatch.kernel for dispatch in launch(after).dispatches] == [kernel]


def test_order_modes_and_untouched_members_are_kept(tmp_path):
    others = [
        (zip_info("demo/", 0o40755, zipfile.ZIP_STORED), b""),
        (zip_info("demo/tool", 0o100755), b"#!/bin/sh\n" * 100),
        (zip_info("demo/a, ä.bin", method=zipfile.ZIP_BZIP2), bytes(1000)),
        (zip_info("demo/second.hipfb", 0o100750, zipfile.ZIP_STORED), bundles.small_bundle("gfx1030")),
    ]
    wheel = small_wheel(tmp_path, *others)
    before, infos = stored_members(wheel), zipfile.ZipFile(wheel).infolist()
    answer = report("add-target", wheel, "gfx1031")
    assert [file["path"] for file in answer["files"]] == [
        f"{wheel}({KERNELS})",
        f"{wheel}(demo/second.hipfb)",
    ]

    def described(infos):
        return [(it.filename, it.external_attr, it.date_time, it.compress_type) for it in infos]

    after = zipfile.ZipFile(wheel).infolist()
    assert after.pop(-2).filename == f"{DIST_INFO}/fatpack.json" and described(after) == described(infos)
    changed = {name for name, stored in stored_members(wheel).items() if before.get(name, stored) != stored}
    assert changed == {KERNELS, "demo/second.hipfb", f"{DIST_INFO}/RECORD"}
    packages.validate_record(wheel)
    judges.run("unzip", "-t", wheel)


def test_the_manifests_are_also_in_dist_info(tmp_path):
    wheel = small_wheel(tmp_path)
    fatpack("add-target", wheel, "gfx1031")
    document = json.loads(zipfile.ZipFile(wheel).read(f"{DIST_INFO}/fatpack.json"))
    jsonschema.validate(
        document, json.loads((Path(__file__).parents[2] / "manifests/wheel.schema.json").read_text())
    )
    assert document["files"] == {KERNELS: report("manifest", wheel)["files"][0]["manifest"] | {"undo": None}}


@pytest.mark.parametrize("label", [(), ("--local-version", "GFX-1031")])
def test_restore_gives_back_the_exact_wheel(tmp_path, label):
    original = corpus.archive("gafime-rocm")
    fatpack("add-target", original, "gfx1034", "-w", tmp_path / "once", *label)
    fatpack("add-target", only_file(tmp_path / "once"), "gfx1035")
    assert report("restore", only_file(tmp_path / "once"), "-o", tmp_path / "back")["problems"] == []
    assert (tmp_path / "back" / original.name).read_bytes() == original.read_bytes()


def test_a_local_version_is_everywhere_that_the_version_is(tmp_path):
    wheel = small_wheel(tmp_path, ("demo-1.0.data/scripts/tool", b"#!/bin/sh\n"))
    assert (
        "-w DIR"
        in problems(report("add-target", wheel, "gfx1031", "--local-version=x", exit_code=2))["usage"]
    )
    fatpack("add-target", wheel, "gfx1031", "--local-version", "+RDNA_2", "-o", tmp_path / "out")
    result = only_file(tmp_path / "out")
    assert result.name == "demo-1.0+rdna.2-py3-none-linux_x86_64.whl"
    packages.validate_record(result)
    install(result, "pip", tmp_path / "site")
    assert (tmp_path / "site/bin/tool").exists()
    metadata = (tmp_path / "site/demo-1.0+rdna.2.dist-info/METADATA").read_text()
    assert "Version: 1.0+rdna.2\n" in metadata and metadata.endswith("Version: 9\n")
    fatpack("add-target", result, "gfx1031", "--local-version=rdna.2", "-o", tmp_path / "again")
    assert only_file(tmp_path / "again").read_bytes() == result.read_bytes()


def test_signatures_are_dropped_and_a_stale_record_is_rebuilt_aloud(tmp_path):
    signatures = [(zip_info(f"{DIST_INFO}/RECORD.{kind}"), b"signed") for kind in ("jws", "p7s")]
    wheel = small_wheel(
        tmp_path, ("demo/a.py", b"new"), recorded={"demo/a.py": b"old", "gone": b""}, after=signatures
    )
    assert "demo/a.py" in problems(report("verify", wheel, exit_code=1))["stale-record"]
    assert {"stale-record", "signature-dropped"} <= problems(report("add-target", wheel, "gfx1031")).keys()
    assert not any("RECORD." in name for name in zipfile.ZipFile(wheel).namelist())
    packages.validate_record(wheel)
    fatpack("verify", wheel)


@pytest.mark.parametrize(
    ("epoch", "changed", "untouched"),
    [(1700000000, (2023, 11, 14, 22, 13, 20), (2020, 5, 6, 7, 8, 10)), (0, *[(1980, 1, 1, 0, 0, 0)] * 2)],
)
def test_source_date_epoch(tmp_path, epoch, changed, untouched):
    wheel = small_wheel(tmp_path)
    report(
        "add-target", wheel, "gfx1031", env=os.environ | {"SOURCE_DATE_EPOCH": str(epoch), "TZ": "Asia/Tokyo"}
    )
    archive = zipfile.ZipFile(wheel)
    assert (archive.getinfo(KERNELS).date_time, archive.getinfo(f"{DIST_INFO}/WHEEL").date_time) == (
        changed,
        untouched,
    )


def test_zip64_records_are_written_and_read(tmp_path, monkeypatch):
    monkeypatch.setattr(zip_format, "_NARROW_LIMIT", 100)
    wheel = small_wheel(tmp_path, ("demo/a.py", bytes(range(256))))
    for target in ("gfx1031", "gfx1032"):
        api.add_target(wheel, target)
    assert b"PK\x06\x06" in wheel.read_bytes()
    assert packages.targets(wheel) == [["gfx1030", "gfx1031", "gfx1032"]]
    judges.run("unzip", "-t", wheel)
    packages.validate_record(wheel)
    install(wheel, "uv", tmp_path / "site")


@pytest.mark.slow
def test_a_wheel_of_over_4_gib_and_65535_members(tmp_path):
    wheel = small_wheel(tmp_path, *((f"demo/{number}.py", b"") for number in range(66_000)))
    with zipfile.ZipFile(wheel, "a") as archive:
        with archive.open(zip_info("demo/large", method=zipfile.ZIP_STORED), "w", force_zip64=True) as stream:
            stream.writelines([bytes(1 << 20)] * 4100)
        archive.writestr(zip_info("demo/last.hipfb"), bundles.small_bundle("gfx1030"))
    fatpack("add-target", wheel, "gfx1031")
    assert packages.targets(wheel) == [["gfx1030", "gfx1031"]] * 2
    judges.run("unzip", "-tq", wheel)
    wheel.unlink()


def test_a_streamed_wheel_has_its_sizes_moved_into_its_headers(tmp_path):
    source, wheel = zipfile.ZipFile(small_wheel(tmp_path / "seekable")), tmp_path / packages.WHEEL_NAME
    with open(wheel, "wb") as stream, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=stream) as pipe:
        with zipfile.ZipFile(pipe.stdin, "w") as archive:
            for name in source.namelist():
                archive.writestr(zip_info(name), source.read(name))
        pipe.stdin.close()
    assert all(info.flag_bits & 8 for info in zipfile.ZipFile(wheel).infolist())
    fatpack("add-target", wheel, "gfx1031")
    install(wheel, "uv", tmp_path / "site")
    assert packages.targets(tmp_path / "site") == [["gfx1030", "gfx1031"]]


def test_a_wheel_without_gpu_code_is_copied_as_it_is(tmp_path):
    odd = [("demo/cut.so", b"\x7fELF\x02\x01"), ("demo/launcher.exe", b"MZ" + bytes(100))]
    wheel = packages.wheel(tmp_path, odd)
    assert report("add-target", wheel, "gfx1031", "-w", tmp_path / "out")["status"] == "nothing-to-do"
    assert only_file(tmp_path / "out").read_bytes() == wheel.read_bytes()


def test_one_refused_member_stops_the_wheel_unless_it_is_excluded(tmp_path):
    wheel = small_wheel(tmp_path, ("demo/old/vega.hipfb", bundles.small_bundle("gfx906")))
    before = wheel.read_bytes()
    assert "vega.hipfb" in problems(report("add-target", wheel, "gfx1031", exit_code=3))["no-route"]
    assert wheel.read_bytes() == before
    for pattern in ("vega*", "demo/old", "old/"):
        fatpack("add-target", shutil.copy(wheel, tmp_path / "x.whl"), "gfx1031", "--exclude", pattern)
        assert packages.targets(tmp_path / "x.whl") == [["gfx1030", "gfx1031"], ["gfx906"]]


def test_inspect_shares_a_wheel_s_bytes_among_its_targets():
    wheel = corpus.archive("gafime-rocm")
    (file,) = api.inspect(wheel).files
    stored = next(
        it.compress_size for it in zipfile.ZipFile(wheel).infolist() if it.filename in file.path[-40:]
    )
    assert 0.85 * stored < sum(image.compressed_size for image in file.fatbins[0].images) <= stored


def test_extract_keeps_members_of_one_name_apart(tmp_path):
    wheel = small_wheel(tmp_path, ("other/kernels.hipfb", bundles.small_bundle("gfx1030", body="s_nop 0")))
    fatpack("extract", wheel, "-o", tmp_path / "out")
    assert len({path.read_bytes() for path in (tmp_path / "out").iterdir()}) == 2


@settings(max_examples=10)
@given(st.binary(min_size=1, max_size=300), st.sampled_from([0, 1, (1 << 20) - 1, 1 << 20, (2 << 20) + 1]))
def test_blocks_deflated_apart_are_one_stream(word, size):
    content = (word * (size // len(word) + 1))[:size]
    packed = b"".join(streams.compress(Patchwork.of(content), streams.Codec.GZIP, 2))
    assert packages.gzip.decompress(packed) == content
