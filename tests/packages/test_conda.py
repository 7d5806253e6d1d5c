"""conda's packages and environments, judged by micromamba and conda-package-handling."""

import hashlib
import json
import os
import shutil
import struct
import tarfile
import zipfile
from contextlib import closing

import pytest

import fatpack
from fatpack.formats.archives.package import MemberEdits
from fatpack.formats.archives.tree import read_tree
from fatpack.formats.patchwork import Patchwork
from fatpack.rewrite.records import with_records
from tests.equipment import bundles, containers, corpus, packages, snippet
from tests.equipment.bundles import zstd
from tests.equipment.containers import CONDA_STEM, PLACEHOLDER
from tests.equipment.packages import snapshot
from tests.equipment.views import installs
from tests.runtime.test_rocrand import assert_fails, assert_gives_philox

FORMATS = [".conda", ".tar.bz2"]
RECORD = f"conda-meta/{CONDA_STEM}.json"


def packed(tree, suffix=".conda"):
    return containers.pack(containers.describe_for_conda(tree), tree.parent / (CONDA_STEM + suffix))


def lists_of(tree):
    entries = json.loads((tree / "info/paths.json").read_text())["paths"]
    lines = (sorted((tree / "info" / name).read_text().splitlines()) for name in ("files", "has_prefix"))
    return sorted(entries, key=lambda it: it["_path"]), *lines


def assert_record_is_true(prefix):
    record = json.loads((prefix / RECORD).read_text())
    files = {str(it.relative_to(prefix)) for it in prefix.rglob("*") if it.is_file()}
    files -= {RECORD, "conda-meta/history"}
    entries = {it["_path"]: it for it in record["paths_data"]["paths"]}
    assert sorted(record["files"]) == sorted(entries) == sorted(files)
    for name, entry in entries.items():
        content = (prefix / name).read_bytes()
        facts = hashlib.sha256(content).hexdigest(), len(content)
        assert (entry["sha256_in_prefix"], entry["size_in_bytes"]) == facts, name


@pytest.fixture
def rocblas(tmp_path):
    """Adding gfx1100 changes its library, which has a placeholder and a link, and makes a folder."""
    installs.install(tree := tmp_path / "tree", refused=("wide",))
    with (library := tree / installs.LIBRARY).open("ab") as stream:
        stream.write(f"{PLACEHOLDER}/lib\0".encode())
    library.with_name("link.so").symlink_to(library.name)
    return tree


@pytest.mark.parametrize("suffix", FORMATS)
def test_its_lists_stay_true_and_it_comes_back(tmp_path, rocblas, suffix):
    package = packed(rocblas, suffix)
    original = package.read_bytes()
    assert "prefix" not in [it.code for it in fatpack.add_target(package, "gfx1100").problems]
    assert fatpack.verify(package).status == "ok"

    added = containers.unpack(package, tmp_path / "added")
    ours = lists_of(added)
    shutil.rmtree(added / "info")
    assert ours == lists_of(containers.describe_for_conda(added)) != lists_of(rocblas)

    prefix = containers.install_with_micromamba(package, tmp_path / "env")
    assert f"{prefix}/lib\0".encode() in (prefix / installs.LIBRARY).read_bytes()
    assert fatpack.check(prefix, "gfx1100").status == fatpack.verify(prefix).status == "ok"

    assert not fatpack.restore(package).problems and package.read_bytes() == original


def test_a_package_that_an_older_python_zipped_comes_back(tmp_path):
    """Before 3.11.4, a header with a ZIP64 record had the plain sizes too."""
    package = packed(containers.write_tree(tmp_path / "tree", {"k.hipfb": bundles.small_bundle("gfx1030")}))
    original = bytearray(package.read_bytes())
    with zipfile.ZipFile(package) as archive:
        for it in archive.infolist():
            struct.pack_into("<II", original, it.header_offset + 18, it.compress_size, it.file_size)
    package.write_bytes(original)
    fatpack.add_target(package, "gfx1031")
    assert not fatpack.restore(package).problems and package.read_bytes() == original


@pytest.mark.quick_share(1)
@pytest.mark.parametrize("suffix", FORMATS)
def test_micromamba_and_verify_reject_a_wrong_digest(tmp_path, suffix):
    tree = containers.write_tree(
        tmp_path / "tree", {"lib/k.hipfb": bundles.small_bundle("gfx1030"), "a": b"1"}
    )
    (containers.describe_for_conda(tree) / "a").write_bytes(b"2")
    package = containers.pack(tree, tmp_path / (CONDA_STEM + suffix))
    (problem,) = fatpack.verify(package).problems
    assert problem.code == "stale-paths" and problem.message.endswith(" a")
    with pytest.raises(AssertionError, match="incorrect SHA"):
        containers.install_with_micromamba(package, tmp_path / "env")


def test_pruning_takes_files_off_the_lists(tmp_path):
    installs.install(tree := tmp_path / "tree", library=("gfx1030", "gfx1100"), files=("gfx1030", "gfx1100"))
    package = packed(tree)
    fatpack.prune(package, keep="gfx1100", in_place=True)
    pruned = containers.unpack(package, tmp_path / "pruned")
    ours = lists_of(pruned)
    shutil.rmtree(pruned / "info")
    assert ours == lists_of(containers.describe_for_conda(pruned)) and len(ours[0]) < len(lists_of(tree)[0])


def test_an_environment_s_record_stays_true_and_the_cache_untouched(tmp_path, rocblas):
    prefix = containers.install_with_micromamba(packed(rocblas), tmp_path / "env")
    before, cache = snapshot(prefix), snapshot(tmp_path / "env-root/pkgs")
    fatpack.add_target(prefix, "gfx1100")
    assert_record_is_true(prefix)
    assert snapshot(tmp_path / "env-root/pkgs") == cache
    fatpack.restore(prefix)
    assert snapshot(prefix) == before
    fatpack.add_target(prefix, "gfx1100")
    containers.micromamba(tmp_path / "env-root", "remove", f"--prefix={prefix}", "demo")
    assert [it.name for it in prefix.rglob("*") if it.is_file()] == ["history"]


def test_the_record_tells_what_is_there_after_a_run_took_effect_in_part(tmp_path, monkeypatch):
    files = dict.fromkeys(["a.hipfb", "b.hipfb"], bundles.small_bundle("gfx1030"))
    tree = containers.write_tree(tmp_path / "tree", files)
    prefix, copy = containers.install_with_micromamba(packed(tree), tmp_path / "env"), tmp_path / "copy"
    replace = os.replace

    def copy_first(*paths):
        if not copy.exists() and (prefix / ".fatpack-journal").exists():
            shutil.copytree(prefix, copy)
        return replace(*paths)

    monkeypatch.setattr(os, "replace", copy_first)
    fatpack.add_target(prefix, "gfx1031")
    (copy / "b.hipfb").write_bytes(b"replaced")
    assert "in part" in fatpack.add_target(copy, "gfx1031").problems[0].message
    assert_record_is_true(copy)


def test_a_placeholder_in_gpu_code_draws_a_warning(tmp_path):
    code = snippet.build("gfx1030", "s_nop 0", after=f'.rodata\n.asciz "{PLACEHOLDER}/include/a.h"')
    package = packed(containers.write_tree(tmp_path / "tree", {"k.hipfb": bundles.bundle({"gfx1030": code})}))
    assert "prefix" in [it.code for it in fatpack.add_target(package, "gfx1031").problems]
    prefix = containers.install_with_micromamba(package, tmp_path / "env")
    assert (prefix / "k.hipfb").read_bytes().count(f"{prefix}/include/a.h\0".encode()) == 2
    assert fatpack.verify(prefix).status == "failed"


def test_a_placeholder_that_is_no_longer_in_its_string_is_refused(tmp_path):
    """A compressor may keep it as it is, and not what follows it."""
    tree = containers.write_tree(tmp_path, {"k.so": f"{PLACEHOLDER}/lib\0".encode()})
    edits = MemberEdits({"k.so": Patchwork.of(PLACEHOLDER.encode() + b"\x99\x07")})
    members = read_tree(containers.describe_for_conda(tree))
    with closing(members), pytest.raises(fatpack.RefusedError, match="write over it"):
        with_records(members, edits, members.link_ends, ())


def test_a_link_in_one_tar_cannot_lead_a_member_of_the_other_astray(tmp_path):
    link = packages.tar_info("a", type=tarfile.SYMTYPE, linkname="/tmp")
    with zipfile.ZipFile(package := tmp_path / "a.conda", "w") as archive:
        for part, member in (("info", link), ("pkg", "a/x")):
            archive.writestr(f"{part}-a.tar.zst", zstd.compress(packages.tar([(member, b"")])))
    with pytest.raises(fatpack.InputError, match="through a link"):
        fatpack.inspect(package)


def test_damage_that_only_the_zip_s_checksum_shows(tmp_path):
    noise = os.urandom(300_000)
    package = packed(containers.write_tree(tmp_path / "tree", {"noise": noise}))
    package.write_bytes(package.read_bytes().replace(noise[200_000:200_008], bytes(8)))
    with pytest.raises(fatpack.InputError, match=r"pkg-demo.*checksum"):
        fatpack.inspect(package)


def test_a_conda_under_another_name_draws_a_warning(tmp_path):
    package = packed(containers.write_tree(tmp_path / "tree", {"k.hipfb": bundles.small_bundle("gfx1030")}))
    warnings = fatpack.add_target(package, "gfx1031", output=tmp_path / "new.conda").problems
    assert any(it.message.endswith(f"call it {package.name}") for it in warnings)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", FORMATS)
def test_rocrand_installs_and_computes_on_the_added_gpu(tmp_path, suffix):
    tree = containers.write_tree(tmp_path / "tree", {"lib/librocrand.so.1.1": corpus.rocrand().read_bytes()})
    (tree / "lib/librocrand.so.1").symlink_to("librocrand.so.1.1")
    package = packed(tree, suffix)
    assert_fails(tree / "lib/librocrand.so.1", "gfx1100")
    fatpack.add_target(package, "gfx1100")
    prefix = containers.install_with_micromamba(package, tmp_path / "env")
    assert_gives_philox(prefix / "lib/librocrand.so.1", "gfx1100")
