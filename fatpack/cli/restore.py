import click

import fatpack
from fatpack.cli import options, render
from fatpack.cli.output import Output


@click.command("restore")
@options.paths
@options.destination
@options.exclude
@options.dry_run
@options.reporting
def command(
    output: Output, paths: tuple[str, ...], out: str | None, exclude: tuple[str, ...], dry_run: bool
) -> int:
    """Remove what add-target added."""
    with output.progress() as progress:
        report = fatpack.restore(paths, output=out, exclude=exclude, dry_run=dry_run, progress=progress)
    return output.finish(report, render.restore)
