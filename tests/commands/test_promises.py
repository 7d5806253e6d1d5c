"""Atomic, deterministic and undoable."""

import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from tests.equipment import corpus, judges
from tests.equipment.command import fatpack, problems, report

# Python ignores SIGXFSZ. With its default action back, the write that passes the size limit kills at once.
KILLABLE = """
import signal, sys
from fatpack.cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
sys.exit(main())
"""


def room_for(size):
    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


def is_original(path):
    return path.read_bytes() == corpus.rocrand().read_bytes()


@pytest.mark.parametrize("share", [0.01, 0.5, 1])
def test_running_out_of_room_leaves_the_input_whole(library, tmp_path, share):
    limit = room_for(int(library.stat().st_size * share))
    assert "io" in problems(report("add-target", library, "gfx1031", exit_code=5, preexec_fn=limit))
    assert is_original(library) and list(tmp_path.iterdir()) == [library]


def test_a_kill_in_mid_write_leaves_the_input_whole(library, tmp_path):
    command = [sys.executable, "-c", KILLABLE, "add-target", library, "gfx1031"]
    result = subprocess.run(command, preexec_fn=room_for(library.stat().st_size // 2))
    assert result.returncode == -signal.SIGXFSZ
    assert is_original(library) and list(tmp_path.iterdir()) == [library]


def test_links_and_mode(library, tmp_path):
    hard, soft = tmp_path / "hard.so", tmp_path / "soft.so"
    hard.hardlink_to(library)
    soft.symlink_to(library.name)
    library.chmod(0o551)
    fatpack("add-target", soft, "gfx1031")
    assert is_original(hard) and not is_original(library)
    assert soft.is_symlink() and library.stat().st_mode & 0o7777 == 0o551


def test_extended_attributes_survive(bundle):
    try:
        os.setxattr(bundle, "user.origin", b"debian")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    fatpack("add-target", bundle, "gfx1031")
    assert os.getxattr(bundle, "user.origin") == b"debian"


def test_the_bytes_do_not_depend_on_path_jobs_or_cache(library, tmp_path):
    cache = tmp_path / "cache"
    outputs = set()

    def add(*options):
        output = tmp_path / f"{len(list(tmp_path.iterdir()))}.so"
        environment = os.environ | {"XDG_CACHE_HOME": str(cache), "PYTHONHASHSEED": output.stem}
        report("add-target", library, "gfx1100,gfx1151,gfx1031", "-o", output, *options, env=environment)
        outputs.add(output.read_bytes())

    add("--no-cache", "-j1")
    assert not cache.exists()
    add("-j3")
    entries = {path: path.stat().st_ino for path in (cache / "fatpack/jobs").iterdir()}
    add()
    assert len(entries) == 2 and all(path.stat().st_ino == inode for path, inode in entries.items())
    for path in entries:
        path.write_bytes(path.read_bytes().replace(b"\x00\x00\xb0\xbf", b"\x00\x00\x80\xbf"))
    add()
    assert len(outputs) == 1 and is_original(library)


def test_a_second_run_changes_nothing(library):
    fatpack("add-target", library, "gfx1100")
    before = library.read_bytes()
    assert report("add-target", library, "gfx1100")["status"] == "nothing-to-do"
    assert library.read_bytes() == before


def test_restore_gives_back_the_exact_input_after_several_runs(library):
    for target in ("gfx1100", "gfx1031"):
        fatpack("add-target", library, target)
    (file,) = report("restore", library)["files"]
    assert (file["removed"], file["exact"]) == (["gfx1100", "gfx1031"], True)
    assert is_original(library)
    assert report("restore", library)["status"] == "nothing-to-do"


def test_restore_keeps_what_another_tool_did_since(library):
    fatpack("add-target", library, "gfx1100")
    judges.run("patchelf", "--set-rpath", "/somewhere", library)
    assert "another tool" in problems(report("restore", library))["inexact"]
    assert judges.run("patchelf", "--print-rpath", library) == "/somewhere\n"
    assert "gfx1100" not in fatpack("inspect", library)


@pytest.mark.parametrize("target", ["gfx1100", "gfx1030"], ids=["added", "original"])
def test_verify_notices_one_changed_byte(library, tmp_path, target):
    fatpack("add-target", library, "gfx1100")
    damaged = shutil.copy(library, tmp_path / "damaged.so")
    images = report("inspect", library)["files"][0]["fatbins"][0]["images"]
    (image,) = (image for image in images if image["target"] == target)
    with open(damaged, "r+b") as stream:
        stream.seek(image["offset"] + image["size"] // 2)
        stream.write(b"\x5a")
    answer = report("verify", library, damaged, exit_code=1)
    assert [file["passed"] for file in answer["files"]] == [True, False]
