from __future__ import annotations

from typing import TYPE_CHECKING

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import changes

if TYPE_CHECKING:
    from fatpack import Settings


@click.command("apply")
@options.paths_and_targets
@options.destination
@options.settings()
@options.caching
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output,
    paths: tuple[str, ...],
    settings: Settings,
    out: str | None,
    cache: bool | str,
    dry_run: bool,
    jobs: int | None,
) -> int:
    """Add, prune and compress in one rewrite, as the settings say.

    It is made for build hooks: a package with no code for the targets' vendor passes.
    """
    with output.progress() as progress:
        report = fatpack.apply(
            paths, settings, output=out, dry_run=dry_run, jobs=jobs, cache=cache, progress=progress
        )
    return output.finish(report, changes.apply)
