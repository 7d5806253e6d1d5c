"""Packages that are damaged, or made to do harm."""

import struct
import subprocess
import tarfile
import zipfile

import pytest

from tests.equipment import bundles, packages
from tests.equipment.command import COMMAND, problems, report
from tests.equipment.packages import tar_info, zip_info


def link(name, target):
    return zip_info(name, 0o120777), target.encode()


def symlink(name, target):
    return tar_info(name, type=tarfile.SYMTYPE, linkname=target), b""


WHEELS = {
    "parent": ("unsafe-name", [("a/../../x", b"")]),
    "absolute": ("unsafe-name", [("/tmp/x", b"")]),
    "backslash": ("unsafe-name", [("..\\x", b"")]),
    "drive": ("unsafe-name", [("C:/x", b"")]),
    "link out": ("unsafe-name", [link("a/b", "../..")]),
    "absolute link": ("unsafe-name", [link("a", "/etc")]),
    "two links": ("unsafe-name", [link("a/here", ".."), link("b", "a/here/..")]),
    "twice": ("duplicate-member", [("a.py", b"1"), ("a.py", b"2")]),
    "twice, spelled apart": ("duplicate-member", [("a/b.py", b"1"), ("./a//b.py", b"2")]),
}
DEBS = {
    "parent": ("unsafe-name", [("./../x", b"")]),
    "absolute": ("unsafe-name", [("/tmp/x", b"")]),
    "link out": ("unsafe-name", [symlink("./usr/a", "../../x")]),
    "through a link": ("unsafe-name", [symlink("./a", "/tmp"), ("./a/x", b"")]),
    "hard link out": ("unsafe-name", [(tar_info("./a", type=tarfile.LNKTYPE, linkname="/etc/passwd"), b"")]),
    "twice": ("duplicate-member", [("./a", b"1"), ("a", b"2")]),
}
COMMANDS = [["add-target", "-t", "gfx1031", "-o", "out"], ["extract", "-o", "out"]]


def kernels(name="./k.hipfb"):
    return name, bundles.small_bundle("gfx1030")


def assert_rejected(path, code):
    for command in COMMANDS:
        assert str(path) in problems(report(*command, path, exit_code=4, cwd=path.parent))[code]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("case", WHEELS)
def test_a_wheel_with_harmful_names(tmp_path, case):
    code, members = WHEELS[case]
    assert_rejected(packages.wheel(tmp_path, [kernels("k.hipfb"), *members]), code)


@pytest.mark.parametrize("case", DEBS)
def test_a_deb_with_harmful_names(tmp_path, case):
    code, members = DEBS[case]
    assert_rejected(packages.deb(tmp_path / "bad.deb", [kernels(), *members]), code)


def test_a_member_that_is_larger_than_it_claims(tmp_path):
    wheel = packages.wheel(tmp_path, [("lib.so", b"\x7fELF" + bytes(3 << 20))])
    wheel.write_bytes(
        wheel.read_bytes().replace(struct.pack("<I", (3 << 20) + 4), struct.pack("<I", 2 << 20))
    )
    assert_rejected(wheel, "decompression-bomb")


def test_members_that_share_their_bytes(tmp_path):
    wheel = packages.wheel(tmp_path, [kernels("k.hipfb")])
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.filelist[0].compress_size += 40
        archive.writestr("last", b"")
    assert_rejected(wheel, "decompression-bomb")


def test_a_zip_that_is_only_named_like_a_wheel(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as archive:
        archive.writestr(*kernels("k.hipfb"))
    assert_rejected(tmp_path / "a.whl", "unsupported")


def test_a_damaged_member_is_named(tmp_path):
    wheel = packages.wheel(tmp_path, [("demo/k.hipfb", bundles.small_bundle("gfx1030")[:-99])])
    assert (
        f"{wheel}(demo/k.hipfb): at offset 0x" in problems(report("inspect", wheel, exit_code=4))["corrupt"]
    )


def test_names_are_printed_as_text(tmp_path):
    wheel = packages.wheel(tmp_path, [kernels("[red]\x1b[2J\u202e$(x).hipfb")])
    for command in (
        ["inspect"],
        ["check", "-t", "gfx1031"],
        ["add-target", "-t", "gfx1031"],
        ["extract", "-o", "out"],
    ):
        printed = subprocess.run(
            [COMMAND, *command, wheel], capture_output=True, text=True, cwd=tmp_path
        ).stdout
        assert "[red]\\x1b[2J\\u202e$(x).hipfb" in printed and "\x1b" not in printed
    assert [
        path.name for path in (tmp_path / "out").iterdir() if not path.name.replace("_", "").isascii()
    ] == []


def test_a_link_with_the_manifest_s_name_is_not_written_over(tmp_path):
    members = [
        ("k.hipfb", bundles.small_bundle("gfx1030")),
        link(f"{packages.DIST_INFO}/fatpack.json", "WHEEL"),
    ]
    answer = report(
        "add-target", packages.wheel(tmp_path, members), "gfx1031", "-o", tmp_path / "out", exit_code=3
    )
    assert "a link or a folder has that name" in problems(answer)["unsafe-name"]
