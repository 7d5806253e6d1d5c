"""Each kind of failure has its exit code, and leaves the input alone."""

import re
import shutil
import sys

import pytest

from tests.equipment import bundles, corpus
from tests.equipment.command import problems, report

COMMANDS = {
    "add-target": ["gfx1100"],
    "inspect": [],
    "extract": ["-o", "out"],
    "manifest": [],
    "verify": [],
    "restore": [],
}
CORRUPT = {
    "empty": lambda: b"",
    "cut header": lambda: corpus.rocrand().read_bytes()[:40],
    "cut library": lambda: corpus.rocrand().read_bytes()[: 5 << 20],
    "cut bundle": lambda: bundles.small_bundle("gfx1030")[:-100],
    "bomb": lambda: bundles.compress(bytes(1 << 20), 3, claimed_size=1 << 50),
    "text": lambda: b"INPUT(librocrand.so.1)\n",
}


@pytest.mark.quick_share(13)
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("kind", CORRUPT)
def test_a_corrupt_file_is_named_with_an_offset(command, kind, tmp_path):
    path, content = tmp_path / "[bold]lib.so", CORRUPT[kind]()
    path.write_bytes(content)
    (message,) = problems(report(command, path, *COMMANDS[command], exit_code=4, cwd=tmp_path)).values()
    assert re.match(rf"{re.escape(str(path))}.* 0x[0-9a-f]+", message)
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_sound_file_without_gpu_code_is_nothing_to_do(command, tmp_path):
    program = shutil.copy(sys.executable, tmp_path)
    assert report(command, program, *COMMANDS[command], cwd=tmp_path)["status"] == "nothing-to-do"


def test_a_missing_file_is_an_io_error(tmp_path):
    assert "absent.so" in problems(report("inspect", tmp_path / "absent.so", exit_code=5))["io"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("add-target lib.so gfx110", "did you mean"),
        ("add-target lib.so", "then the targets"),
        ("add-target lib.so gfx1100 --allow everything", "partial"),
        ("add-target lib.so gfx1100 --method guess", "relabel"),
        ("add-target lib.so gfx1100 -j0", "at least 1"),
        ("add-target lib.so gfx1100 --force", "--force"),
        ("add_target lib.so gfx1100", "did you mean add-target"),
    ],
)
def test_usage_errors(arguments, advice):
    (message,) = problems(report(*arguments.split(), exit_code=2)).values()
    assert advice in message


def test_no_route_is_a_refusal(bundle):
    answer = report("add-target", bundle, "gfx906", exit_code=3)
    assert answer["status"] == "refused" and "would help" in problems(answer)["no-route"]


def test_code_that_crashes_llvm_is_an_error_and_not_a_crash(bundle):
    selects_nothing = ".long 0x640206f9, 0x07070702"  # v_add_f16_sdwa
    content = bundles.small_bundle("gfx1030", body=selects_nothing)
    bundle.write_bytes(content)
    assert bundle.name in problems(report("add-target", bundle, "gfx1100", exit_code=5))["worker-died"]
    assert bundle.read_bytes() == content
