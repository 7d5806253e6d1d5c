"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from fatpack.cli.output import Output

PATH = click.Path(readable=False)  # The operation reports a bad path, with its own exit code.

paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
destination = click.option(
    "-o",
    "--output",
    "out",
    metavar="OUT",
    type=PATH,
    help="Write here, not in place. A directory, for several files.",
)
dry_run = click.option("-n", "--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
jobs = click.option("-j", "--jobs", type=int, metavar="N", help="Jobs at once. Default: one a core.")
exclude = click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Skip each PATH whose name or path matches."
)


def reporting(command: Callable[..., int]) -> Callable[..., int]:
    """Adds --json, -v and -q, and passes them to the command as an `Output`."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object, on failure too.")
    @click.option("-v", "--verbose", is_flag=True, help="Say more.")
    @click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
    @wraps(command)
    def with_output(as_json: bool, verbose: bool, quiet: bool, **arguments: Any) -> int:
        return command(Output(as_json, verbose, quiet), **arguments)

    return with_output
