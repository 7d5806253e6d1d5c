from __future__ import annotations

from typing import Any

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import changes


@click.command("apply")
@options.paths_and_targets
@options.destination
@options.settings()
@options.caching
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output, paths: tuple[str, ...], settings: fatpack.Settings, out: str | None, **flags: Any
) -> int:
    """Add, prune and compress in one rewrite, as the settings say.

    It is made for build hooks: a package with no code for the targets' vendor passes.
    """
    with output.progress() as progress:
        report = fatpack.apply(paths, settings, output=out, progress=progress, **flags)
    return output.finish(report, changes.apply)
