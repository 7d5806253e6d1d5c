import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import contents


@click.command("extract")
@click.argument("path", type=options.PATH)
@click.option(
    "-o", "--output", "out", metavar="DIR", type=options.PATH, required=True, help="Where to write."
)
@options.targets_option("--target", help="Only the images for these.")
@options.exclude
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output,
    path: str,
    out: str,
    target: tuple[str, ...],
    exclude: tuple[str, ...],
    dry_run: bool,
    jobs: int | None,
) -> int:
    """Write each image to a file of its own."""
    with output.progress() as progress:
        report = fatpack.extract(
            path, out, targets=target or None, exclude=exclude, dry_run=dry_run, jobs=jobs, progress=progress
        )
    return output.finish(report, contents.extract)
