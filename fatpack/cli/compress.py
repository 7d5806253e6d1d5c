from __future__ import annotations

from typing import Any

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import changes


@click.command("compress")
@options.paths
@options.destination
@options.in_place
@options.settings("min_rocm", "min_driver", "level", "allow", "exclude", "local_version")
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output, paths: tuple[str, ...], settings: fatpack.Settings, out: str | None, **flags: Any
) -> int:
    """Compress the fat binaries, and say which runtimes still read them."""
    with output.progress() as progress:
        report = fatpack.compress(
            paths,
            output=out,
            min_rocm=settings.min_rocm,
            min_driver=settings.min_driver,
            level=settings.level,
            allow=settings.allow,
            exclude=settings.exclude,
            local_version=settings.local_version,
            progress=progress,
            **flags,
        )
    return output.finish(report, changes.compress)
