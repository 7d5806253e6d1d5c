"""Names, signatures, fields, flags, exit codes, JSON and settings of the released version still hold."""

import re

import pytest

from tests.guard.checkouts import REPOSITORY
from tests.guard.planting import planted
from tests.surface import record

# A pattern in the source, what replaces it, and a fact that then breaks.
BREAKS = {
    "field": (r"\bnew_size\b", "size_after", r"JSON of add-target: \.outputs\[]\.new_size"),
    "name": (r"\bWaiver\b", "Risk", "Waiver may be PARTIAL"),
    "parameter": (r"\bdry_run\b", "pretend", r"add_target\(dry_run\) is keyword-only"),
    "default": (r"\bprune: bool = False", "prune: bool = True", r"Settings\(prune\) defaults to False"),
    "needed parameter": (r"def targets\(\)", "def targets(vendor: str)", r"targets\(\) needs only"),
    "type": (r"\bnew_size: int", "new_size: float", r"restore\(\)\.outputs\[]\.new_size: None \| int"),
    "enum value": ('"nothing-to-do"', '"idle"', "Status may be NOTHING_TO_DO"),
    "base": (r"class FatpackError\(Exception", "class FatpackError(BaseException", "is a kind of Exception"),
    "exit code": ("exit_code = 3", "exit_code = 6", "`add-target k gfx803` exits with 3"),
    "short flag": ('"-w"', '"-W"', "fatpack restore has -w VALUE"),
    "key": ('"source": "from"', '"source": "donor"', "from.toml` exits with 0"),
    "problem code": ('"no-room"', '"full"', "code may be no-room"),
}


def test_all_that_was_released_still_holds():
    assert record.broken_by(REPOSITORY) == []


@pytest.mark.slow
def test_the_record_is_that_of_the_released_version():
    assert record.of_the_release() == record.RECORD.read_text().splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("name", BREAKS)
def test_a_planted_break_is_found(name, tmp_path):
    old, new, fact = BREAKS[name]
    broken = "\n".join(record.broken_by(planted(tmp_path, old, new)))
    assert re.search(fact, broken), broken


@pytest.mark.slow
def test_an_addition_passes(tmp_path):
    folder = planted(tmp_path, r"def targets\(\)", 'def targets(vendor: str = "")')
    assert "targets(vendor) defaults to ''" in record.python_facts(folder)
    assert record.broken_by(folder) == []
