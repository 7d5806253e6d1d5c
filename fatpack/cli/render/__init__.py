"""Each report as lines and tables for people. The second argument of each function is -v."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from fatpack.cli.terminal import Block, Line
from fatpack.core.model import Method

MADE = {Method.RELABEL: "relabelled", Method.RECOMPILE: "recompiled", Method.TRANSLATE: "translated"}
NO_CODE = "no GPU code"


def no_files(files: Iterable[object]) -> Iterator[Block]:
    if not files:
        yield Line("nothing to do: every file is excluded")
