"""The source avoids what Debian 12's Python, 3.11.2, gets wrong. The tests seldom run on that one."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Before 3.11.5, a possessive repeat keeps what its last, failed round consumed, unless that round is atomic.
POSSESSIVE_PLAIN_GROUP = re.compile(r"\((?!\?>)(?:[^()\n]|\([^()\n]*\))*\)[*+?]\+")


def test_a_group_that_repeats_possessively_is_atomic():
    sources = [
        path
        for folder in ("fatpack", "formats", "manifests", "recompile")
        for path in (ROOT / folder).rglob("*.py")
    ]
    assert sources
    assert [
        (path, found) for path in sources for found in POSSESSIVE_PLAIN_GROUP.findall(path.read_text())
    ] == []


@pytest.mark.parametrize(("group", "is_found"), [("?:", True), ("", True), ("?>", False)])
def test_the_search_tells_the_kinds_of_group_apart(group, is_found):
    assert bool(POSSESSIVE_PLAIN_GROUP.search(rf"(({group}\n(?!end).*)*+)")) == is_found
