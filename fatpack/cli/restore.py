from typing import Any

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import changes


@click.command("restore")
@options.paths
@options.destination
@options.exclude
@options.dry_run
@options.jobs
@options.reporting
def command(output: Output, paths: tuple[str, ...], out: str | None, **flags: Any) -> int:
    """Remove what add-target added."""
    with output.progress() as progress:
        report = fatpack.restore(paths, output=out, progress=progress, **flags)
    return output.finish(report, changes.restore)
