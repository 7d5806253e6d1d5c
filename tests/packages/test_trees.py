"""Directories: all or nothing, in place or as a copy."""

import base64
import json
import os
import resource
import shutil
import subprocess
import sys

import pytest

import fatpack as api
from tests.equipment import bundles, packages, snippet
from tests.equipment.command import fatpack, problems, report
from tests.equipment.packages import record_row, snapshot, targets

SITE = "lib/python3/site-packages"
# Dies, as a kill would leave it, before the nth call that changes the disk.
DYING = """
import os, sys, fatpack
calls_left = int(sys.argv[1])
def dying(function):
    def call(*arguments, **options):
        global calls_left
        calls_left -= 1
        return function(*arguments, **options) if calls_left else os._exit(9)
    return call
for name in "fsync link replace rename unlink chmod".split():
    setattr(os, name, dying(getattr(os, name)))
fatpack.add_target(sys.argv[2], "gfx1031", output=(sys.argv[3:] or [None])[0])
"""


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    files = {"demo/a.hipfb": bundles.small_bundle("gfx1030"), "demo/a.py": b"pass"}
    files["../../../bin/b"] = bundles.small_bundle("gfx1030", "gfx1100")
    files["demo-1.0.dist-info/RECORD"] = "".join(record_row(*row) for row in files.items()).encode()
    for name, content in files.items():
        path = root / os.path.normpath(f"{SITE}/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (root / "bin/b").chmod(0o750)
    os.link(root / "bin/b", root / "bin/twin")
    (root / "bin/link").symlink_to("b")
    (root / "lib64").symlink_to("lib")
    (root / "dangling").symlink_to("nowhere")
    return root


def test_links_modes_and_record_are_right_and_restore_undoes_it_all(tree, tmp_path):
    os.link(tree / "bin/b", tmp_path / "in uv's cache")
    before = snapshot(tree)
    assert report("add-target", tree, tree / "bin", "gfx1031")["status"] == "ok"
    after = snapshot(tree)
    assert all("gfx1031" in each for each in targets(tree)) and targets(tmp_path / "in uv's cache") == [
        ["gfx1030", "gfx1100"]
    ]
    assert (tree / "bin/b").samefile(tree / "bin/twin")
    changed = {name for name in after if after[name] != before[name]}
    assert changed == {"bin/b", "bin/twin", f"{SITE}/demo/a.hipfb", f"{SITE}/demo-1.0.dist-info/RECORD"}
    assert all(after[name][0] == before[name][0] for name in changed)
    names = ("demo/a.hipfb", "demo/a.py", "../../../bin/b")
    rows = "".join(record_row(name, (tree / SITE / name).read_bytes()) for name in names)
    assert (tree / SITE / "demo-1.0.dist-info/RECORD").read_text() == rows
    assert report("add-target", tree, "gfx1031")["status"] == "nothing-to-do"
    fatpack("verify", tree)
    fatpack("restore", tree)
    assert snapshot(tree) == before


def test_a_read_only_tree_is_copied(tree, tmp_path):
    expected = shutil.copytree(tree, tmp_path / "expected", symlinks=True)
    fatpack("add-target", expected, "gfx1031")
    subprocess.run(["chmod", "-R", "a-w", tree, expected], check=True)
    before = snapshot(tree)
    fatpack("add-target", tree, "gfx1031", "-o", tmp_path / "copy")
    assert snapshot(tree) == before and snapshot(tmp_path / "copy") == snapshot(expected)
    for output in (tmp_path / "copy", tree / "inside"):
        assert report("add-target", tree, "gfx1031", "-o", output, exit_code=2)["status"] == "usage-error"


def test_paths_and_exclusions_may_be_iterators(tree):
    def given():
        return {"paths": iter([tree]), "exclude": iter(["bin"])}

    changed = api.add_target(targets="gfx1031", **given())
    for answer in (
        changed,
        api.inspect(**given()),
        api.verify(**given()),
        api.check(targets="gfx1031", **given()),
    ):
        assert [file.path for file in answer.files] == [str(tree / SITE / "demo/a.hipfb")]


def test_one_refusal_changes_nothing(tree):
    (tree / "vega.hipfb").write_bytes(bundles.small_bundle("gfx906"))
    before = snapshot(tree)
    assert "--exclude" in problems(report("add-target", tree, "gfx1031", exit_code=3))["no-route"]
    assert snapshot(tree) == before


@pytest.mark.parametrize("copy", [False, True], ids=["in place", "copy"])
def test_a_run_killed_at_any_step_is_finished_or_rolled_back(tree, tmp_path, copy):
    before = snapshot(tree)
    api.add_target(tree, "gfx1031", output=tmp_path / "expected")
    after, outcomes = snapshot(tmp_path / "expected"), set()
    for step in range(1, 1000, 3 if copy else 1):
        work = tmp_path / str(step)
        work.mkdir()
        subprocess.run(["cp", "-a", tree, work], check=True)
        root, result = work / "tree", work / ("copy" if copy else "tree")
        if not subprocess.run([sys.executable, "-c", DYING, str(step), root, *[result] * copy]).returncode:
            break
        left = {name: state for name, state in snapshot(root).items() if ".fatpack-" not in name}
        assert all(left[name] in (before[name], after[name]) for name in before)
        if left not in (before, after):
            assert api.check(root, "gfx1030").status == "failed"
        if not copy:
            outcomes |= {it.message.rpartition(" was ")[2] for it in api.add_target(root, "gfx1030").problems}
            assert snapshot(root) in (before, after)
        if not (copy and result.exists()):
            api.add_target(root, "gfx1031", output=result if copy else None)
        assert snapshot(result) == after and {path.name for path in work.iterdir()} == {"tree", result.name}
    assert 10 < step < 990 and (copy or outcomes == {"finished", "rolled back"})


def test_a_journal_that_came_with_the_tree_reaches_nothing_outside(tree, tmp_path):

    victim = tmp_path / "victim"
    victim.write_text("mine")
    (tree / "out").symlink_to(tmp_path)
    for name in (b"../victim", b"out/victim"):
        step = {
            "path": base64.b64encode(name).decode(),
            "staged": None,
            "was": [4, victim.stat().st_mtime_ns],
        }
        (tree / ".fatpack-journal").write_text(json.dumps({"schema": 1, "steps": [step]}) + "\ncommitted\n")
        assert "unsafe-name" in problems(report("add-target", tree, "gfx1031", exit_code=4))
    assert victim.exists()


def test_room_is_checked_first(tree, monkeypatch):
    before = snapshot(tree)
    monkeypatch.setattr(shutil, "disk_usage", lambda _, real=shutil.disk_usage: real(tree)._replace(free=100))
    with pytest.raises(api.ToolError, match="no room"):
        api.add_target(tree, "gfx1031")
    assert snapshot(tree) == before


def test_a_write_that_fails_midway_rolls_back(tree):
    (tree / "z.hipfb").write_bytes(bundles.bundle({"gfx1030": snippet.build("gfx1030", "s_nop 0\n" * 9000)}))
    before = snapshot(tree)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (70_000, 70_000))}
    assert "z.hipfb" in problems(report("add-target", tree, "gfx1031", exit_code=5, **limit))["io"]
    assert snapshot(tree) == before


def test_more_files_than_descriptors(tmp_path):
    for number in range(100):
        (tmp_path / f"{number}.hipfb").write_bytes(bundles.small_bundle("gfx1030"))
    report(
        "add-target",
        tmp_path,
        "gfx1031",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)),
    )
    assert targets(tmp_path) == [["gfx1030", "gfx1031"]] * 100


def test_what_lies_outside_is_named_and_left_alone(tree, bundle):
    (tree / "outside.so").symlink_to(bundle)
    packages.wheel(tree, [("k.hipfb", bundle.read_bytes())])
    messages = str(report("add-target", tree, "gfx1031")["problems"])
    assert "outside.so" in messages and packages.WHEEL_NAME in messages and targets(bundle) == [["gfx1030"]]


def test_kernel_files_of_an_unknown_library_are_left_alone(tree):
    (tree / "kernels").mkdir()
    (tree / "kernels/k_gfx906.co").write_bytes(bundles.small_bundle("gfx906"))
    (tree / "kernels/k.hsaco").write_bytes(snippet.build("gfx1030", "s_nop 0"))
    before = snapshot(tree / "kernels")
    left = problems(report("add-target", tree, "gfx1031"))
    assert "1 kernel file" in left["not-rewritable"] and "k_*.co" in left["kernel-files"]
    assert "not-rewritable" in problems(report("add-target", tree / "kernels", "gfx1031", exit_code=3))
    assert snapshot(tree / "kernels") == before
