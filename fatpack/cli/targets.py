import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import routes


@click.command("targets")
@options.reporting
def command(output: Output) -> int:
    """List the known GPUs and the routes to each."""
    return output.finish(fatpack.targets(), routes.targets)
