from __future__ import annotations

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import verdicts


@click.command("check")
@options.paths
@options.settings("targets", "max_size", "exclude")
@options.jobs
@options.reporting
def command(output: Output, paths: tuple[str, ...], settings: fatpack.Settings, jobs: int | None) -> int:
    """Say whether there is code for some GPUs, and what stands in the way."""
    targets, limit = settings.targets or None, settings.max_size
    report = fatpack.check(paths, targets, max_size=limit, exclude=settings.exclude, jobs=jobs)
    return output.finish(report, verdicts.check, shows_problems=True)
