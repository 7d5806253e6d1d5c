"""Windows DLLs, judged by lief, LLVM's tools and Wine's loader."""

import json
import shutil
import struct
import sys
from pathlib import Path

import lief
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fatpack as api
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.pe.layout import checksum
from fatpack.formats.source import Piece
from tests.equipment import bundles, corpus, judges, packages, windows
from tests.equipment.command import fatpack, problems, report
from tests.equipment.packages import targets
from tests.equipment.windows import askers, assert_sound, installs


def handed_over(path, tmp_path, name="wine"):
    (content,) = windows.registered_bundles(path, tmp_path / name)
    (tmp_path / "handed").write_bytes(content)
    return bundles.unbundle(tmp_path / "handed")


def test_hip_quant_s_dll_gains_gfx1151_and_hands_it_to_the_runtime(tmp_path):
    original, path = corpus.file("hip-quant", "hip_quantize.dll"), tmp_path / "new.dll"
    fatpack("add-target", original, "gfx1151", "-o", path)
    assert_sound(path, original)
    before, after = handed_over(original, tmp_path, "before"), handed_over(path, tmp_path)
    (tmp_path / "added").write_bytes(after.pop("gfx1151"))
    assert after == before and "gfx1151" in judges.run("llvm-readelf-22", "-h", tmp_path / "added")
    assert report("restore", path)["files"][0]["exact"] and path.read_bytes() == original.read_bytes()


@pytest.mark.slow
def test_hip_quant_s_whole_wheel(tmp_path):
    original, wheel = corpus.archive("hip-quant"), tmp_path / "new.whl"
    report("check", original, "-t", "gfx1151", exit_code=1)
    fatpack("add-target", original, "gfx1151", "-o", wheel)
    fatpack("check", wheel, "-t", "gfx1151")
    fatpack("verify", wheel)
    shutil.unpack_archive(wheel, tmp_path / "new", "zip")
    for path in (*(tmp_path / "new").rglob("*.dll"), *(tmp_path / "new").rglob("*.pyd")):
        assert_sound(path, corpus.file("hip-quant", path.name))
    dlls = [*(tmp_path / "new").rglob("*.dll"), corpus.file("hip-quant", "hip_quantize.dll")]
    for gpu, names in (("gfx1151", ["gfx1102", "gfx1102", "gfx1151"]), ("gfx1150", ["gfx1150"] * 3)):
        told = askers.outputs(*((gpu, it, "get_arch_name") for it in dlls), idle=askers.lacking(dlls[0]))
        assert told == [[name] for name in names]
    fatpack("restore", wheel)
    assert wheel.read_bytes() == original.read_bytes()


def test_pruning_shrinks_it_in_its_place(tmp_path):
    original, path = corpus.file("hip-quant", "hip_quantize.dll"), tmp_path / "new.dll"
    fatpack("prune", original, "--for=gfx1100", "-o", path)
    assert_sound(path, original)
    assert path.stat().st_size < original.stat().st_size / 3 and list(handed_over(path, tmp_path)) == [
        "gfx1100"
    ]


@pytest.mark.parametrize("has_room", [True, False], ids=["room for a header", "none"])
def test_repeated_rewrites_load(tmp_path, has_room):
    original = windows.small_dll(tmp_path)
    if not has_room:
        content, headers = bytearray(original.read_bytes()), lief.parse(original)
        end = headers.dos_header.addressof_new_exeheader + 24 + 240 + 40 * len(headers.sections)
        content[end] = 1
        original.write_bytes(content)
    path = shutil.copy(original, tmp_path / "new.dll")
    for gpu in ("gfx1031", "gfx1032"):
        api.add_target(path, gpu)
    assert ".vacated" in judges.run("llvm-objdump-22", "-h", path)
    api.restore(path, output=tmp_path / "restored.dll")
    assert (tmp_path / "restored.dll").read_bytes() == original.read_bytes()
    api.prune(path, remove="gfx906,gfx1031", in_place=True)
    assert_sound(path, original)
    assert list(handed_over(path, tmp_path)) == ["gfx1030", "gfx1032"]


@pytest.mark.parametrize("text", ["", "ggml_cuda_init"], ids=["plain", "with a view"])
def test_a_signature_is_reported_dropped_and_restored(tmp_path, text):
    path = windows.small_dll(tmp_path, text)
    content, certificate = bytearray(path.read_bytes()), struct.pack("<IHH", 64, 0x200, 2).ljust(64, b"x")
    directory = windows.directory_offset(content, 4)
    struct.pack_into("<II", content, directory, len(content), len(certificate))
    path.write_bytes(content + certificate)
    assert "Authenticode" in problems(report("add-target", path, "gfx1031"))["signature-dropped"]
    assert certificate not in path.read_bytes() and path.read_bytes()[directory : directory + 8] == bytes(8)
    fatpack("restore", path)
    assert path.read_bytes() == content + certificate


def test_another_pointer_into_the_fat_binary_is_refused(tmp_path):
    path = windows.small_dll(tmp_path, extra=".data\\n.quad bundle+8\\n")
    assert "relocation" in problems(report("add-target", path, "gfx1031", exit_code=3))["host-layout"]
    assert "host-layout" in problems(report("check", path, "-t", "gfx1031", exit_code=1))


@given(st.lists(st.binary(min_size=1, max_size=9), min_size=1).filter(lambda parts: any(b"".join(parts))))
def test_the_checksum_does_not_depend_on_where_the_pieces_end(parts):
    data, total = b"".join(parts), 0
    for (word,) in struct.iter_unpack("<H", data + bytes(len(data) % 2)):
        total = (total + word & 0xFFFF) + (total + word >> 16)
    pieces = tuple(Piece(len(b"".join(parts[:number])), part) for number, part in enumerate(parts))
    assert checksum(Patchwork(pieces, len(data))) == total + len(data)


@pytest.fixture(scope="module")
def sound_dll(tmp_path_factory):
    return windows.small_dll(tmp_path_factory.mktemp("dll"))


@settings(max_examples=300)
@given(
    st.dictionaries(
        st.integers(0x3C, 0x2C0), st.sampled_from([0, 1, 2, 0x10, 0x80, 0xFF]), min_size=1, max_size=3
    )
)
def test_damaged_headers_are_an_error_of_fatpack_s_or_none(sound_dll, changes):
    content, path = bytearray(sound_dll.read_bytes()), sound_dll.with_name("damaged.dll")
    for at, byte in changes.items():
        content[at] = byte
    path.write_bytes(content)
    try:
        api.add_target(path, "gfx1031")
    except (api.InputError, api.RefusedError):
        assert path.read_bytes() == content


@pytest.mark.slow
def test_fatpack_installs_and_relabels_on_windows_python(tmp_path):
    python, site, root = judges.windows_python(), tmp_path / "site", Path(__file__).parents[2]
    judges.run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={tmp_path}", root)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    platform = [
        "--python-platform=windows",
        "--python-version=3.11",
        f"--python={sys.executable}",
        f"--target={site}",
    ]
    packages.python_tool("uv", "pip", "install", *platform, wheel)
    for folder in ("on windows", "on linux"):
        (tmp_path / folder).mkdir()
        shutil.copy(corpus.file("hip-quant", "hip_quantize.dll"), tmp_path / folder)
        shutil.copy(corpus.archive("gafime-rocm"), tmp_path / folder / "a.whl")
        installs.install(tmp_path / folder / "rocm", files=("gfx1031",))
    before = packages.snapshot(tmp_path / "on windows")

    def on_windows(*arguments, **options):
        start = "import sys; sys.path.insert(0, '../site'); from fatpack.cli import main; sys.exit(main())"
        return windows.wine(python, "-c", start, *arguments, cwd=tmp_path / "on windows", input="", **options)

    for arguments in (
        ["add-target", ".", "gfx1151", "--exclude=rocm"],
        ["add-target", "a.whl", "gfx1034"],
        ["add-target", "rocm", "gfx1031"],
    ):
        on_windows(*arguments)
        report(*arguments, cwd=tmp_path / "on linux")
    for command in (["check", "-t", "gfx1151"], ["verify"]):
        on_windows(*command, "hip_quantize.dll")
    assert targets(tmp_path / "on windows/a.whl") == targets(tmp_path / "on linux/a.whl")
    for folder in ("on windows", "on linux"):
        fatpack("extract", tmp_path / folder / "hip_quantize.dll", "-o", tmp_path / f"images {folder}")
    assert packages.snapshot(tmp_path / "images on windows") == packages.snapshot(
        tmp_path / "images on linux"
    )
    on_windows("check", "rocm", "-t", "gfx1031")
    (told,) = askers.outputs(("gfx1031", tmp_path / "on windows/rocm" / installs.DLL))
    assert told[0].startswith("gfx10301031|") and told[-1] == "caught"
    refusal = on_windows("add-target", r".\hip_quantize.dll", "gfx1010", "--json", exit_code=5)
    command = f"cd '/mnt/z{tmp_path}/on windows' && fatpack add-target ./hip_quantize.dll gfx1010 --json"
    assert problems(json.loads(refusal))["missing-tool"].endswith(command)
    on_windows("restore", ".")
    after = packages.snapshot(tmp_path / "on windows")
    assert after.keys() == before.keys() and all(
        after[it][1] == before[it][1] for it in after if it != "a.whl"
    )
