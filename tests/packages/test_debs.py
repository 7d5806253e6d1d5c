"""Debian packages, judged by dpkg."""

import subprocess
import tarfile

import pytest

from fatpack.formats import xz
from fatpack.formats.patchwork import Patchwork
from tests.equipment import bundles, corpus, judges, packages
from tests.equipment.command import fatpack, problems, report
from tests.equipment.packages import tar_info

LONG = "./usr/" + "kernels" * 20 + ".hipfb"


def small_deb(path, suffix=".gz", **options):
    members = [
        (tar_info("./usr", type=tarfile.DIRTYPE, mode=0o755), b""),
        (
            tar_info(LONG, mode=0o2755, uid=3, gid=44, uname="sys", gname="video", mtime=1 << 30),
            bundles.small_bundle("gfx1030"),
        ),
        (tar_info("./usr/hard", type=tarfile.LNKTYPE, linkname=LONG), b""),
        (tar_info("./usr/soft", type=tarfile.SYMTYPE, linkname="../usr/hard"), b""),
        (tar_info("./usr/absolute", type=tarfile.SYMTYPE, linkname="/etc/alternatives/x"), b""),
        ("./usr/readme", b"read me"),
    ]
    return packages.deb(
        path, members, suffix, [(tar_info("./postinst", mode=0o755), b"#!/bin/sh\n")], **options
    )


def listing(path):
    """Each line of `dpkg-deb -c`, without the size."""
    return [
        words[:2] + words[3:] for words in map(str.split, judges.run("dpkg-deb", "-c", path).splitlines())
    ]


def installed_size(path):
    return int(judges.run("dpkg-deb", "-f", path, "Installed-Size"))


@pytest.mark.parametrize("suffix", packages.COMPRESSORS)
def test_only_the_content_its_md5_and_the_installed_size_change(tmp_path, suffix):
    deb = small_deb(tmp_path / "demo.deb", suffix)
    fatpack("add-target", deb, "gfx1031", "-o", tmp_path / "out")
    result = tmp_path / "out/demo.deb"
    assert listing(result) == listing(deb) and judges.run("ar", "t", result) == judges.run("ar", "t", deb)
    assert judges.run("dpkg-deb", "-I", result, "postinst") == "#!/bin/sh\n"
    assert packages.dpkg_install(result, tmp_path / "root") == ""
    assert packages.targets(tmp_path / "root/usr/hard") == [["gfx1030", "gfx1031"]]
    kibibytes = [
        -(-size // 1024)
        for size in (len(bundles.small_bundle("gfx1030")), (tmp_path / "root" / LONG).stat().st_size)
    ]
    assert installed_size(result) - installed_size(deb) == kibibytes[1] - kibibytes[0]
    fatpack("verify", result)


@pytest.mark.slow
def test_debian_s_rocrand_installs_and_verifies(tmp_path):
    original = corpus.archive("librocrand1")
    fatpack("add-target", original, "gfx1100", "-o", tmp_path / "out")
    assert packages.dpkg_install(tmp_path / "out" / original.name, tmp_path / "root") == ""
    assert packages.targets(tmp_path / "root")[0][-1] == "gfx1100"


@pytest.mark.slow
def test_restoring_rocrand_gives_debian_s_own_bytes(tmp_path):
    original = corpus.archive("librocrand1")
    fatpack("add-target", original, "gfx1031", "-o", tmp_path / "new.deb")
    assert "repacked" in problems(report("restore", tmp_path / "new.deb"))
    assert (tmp_path / "new.deb").read_bytes() == original.read_bytes()


def test_a_signature_is_dropped(tmp_path):
    deb = small_deb(tmp_path / "demo.deb", after=[("_gpgorigin", b"signed"), ("_other", b"kept")])
    assert "_gpgorigin" in problems(report("add-target", deb, "gfx1031"))["signature-dropped"]
    assert judges.run("ar", "t", deb).split()[3:] == ["_other"]


def test_verify_compares_the_md5sums(tmp_path):
    deb = small_deb(tmp_path / "demo.deb", "")
    deb.write_bytes(deb.read_bytes().replace(b"read me", b"READ ME"))
    assert "usr/readme" in problems(report("verify", deb, exit_code=1))["stale-md5sums"]


def test_xz_blocks_are_those_of_xz_s_own_threads():
    content = bytes(range(256)) * (100 << 10)
    theirs = subprocess.run(["xz", "-T2"], input=content, capture_output=True, check=True).stdout
    assert b"".join(xz.compress(Patchwork.of(content), 2)) == theirs
