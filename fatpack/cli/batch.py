from __future__ import annotations

from typing import Any

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import changes


@click.command("batch")
@options.paths_and_targets
@options.destination
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster, not local workers.")
@options.settings()
@options.caching
@options.jobs
@options.reporting
def command(
    output: Output, paths: tuple[str, ...], settings: fatpack.Settings, out: str | None, **flags: Any
) -> int:
    """Apply the settings to every package and release archive in some directories.

    Run it again to go on after an interruption or a failure.
    """
    if not out:
        raise click.UsageError("say where the packages go, with -o DIR")
    with output.progress() as progress:
        report = fatpack.batch(paths, settings, out, progress=progress, **flags)
    return output.finish(report, changes.batch)
