"""Zips and tars, made and judged by zip, unzip, tar and the compressors."""

import bz2
import gzip
import io
import lzma
import os
import random
import shutil
import struct
import subprocess
import tarfile
import zipfile

import pytest

import fatpack
from fatpack.formats import bzip2
from fatpack.formats.archives import packed_tar
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Source
from fatpack.formats.streams import Codec, Profile
from tests.equipment import bundles, containers, judges, packages
from tests.equipment.bundles import zstd
from tests.equipment.command import problems, report
from tests.equipment.containers import zipped
from tests.equipment.packages import snapshot, tar_info, zip_info
from tests.equipment.views import installs

SUFFIXES = [".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"]
BOTH = [["gfx1030", "gfx1031"]]


def kernels():
    return bundles.small_bundle("gfx1030")


def codes(result):
    return [problem.code for problem in result.problems]


@pytest.fixture
def tree(tmp_path):
    files = {"app/lib/k.hipfb": kernels(), "app/read me é": b"text" * 999, "app/run": b"#!/bin/sh\n"}
    root = containers.write_tree(tmp_path / "tree", files)
    (root / "app/run").chmod(0o750)
    (root / "app/lib/link").symlink_to("k.hipfb")
    (root / "app/system").symlink_to("/opt/rocm/lib")
    (root / "app/empty").mkdir()
    return root


@pytest.mark.quick_share(4)
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_it_changes_as_its_directory_would_and_comes_back(tmp_path, tree, suffix):
    archive = containers.pack(tree, tmp_path / f"app{suffix}")
    original, files = archive.read_bytes(), snapshot(tree)
    assert fatpack.check(archive, "gfx1031").status == "failed"
    for path in (tree, archive):
        fatpack.add_target(path, "gfx1031")
    assert fatpack.check(archive, "gfx1031").status == fatpack.verify(archive).status == "ok"
    assert snapshot(containers.unpack(archive, tmp_path / "added")) == snapshot(tree) != files

    warnings = codes(fatpack.restore(archive))
    assert snapshot(containers.unpack(archive, tmp_path / "restored")) == files
    assert warnings == ["repacked"] * (archive.read_bytes() != original)
    assert not warnings or suffix in (".zip", ".tar.gz", ".tgz", ".tar.zst")  # Their encoders are not ours.


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_files_and_folders_are_made_and_deleted(tmp_path, suffix):
    installs.install(tree := tmp_path / "tree", refused=("wide",))
    archive, files = containers.pack(tree, tmp_path / f"app{suffix}"), snapshot(tree)
    for path in (tree, archive):
        fatpack.add_target(path, "gfx1100")
    assert snapshot(containers.unpack(archive, tmp_path / "added")) == snapshot(tree)
    assert snapshot(tree).keys() > files.keys() and fatpack.verify(archive).status == "ok"
    fatpack.restore(archive)
    assert snapshot(containers.unpack(archive, tmp_path / "restored")) == files


def noise(size):
    return bytes(random.Random(1).choices(b"abcdefgh", k=size))


def zstd_as_a_stream(data, level):
    encoder = zstd.ZstdCompressor(level)
    return encoder.compress(data) + encoder.flush()


ENCODERS = {
    "gzip": lambda data: gzip.compress(data, 9, mtime=5),
    "bzip2": lambda data: bz2.compress(data, 1),
    "xz": lzma.compress,
    "zstd 3": lambda data: zstd_as_a_stream(data, 3),
    "zstd 19": lambda data: zstd_as_a_stream(data, 19),
    "no padding": lambda data: data.rstrip(b"\0") + bytes(-len(data.rstrip(b"\0")) % 512 + 1024),
}


@pytest.mark.quick_share(3)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_tar_gets_its_own_bytes_back_after_two_changes(tmp_path, encoder):
    original = ENCODERS[encoder](packages.tar([("k.hipfb", kernels()), ("noise", noise(250_000))]))
    (archive := tmp_path / "download").write_bytes(original)
    for gpu in ("gfx1031", "gfx1032"):
        fatpack.add_target(archive, gpu)
    assert codes(fatpack.restore(archive)) == [] and archive.read_bytes() == original


@pytest.mark.parametrize("level", [6, 9])
def test_a_zip_gets_its_own_bytes_back(tmp_path, level):
    with zipfile.ZipFile(
        archive := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=level
    ) as new:
        new.writestr("k.hipfb", kernels())
        new.comment = b"a comment"
    original = archive.read_bytes()
    fatpack.add_target(archive, "gfx1031")
    assert codes(fatpack.restore(archive)) == [] and archive.read_bytes() == original


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_several_streams_and_padding(tmp_path, suffix):
    plain, compress = (
        packages.tar([("text", b"x" * 999), ("k.hipfb", kernels())]),
        packages.COMPRESSORS[suffix],
    )
    skipped = struct.pack("<III", 0x184D2A50, 4, 0) * (suffix == ".zst")
    content = skipped + compress(plain[:300]) + skipped + compress(plain[300:]) + bytes(8)
    (archive := tmp_path / "download").write_bytes(content)
    fatpack.add_target(archive, "gfx1031")
    assert packages.targets(containers.unpack(archive, tmp_path / "out")) == BOTH


@pytest.mark.parametrize("content", [b"", noise(350_000), b"aaaab" * 60_000], ids=["empty", "noise", "runs"])
def test_bzip2_s_blocks_join_into_one_stream(content):
    stream = b"".join(bzip2.compress(Patchwork.of(content), 1, 2))
    decoder = bz2.BZ2Decompressor()
    assert decoder.decompress(stream) == content and decoder.eof and not decoder.unused_data


@pytest.mark.parametrize("fault", [lambda it: bz2.compress(it[::-1]), lambda it: bz2.compress(it)[:-3]])
def test_a_faulty_encoder_changes_nothing(tmp_path, tree, monkeypatch, fault):
    original = (archive := containers.pack(tree, tmp_path / "a.tar.bz2")).read_bytes()
    monkeypatch.setattr(bzip2, "compress", lambda content, *_: [fault(content.read(0, content.size))])
    with pytest.raises(fatpack.ToolError, match="faulty"):
        fatpack.add_target(archive, "gfx1031")
    assert archive.read_bytes() == original


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".zst", ".gz"])
def test_the_bytes_do_not_depend_on_the_number_of_jobs(tmp_path, suffix):
    plain = packages.tar([("k.hipfb", kernels()), ("noise", noise(1 << 16) * 300)])
    (archive := tmp_path / "a").write_bytes(packages.COMPRESSORS[suffix](plain))
    for jobs in (1, 3):
        fatpack.add_target(archive, "gfx1031", output=f"{tmp_path}/{jobs}/", jobs=jobs)
    assert (tmp_path / "1/a").read_bytes() == (tmp_path / "3/a").read_bytes()


def test_bzip2_s_blocks_expand_apart_and_damage_to_any_is_found():
    stream = bz2.compress(content := noise(950_000), 1)

    def expanded(data):
        return b"".join(packed_tar.expanded(Source.of_bytes("a", data), Codec.BZIP2, Profile()))

    edges = bzip2.block_edges(Source.of_bytes("a", stream))
    assert len(edges) == 11 and expanded(stream) == content and expanded(stream * 2) == content * 2
    for bit in (edges[3] + 9, edges[3] + 60, edges[3] + 9999, edges[-1] + 60):
        with pytest.raises(fatpack.InputError, match="damaged"):
            expanded((int.from_bytes(stream) ^ 1 << 8 * len(stream) - 1 - bit).to_bytes(len(stream)))


def test_pax_headers_stay(tmp_path):
    own = {"size": str(len(kernels())), "mtime": "5.25", "SCHILY.xattr.user.a": "b"}
    archive = tmp_path / "a.tar"
    with tarfile.open(archive, "w", format=tarfile.PAX_FORMAT, pax_headers={"comment": "a commit"}) as new:
        new.addfile(tar_info("first"))
        new.addfile(tar_info("é" * 99, size=len(kernels()), pax_headers=own), io.BytesIO(kernels()))
    fatpack.add_target(archive, "gfx1031")
    with tarfile.open(archive) as added:
        assert added.pax_headers == {"comment": "a commit"}
        assert added.getmember("é" * 99).pax_headers.items() > {
            ("mtime", "5.25"),
            ("SCHILY.xattr.user.a", "b"),
        }
    assert judges.run("sh", "-c", 'tar -itf "$0" 2>&1 | wc -l', archive) == "2\n"
    assert packages.targets(archive) == BOTH


@pytest.mark.parametrize("excluded", ["", "a", "b"])
def test_hard_links_stay_unless_their_contents_differ(tmp_path, excluded):
    tree = containers.write_tree(tmp_path / "tree", {"a": kernels()})
    for name in "bc":
        os.link(tree / "a", tree / name)
    archive = containers.pack(tree, tmp_path / "a.tar")
    fatpack.add_target(archive, "gfx1031", exclude=excluded)
    out = containers.unpack(archive, tmp_path / "out")
    for name in "abc":
        assert packages.targets(out / name) == ([["gfx1030"]] if name == excluded else BOTH)
        assert (out / name).samefile(out / "c") == (name != excluded)


def test_a_zip_s_other_members_keep_their_very_bytes(tmp_path, tree):
    archive = tmp_path / "a.zip"
    archive.write_bytes(
        subprocess.run(["zip", "-qr", "-", "app", "-x", "*/link"], cwd=tree, capture_output=True).stdout
    )
    with zipfile.ZipFile(archive) as old:
        starts = [*(it.header_offset for it in old.infolist()), old.start_dir]
        spans = {it.filename: slice(*starts[at : at + 2]) for at, it in enumerate(old.infolist())}
        assert any(it.flag_bits & 8 for it in old.infolist())  # Written to a pipe, it has data descriptors.
    original = archive.read_bytes()
    fatpack.add_target(archive, "gfx1031")
    assert [it for it in spans if original[spans[it]] not in archive.read_bytes()] == ["app/lib/k.hipfb"]
    judges.run("unzip", "-t", archive)


def test_a_zip_with_backslashes_has_folders(tmp_path):
    installs.install(tree := tmp_path / "tree")
    files = {str(it.relative_to(tree)): it.read_bytes() for it in tree.rglob("*") if it.is_file()}
    archive = zipped(tmp_path / "a.zip", [(name.replace("/", "\\"), files[name]) for name in files])
    for path in (tree, archive):
        fatpack.add_target(path, "gfx1031")
    names = {str(it.relative_to(tree)).replace("/", "\\") for it in tree.rglob("*") if it.is_file()}
    assert set(zipfile.ZipFile(archive).namelist()) == names


def test_a_wheel_is_one_under_any_name_and_an_application_is_none(tmp_path):
    wheel = packages.wheel(tmp_path, [("demo/k.hipfb", kernels())], "wheel.zip")
    application = packages.wheel(tmp_path, [("demo/k.hipfb", kernels())], "app.zip", after=[("run.bat", b"")])
    names = zipfile.ZipFile(application).namelist()
    fatpack.add_target([wheel, application], "gfx1031")
    assert f"{packages.DIST_INFO}/fatpack.json" in zipfile.ZipFile(wheel).namelist()
    out = containers.unpack(application, tmp_path / "out")
    assert zipfile.ZipFile(application).namelist() == names
    record = (out / packages.DIST_INFO / "RECORD").read_text()
    assert packages.record_row("demo/k.hipfb", (out / "demo/k.hipfb").read_bytes()) in record
    assert "run.bat" not in record


@pytest.mark.parametrize("how", ["encrypted", "unknown method", "sparse"])
@pytest.mark.parametrize(("name", "verdict"), [("data.bin", "ok"), ("lib.so", "failed")])
def test_a_member_that_cannot_be_read_stops_only_a_change(tmp_path, how, name, verdict):
    tree = containers.write_tree(tmp_path / "tree", {"k.hipfb": kernels(), name: b"secret"})
    archive = tmp_path / ("a.tar" if how == "sparse" else "a.zip")
    if how == "sparse":
        os.truncate(tree / name, 1 << 20)
        containers.pack(tree, archive, "--sparse")
    elif how == "encrypted":
        judges.run("zip", archive, "k.hipfb", cwd=tree)
        judges.run("zip", "-Pword", archive, name, cwd=tree)
    else:
        zipped(archive, [("k.hipfb", kernels()), (zip_info(name, method=zipfile.ZIP_LZMA), b"secret")])
    for result in (
        fatpack.inspect(archive),
        fatpack.verify(archive),
        fatpack.extract(archive, tmp_path / "x"),
    ):
        assert result.status == "ok" and f"{archive}({name})" in result.problems[0].message
    assert fatpack.check(archive, "gfx1030").status == verdict
    with pytest.raises(fatpack.InputError, match=rf"\({name}\).*--exclude"):
        fatpack.add_target(archive, "gfx1031")
    assert "unused-exclude" not in codes(fatpack.add_target(archive, "gfx1031", exclude=name))
    if how == "unknown method":
        assert zipfile.ZipFile(archive).read(name) == b"secret"
    else:
        command = ["tar", "-xOf"] if how == "sparse" else ["unzip", "-p", "-Pword"]
        assert judges.run(*command, archive, name).encode() == (tree / name).read_bytes()


HARMFUL = {
    "parent": [("a/../../x", None)],
    "absolute": [("/tmp/x", None)],
    "backslash": [("..\\x", None)],
    "link out": [("a", "../x")],
    "through a link": [("a", "/tmp"), ("a/x", None)],
    "through a link in another case": [("A", "/tmp"), ("a/x", None)],
    "twice": [("a", None), ("./a", None)],
}


@pytest.mark.parametrize("case", HARMFUL)
def test_harmful_names(tmp_path, case):
    members = HARMFUL[case]
    in_tar = [(tar_info(it, type=tarfile.SYMTYPE, linkname=to) if to else it, b"") for it, to in members]
    (tmp_path / "a.tar").write_bytes(packages.tar(in_tar))
    zipped(tmp_path / "a.zip", [(zip_info(it, 0o120777) if to else it, to or "") for it, to in members])
    for name in ("a.tar", "a.zip"):
        with pytest.raises(fatpack.InputError, match="at offset") as caught:
            fatpack.inspect(tmp_path / name)
        assert caught.value.code == ("duplicate-member" if case == "twice" else "unsafe-name")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_damage_is_bad_input_with_its_place(tmp_path, suffix, damage):
    tree = containers.write_tree(tmp_path / "tree", {"k.hipfb": kernels(), "noise": noise(50_000), "z": b""})
    content = bytearray((archive := containers.pack(tree, tmp_path / f"a{suffix}")).read_bytes())
    at = content.index(b"z\0") if suffix == ".tar" else len(content) * 2 // 3
    content[at:] = b"" if damage == "cut" else bytes([content[at] ^ 1]) + content[at + 1 :]
    archive.write_bytes(content[:-99] if (suffix, damage) == (".tar", "cut") else content)
    with pytest.raises(fatpack.InputError, match=r"a\.\S+: at offset 0x"):
        fatpack.add_target(archive, "gfx1031")


def test_the_limit_on_expansion_holds(tmp_path):
    (archive := tmp_path / "a.tar.zst").write_bytes(zstd.compress(tar_info("a", size=1 << 32).tobuf()))
    assert "decompression-bomb" in problems(report("inspect", archive, exit_code=4))


def test_archives_in_a_directory_are_named_and_not_opened(tmp_path):
    names = ["release.tar.gz", "demo-1-0.conda", "site/module/__init__.py", "site/module/data/zones.zip"]
    containers.write_tree(tmp_path, dict.fromkeys(names, b"PK\3\4"))
    found = {it.code: it.message for it in fatpack.inspect(tmp_path).problems}
    assert len(found) == 2 and names[0] in found["not-opened"] and names[1] in found["not-examined"]


def test_an_output_is_not_named_for_another_compression(tmp_path, tree):
    archive = containers.pack(tree, tmp_path / "a.tar.gz")
    with pytest.raises(fatpack.UsageError, match=r"end it in \.tar\.gz"):
        fatpack.add_target(archive, "gfx1031", output=tmp_path / "b.tar.xz")
    for output, written in (("b.tgz", "b.tgz"), ("out", "out/a.tar.gz")):
        fatpack.add_target(archive, "gfx1031", output=tmp_path / output)
        assert packages.targets(tmp_path / written) == BOTH


@pytest.mark.slow
def test_a_batch_takes_every_kind_that_can_be_written(tmp_path, tree):
    (pool := tmp_path / "pool").mkdir()
    shutil.copy(containers.rpm(tree, tmp_path / "rpm"), pool)
    names = ["a.tar.zst", "a.zip", f"{containers.CONDA_STEM}.conda"]
    (tree / "app/system").unlink()
    for name in names:
        containers.pack(containers.describe_for_conda(tree) if "conda" in name else tree, pool / name)
    answer = report("batch", pool, "-t", "gfx1031", "-o", tmp_path / "out")
    assert [(it["path"], it["status"]) for it in answer["files"]] == [(name, "ok") for name in names]
    assert [packages.targets(tmp_path / "out" / name) for name in names] == [BOTH] * 3
