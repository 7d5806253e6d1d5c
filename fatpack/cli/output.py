"""Where a command's report, warnings and progress go."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any, TypeVar

from fatpack.api.report import Report
from fatpack.cli import terminal
from fatpack.core.errors import FatpackError
from fatpack.core.frozen import frozen
from fatpack.core.model import Problem
from fatpack.progress import Progress, silent

JSON_SCHEMA = 1
AnyReport = TypeVar("AnyReport", bound=Report[Any])


@frozen
class Output:
    json: bool = False
    verbose: bool = False
    quiet: bool = False

    def finish(
        self,
        report: AnyReport,
        render: Callable[[AnyReport, bool], Iterator[terminal.Block]],
        *,
        shows_problems: bool = False,
    ) -> int:
        """Print the report, and return the exit code. `shows_problems` says that `render` does."""
        if self.json:
            print(as_json({"schema": JSON_SCHEMA, **vars(report)}))
        elif not self.quiet:
            terminal.show(render(report, self.verbose))
        for problem in report.problems if self.json or self.quiet or not shows_problems else ():
            terminal.log("problem" if report.status.exit_code else "warning", problem.message)
        return report.status.exit_code

    def fail(self, error: FatpackError) -> int:
        if self.json:
            problems = [Problem(error.code, error.message)]
            print(as_json({"schema": JSON_SCHEMA, "status": error.status, "problems": problems, "files": []}))
        terminal.log("refused" if error.status == "refused" else "error", error.message)
        return error.exit_code

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        if self.quiet:
            yield silent
        elif sys.stderr.isatty():
            with terminal.progress_bars() as progress:
                yield progress
        else:
            yield terminal.ProgressLines(self.verbose)


def as_json(value: object) -> str:
    import json

    return json.dumps(value, default=_as_builtins, indent=2)


def _as_builtins(value: object) -> object:
    if is_dataclass(value):
        return vars(value)
    import msgspec

    return msgspec.to_builtins(value)
