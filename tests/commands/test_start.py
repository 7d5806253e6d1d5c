"""What keeps `inspect` quick to start, and that it changes nothing else."""

import dataclasses
import pickle
import subprocess
import sys

import pytest

from fatpack.cli import main
from fatpack.core.frozen import frozen
from fatpack.core.gpus import name_of_mach, processors
from tests.equipment import corpus

LIST_IMPORTS = "import sys; from fatpack.cli import main; main(); print(*sys.modules)"
SLOW_TO_IMPORT = {"click", "msgspec", "rich", "tomllib", "hashlib", "elftools.construct", "fatpack.recompile"}


@frozen
class Pair:
    first: int
    second: str
    note: str = dataclasses.field(default="", compare=False)


def test_inspecting_a_library_imports_nothing_slow():
    command = [sys.executable, "-c", LIST_IMPORTS, "inspect", corpus.rocrand()]
    words = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert {"gfx1030", "fatpack.operations.inspect"} <= words
    assert not words & SLOW_TO_IMPORT


@pytest.mark.parametrize(("flags", "others", "exit_code"), [([], [], 0), (["--json"], [__file__], 4)])
def test_bare_paths_give_what_the_parser_gives(flags, others, exit_code, capsys):
    def printed(*separator):
        assert main(["inspect", *flags, *separator, str(corpus.rocrand()), *others]) == exit_code
        return capsys.readouterr()

    bare = printed()
    assert bare.out and bare == printed("--")


def test_the_names_found_in_the_text_are_those_of_the_table():
    found = {mach: name for mach in range(256) if (name := name_of_mach(mach))}
    assert found == {row.mach: name for name, row in processors().items()}


def test_a_frozen_class_is_a_value():
    pair = Pair(1, "a")
    assert {pair, Pair(1, "a", "other"), pickle.loads(pickle.dumps(pair))} == {pair}
    assert pair not in (Pair(2, "a"), Pair(1, "b"), (1, "a"))
    assert dataclasses.replace(pair, first=2) == Pair(2, "a")
    assert repr(pair) == "Pair(1, 'a')"
