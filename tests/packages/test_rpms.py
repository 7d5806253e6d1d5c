"""RPMs, made by rpmbuild. fatpack reads them, and says what to do in place of writing one."""

import os

import pytest
import rpm_rs

import fatpack
from tests.equipment import bundles, containers, packages
from tests.equipment.command import problems, report


@pytest.fixture
def tree(tmp_path):
    files = {"opt/k.hipfb": bundles.small_bundle("gfx1030"), "opt/readme": b"read me", "opt/empty": b""}
    root = containers.write_tree(tmp_path / "tree", files)
    os.link(root / "opt/k.hipfb", root / "opt/same.hipfb")
    (root / "opt/link").symlink_to("k.hipfb")
    return root


@pytest.mark.quick_share(2)
@pytest.mark.parametrize("payload", ["w3.zstdio", "w6.gzdio", "w2.xzdio", "w9.bzdio", "w2.lzdio", "w0.ufdio"])
def test_it_is_read_as_its_files_are(tmp_path, tree, payload):
    rpm = containers.rpm(tree, tmp_path / "rpm", payload)
    assert [it.path for it in fatpack.inspect(rpm).files] == [
        f"{rpm}(opt/{it}.hipfb)" for it in ("k", "same")
    ]
    assert fatpack.check(rpm, "gfx1030").status == fatpack.verify(rpm).status == "ok"
    fatpack.extract(rpm, tmp_path / "ours")
    fatpack.extract(tree, tmp_path / "theirs")
    assert packages.snapshot(tmp_path / "ours") == packages.snapshot(tmp_path / "theirs")


def test_version_6_whose_archive_has_no_names(tmp_path, tree):
    builder, options = rpm_rs.PackageBuilder("demo", "1", "MIT", "x86_64", "A test"), rpm_rs.FileOptions
    builder.using_config(
        rpm_rs.BuildConfig(format=rpm_rs.RpmFormat.V6, compression=rpm_rs.CompressionType.NONE)
    )
    builder.with_dir_entry(options.dir("/opt"))
    builder.with_symlink(options.symlink("/opt/link", "k.hipfb"))
    builder.with_file(str(tree / "opt/readme"), options.new("/opt/readme"))
    for name in ("k.hipfb", "same.hipfb"):
        builder.with_file(str(tree / "opt" / name), options.new(f"/opt/{name}", hardlink="one"))
    builder.build().write_file(str(rpm := tmp_path / "demo.rpm"))
    assert b"07070X" in rpm.read_bytes() and rpm.read_bytes().count(b"__CLANG_OFFLOAD_BUNDLE__") == 1
    assert packages.targets(rpm) == [["gfx1030"]] * 2 and fatpack.verify(rpm).status == "ok"


def test_check_and_add_target_both_say_what_to_do_instead(tmp_path, tree):
    rpm = containers.rpm(tree, tmp_path / "rpm")
    advice = problems(report("add-target", rpm, "gfx1031", exit_code=3))["unwritable-package"]
    answer = report("check", rpm, "-t", "gfx1031", exit_code=1)
    assert "rpm2cpio" in advice and "rpm2cpio" in str(answer) and "fixable" not in str(answer)


def test_damage(tmp_path, tree):
    content = (rpm := containers.rpm(tree, tmp_path / "rpm", "w0.ufdio")).read_bytes()
    rpm.write_bytes(content.replace(b"read me", b"READ ME"))
    (problem,) = fatpack.verify(rpm).problems
    assert problem.code == "stale-digests" and problem.message.endswith("opt/readme")
    for damaged in (content[:50], content[:5000], content[:-200], content.replace(b"A test", b"A TEST")):
        rpm.write_bytes(damaged)
        with pytest.raises(fatpack.InputError, match="at offset 0x"):
            fatpack.inspect(rpm)
