import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import verdicts


@click.command("verify")
@options.paths
@options.exclude
@options.jobs
@options.reporting
def command(output: Output, paths: tuple[str, ...], exclude: tuple[str, ...], jobs: int | None) -> int:
    """Check structure, digests and the rules of each added target."""
    with output.progress() as progress:
        report = fatpack.verify(paths, exclude=exclude, jobs=jobs, progress=progress)
    return output.finish(report, verdicts.verify)
