import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import changes


@click.command("shelter")
@click.argument("root", type=options.PATH)
@click.argument("stash", type=options.PATH)
@click.option("--back", is_flag=True, help="Move them from STASH back to ROOT.")
@options.reporting
def command(output: Output, root: str, stash: str, back: bool) -> int:
    """Move loose code objects aside, while strip and dwz go over a build root."""
    return output.finish(fatpack.shelter(root, stash, back=back), changes.shelter)
