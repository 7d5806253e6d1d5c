import click

import fatpack
from fatpack.cli import options, render
from fatpack.cli.output import Output


@click.command("targets")
@options.reporting
def command(output: Output) -> int:
    """List the known GPUs and the routes to each."""
    return output.finish(fatpack.targets(), render.targets)
