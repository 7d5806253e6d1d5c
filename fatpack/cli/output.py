"""Where a command's report, warnings and progress go."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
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
        told: Collection[Problem] = (),
        faults: Collection[Problem] | None = None,
    ) -> int:
        """Print the warnings and then the report, and return the exit code.

        `render` has the problems `told`. If the report says no, `faults` are why: by default, all problems.
        """
        is_rendered = not self.json and not self.quiet
        problems = [it for it in report.problems if not is_rendered or it not in told]
        if faults is None:
            faults = set(problems) if report.status.exit_code else ()
        self._log([it for it in problems if it not in faults], are_faults=False)
        self._log([it for it in problems if it in faults], are_faults=True)
        if self.json:
            print(as_json({"schema": JSON_SCHEMA, **vars(report)}))
        elif is_rendered:
            terminal.show(render(report, self.verbose))
        return report.status.exit_code

    def _log(self, problems: Sequence[Problem], *, are_faults: bool) -> None:
        messages: Iterable[str] = (problem.message for problem in problems)
        if problems and not self.verbose:
            from fatpack.cli.render.problems import abridged

            messages = abridged(problems, are_faults=are_faults)
        for message in messages:
            terminal.log("problem" if are_faults else "warning", message)

    def fail(self, error: FatpackError, command: str = "") -> int:
        """`command` ends the message. It has a line of its own, so that it can be copied."""
        if self.json:
            problems = [Problem(error.code, f"{error.message} {command}" if command else error.message)]
            print(as_json({"schema": JSON_SCHEMA, "status": error.status, "problems": problems, "files": []}))
        terminal.log("refused" if error.status == "refused" else "error", error.message)
        if command:
            terminal.note(f"  {command}")
        return error.exit_code

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        from fatpack.cli.progress import Lines, bars

        if self.quiet:
            yield silent
        elif sys.stderr.isatty():
            with bars() as progress:
                yield progress
        else:
            yield Lines(self.verbose)


def as_json(value: object) -> str:
    import json

    return json.dumps(value, default=_as_builtins, indent=2)


def _as_builtins(value: object) -> object:
    if is_dataclass(value):
        return vars(value)
    import msgspec

    return msgspec.to_builtins(value)
