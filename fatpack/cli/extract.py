import click

import fatpack
from fatpack.cli import options, render
from fatpack.cli.output import Output


@click.command("extract")
@click.argument("path", type=options.PATH)
@click.option(
    "-o", "--output", "out", metavar="DIR", type=options.PATH, required=True, help="Where to write."
)
@click.option("--target", metavar="TARGETS", multiple=True, help="Only the images for these.")
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output, path: str, out: str, target: tuple[str, ...], dry_run: bool, jobs: int | None
) -> int:
    """Write each image to a file of its own."""
    with output.progress() as progress:
        report = fatpack.extract(
            path, out, targets=target or None, dry_run=dry_run, jobs=jobs, progress=progress
        )
    return output.finish(report, render.extract)
