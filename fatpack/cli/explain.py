import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import routes


@click.command("explain")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@options.reporting
def command(output: Output, source: str, target: str) -> int:
    """Say how code for one GPU can serve another."""
    return output.finish(fatpack.explain(source, target), routes.explain)
