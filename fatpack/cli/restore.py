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
def command(
    output: Output,
    paths: tuple[str, ...],
    out: str | None,
    exclude: tuple[str, ...],
    dry_run: bool,
    jobs: int | None,
) -> int:
    """Remove what add-target added."""
    with output.progress() as progress:
        report = fatpack.restore(
            paths, output=out, exclude=exclude, dry_run=dry_run, jobs=jobs, progress=progress
        )
    return output.finish(report, changes.restore)
