from typing import Any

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
def command(output: Output, path: str, out: str, target: tuple[str, ...], **flags: Any) -> int:
    """Write each image to a file of its own."""
    with output.progress() as progress:
        report = fatpack.extract(path, out, targets=target or None, progress=progress, **flags)
    return output.finish(report, contents.extract)
