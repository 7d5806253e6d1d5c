"""The guard fails on a planted change, says where, and passes a change that alters nothing."""

import re

import pytest

from tests.guard.__main__ import main
from tests.guard.checkouts import REPOSITORY
from tests.guard.differences import differences
from tests.guard.planting import planted

SDWA = "--only", "examples", "-k", "(?i)sdwa"
PAIR = "--only", "pairs", "-k", "gfx1030 to gfx1100"
COMMANDS = "--only", "relabels", "-k", "gfx1012, dot"
# What `planted` takes, the cases to run, and what the guard must say.
CHANGES = {
    "rule": (
        ("if self.is_signed else", "if True else", "recompile/amdgpu/rules"),
        SDWA,
        r"-v_lshrrev.*\n.*\+v_ashrrev",
    ),
    "field": ((r"\bnew_size\b", "size_after"), COMMANDS, "stdout > outputs > 0 > new_size"),
    "exit code": (("exit_code = 3", "exit_code = 6"), COMMANDS, r"exit:\n +- 3\n +\+ 6"),
    "refusal": (("does not exist", "is unknown"), COMMANDS, "problems > 0 > message"),
    "file": (('VERSION = "', 'VERSION = "1'), COMMANDS, "changed > gfx1011 > content"),
    "abort": (("return build.*", "__import__('os')._exit(9)", "tests"), PAIR, "ended with status 9"),
}


def guard(capsys, after, *options):
    code = main([str(REPOSITORY), str(after), *options])
    return code, capsys.readouterr().out


@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=[] if it == "exit code" else pytest.mark.slow) for it in CHANGES]
)
def test_a_planted_change_is_named(name, tmp_path, capsys):
    change, cases, said = CHANGES[name]
    code, output = guard(capsys, planted(tmp_path, *change), *cases)
    assert code == 1 and "DIFFERS" in output and re.search(said, output), output


@pytest.mark.slow
@pytest.mark.parametrize("cases", [SDWA, COMMANDS], ids=["translator", "commands"])
def test_a_renaming_passes(cases, tmp_path, capsys):
    code, output = guard(capsys, planted(tmp_path, r"\bread_code_object\b", "open_image"), *cases)
    assert code == 0 and output.endswith("nothing differs\n"), output


def test_a_choice_of_no_case_does_not_pass():
    with pytest.raises(SystemExit, match="2"):
        main([str(REPOSITORY), "--only", "answers", "-k", "no such case"])


def test_only_the_named_fields_are_ignored():
    before, after = (
        {"a": [{"checks": "x", "exit": 0}], "b": [1]},
        {"a": [{"checks": "y", "exit": False}], "b": []},
    )
    assert [path for path, _, _ in differences(before, after, ["checks"])] == [("a", 0, "exit"), ("b",)]
