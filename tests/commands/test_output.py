"""What a person reads: a few lines, however many files there are."""

import os
import pty
import shlex
import subprocess

import pytest

from fatpack.cli import main
from fatpack.cli.progress import Lines
from fatpack.cli.render.names import FileNames
from fatpack.cli.render.problems import abridged
from fatpack.core.model import Problem
from tests.equipment import bundles, cuda_builds, packages, snippet
from tests.equipment.command import COMMAND, problems, report
from tests.equipment.packages import snapshot

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(30):
        path = tmp_path / f"my app/a-rather-long-name-for-a-folder/part{number}/kernels-{number}.hipfb"
        path.parent.mkdir(parents=True)
        path.write_bytes(bundles.small_bundle("gfx906", "gfx1030"))
    return "my app"


@pytest.fixture
def run(capsys):
    """The lines that a command prints on standard output. There must be few in all, and no long one."""

    def lines(*arguments, exit_code=0, at_most=12):
        assert main(list(map(str, arguments))) == exit_code
        printed = capsys.readouterr()
        every = (printed.out + printed.err).splitlines()
        assert len(every) <= at_most and max(map(len, every)) <= 200 and "\x1b" not in "".join(every), every
        return printed.out.splitlines()

    return lines


def test_following_the_printed_steps_adds_the_gpus_and_undoes_it(tree, run, tmp_path):
    before = snapshot(tmp_path)
    *verdicts, step = run("check", tree, "-t", "gfx1030,gfx1031,gfx1100,gfx1250", exit_code=1)
    assert [line for line in verdicts if not line.startswith(" ")] == [
        "gfx1030: yes, there is code for it",
        "gfx1031: no, but add-target can fix that",
        "gfx1100: no, but add-target can fix that",
        "gfx1250: no, and add-target cannot fix that",
    ]
    relabel, how, translation, how_else, size, step, undo = run(
        *shlex.split(step.removeprefix("Next: fatpack"))
    )
    assert relabel.startswith("gfx1031: added 30 kernels to kernels-0.hipfb, ") and "more files" in relabel
    assert translation.startswith("gfx1100: added 30 kernels") and size.startswith("Wrote my app: ")
    assert (
        "relabelled from gfx1030" in how and "translated from gfx1030" in how_else and "ROCm 6.0" in how_else
    )
    assert "has not run on a GPU" in step and step.endswith("fatpack verify --run --device 'my app'")
    assert "60 added and checked statically" in run("verify", tree, at_most=3)[1]
    assert "original bytes" in run(*shlex.split(undo.removeprefix("Undo: fatpack")), at_most=5)[1]
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "first"),
    [
        ("add-target -t gfx1031 -n", "gfx1031: would add 30 images to "),
        ("prune --for gfx1030 --in-place", "removed 30 images from "),
        ("apply -t gfx1031 --prune", "gfx1031: added 30 kernels to "),
    ],
)
def test_files_are_counted_and_v_lists_them(tree, run, command, first):
    listed = run(*command.split(), tree, "-v", "-n", at_most=200)
    assert all(any(f"part{number}/" in line for line in listed) for number in range(30))
    assert run(*command.split(), tree)[0].startswith(first)


def test_a_copy_is_undone_by_deleting_it_and_a_wheel_is_named_once_a_line(tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wheel = packages.wheel(tmp_path, [("demo/k.hipfb", bundles.small_bundle("gfx1030"))]).name
    lines = run("add-target", wheel, "gfx1031", "-o", "dist")
    assert lines[0] == "gfx1031: added 1 kernel to k.hipfb" and lines[-1].startswith("Undo: delete ")
    assert max(line.count(wheel) for line in lines) == 1


@pytest.mark.parametrize("times", [1, 2])
def test_add_target_ends_with_what_is_still_in_the_way(bundle, run, monkeypatch, times):
    monkeypatch.setenv(OVERRIDE, "10.3.0")
    (bundle.parent / "aotriton.images/amd-gfx942").mkdir(parents=True)
    (bundle.parent / "aotriton.images/amd-gfx942/k.aks2").touch()
    for _ in range(times):
        lines = run("add-target", bundle.parent, "gfx1031")
    in_the_way = [line for line in lines if line.startswith("  still in the way: ")]
    assert ["AOTriton" in in_the_way[0], OVERRIDE in in_the_way[1]] == [True, True]
    assert any(line.startswith("Next: clear or exclude what") for line in lines)
    answer = report("add-target", bundle.parent, "gfx1031")
    assert answer["blockers"] == [
        it
        for it in report("check", bundle.parent, "-t", "gfx1031", exit_code=1)["files"]
        if it["state"] == "blocked"
    ]
    assert {"aotriton", "override"} <= problems(answer).keys()


def test_kernel_files_that_stay_without_the_gpu_are_in_the_way(bundle, run):
    (bundle.parent / "loose").mkdir()
    (bundle.parent / "loose/k.co").write_bytes(snippet.build("gfx1030", "s_nop 0"))
    lines = run("add-target", bundle.parent, "gfx1031")
    assert lines[2].startswith("Still in the way: ") and "loose has 1 kernel file" in lines[2]
    assert lines[-2].endswith("-t gfx1031` says yes")


def test_ptx_has_one_name_and_each_vendor_its_own_count(bundle, run):
    library = bundle.with_name("cuda.fatbin")
    library.write_bytes(cuda_builds.fatbinary([("ptx", "sm_75", cuda_builds.ptx())]))
    rows = [line.split() for line in run("inspect", bundle.parent)[-2:]]
    assert [(row[0], "1/1" in row) for row in rows] == [("gfx1030", True), ("compute_75", True)]
    assert run("inspect", library, "--by", "file")[1].endswith(" compute_75")
    assert "from compute_75 PTX" in run("add-target", library, "sm_86")[1]
    assert "  they were for: compute_75" in run("prune", library, "--ptx", "none", "-n")


def test_a_dry_run_without_work_claims_no_writing(bundle, run):
    assert run("prune", bundle, "--for", "gfx1030", "-n") == ["nothing to remove: it keeps gfx1030"]


def test_short_names_tell_files_apart():
    paths = ["a.whl(x/lib.so)", "b.whl(x/lib.so)", "root/y/z.so", "root/lib/rocblas/6/library"]
    names = FileNames(paths)
    assert [names.of([it]) for it in paths] == [*paths[:2], "z.so", "rocblas/6/library"]


def test_warnings_of_a_kind_are_joined_and_no_kind_is_hidden():
    same = [Problem("slow", f"root/{name}.so: it is slow") for name in "ab"]
    varied = [Problem("odd", f"root/a.so has {count} oddities") for count in range(5)]
    assert list(abridged([*varied, *same], are_faults=False)) == [
        "a.so has 0 oddities",
        "a.so has 1 oddities (-v shows 3 more like this)",
        "a.so and b.so: it is slow",
    ]
    assert list(abridged(varied, are_faults=True)) == [problem.message for problem in varied]


@pytest.mark.parametrize(("seconds", "lines"), [(5, 0), (480, 4), (3600, 15)])
def test_a_log_gets_a_line_now_and_then(capsys, seconds, lines):
    clock = iter(range(seconds + 1))
    progress = Lines(verbose=False, clock=lambda: next(clock))
    for second in range(seconds + 1):
        progress("extracting", second, seconds)
    printed = capsys.readouterr().err.splitlines()
    assert len(printed) == lines
    assert seconds != 480 or printed[0] == "extracting: 10 of 480 images, about 8 minutes left"


def test_a_terminal_gets_a_bar_with_counts_and_the_time_left(bundle):
    screen, stderr = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    subprocess.run([COMMAND, "add-target", bundle, "gfx1100"], stderr=stderr, env=environment, check=True)
    shown = os.read(screen, 1 << 16).decode()
    for descriptor in (screen, stderr):
        os.close(descriptor)
    assert all(words in shown for words in ("building", "━", "KiB of GPU code", "left"))


def test_a_yes_says_what_it_does_not_cover(tmp_path, run):
    (tmp_path / "k_rocm64.hipfb").write_bytes(bundles.small_bundle("gfx1030"))
    (tmp_path / "k_rocm72.hipfb").write_bytes(bundles.small_bundle("gfx1030", "gfx950"))
    assert run("check", tmp_path, "gfx950")[0].startswith("gfx950: yes, but some parts have no code")
    assert run("add-target", tmp_path, "gfx950")[0] == "gfx950: nothing was added"
    (tmp_path / "inner.whl").touch()
    assert run("check", tmp_path, "gfx1030")[0].startswith("gfx1030: yes, but some parts were not examined")
