import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import contents


@click.command("manifest")
@click.argument("path", type=options.PATH)
@options.reporting
def command(output: Output, path: str) -> int:
    """Print the record of what was added to a file, as JSON."""
    return output.finish(fatpack.manifest(path), contents.manifest)
