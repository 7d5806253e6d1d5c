from __future__ import annotations

from typing import TYPE_CHECKING

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import changes

if TYPE_CHECKING:
    from fatpack import Settings


@click.command("compress")
@options.paths
@options.destination
@options.in_place
@options.settings("min_rocm", "min_driver", "level", "allow", "exclude", "local_version")
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output,
    paths: tuple[str, ...],
    settings: Settings,
    out: str | None,
    in_place: bool,
    dry_run: bool,
    jobs: int | None,
) -> int:
    """Compress the fat binaries, and say which runtimes still read them."""
    with output.progress() as progress:
        report = fatpack.compress(
            paths,
            output=out,
            in_place=in_place,
            min_rocm=settings.min_rocm,
            min_driver=settings.min_driver,
            level=settings.level,
            allow=settings.allow,
            exclude=settings.exclude,
            local_version=settings.local_version,
            dry_run=dry_run,
            jobs=jobs,
            progress=progress,
        )
    return output.finish(report, changes.compress)
