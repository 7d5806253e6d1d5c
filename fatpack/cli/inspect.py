import click

import fatpack
from fatpack.cli import options, render
from fatpack.cli.output import Output

_VIEWS = {"target": render.inspect_targets, "file": render.inspect_files, "kernel": render.inspect_kernels}


@click.command("inspect")
@options.paths
@click.option("--by", type=click.Choice(list(_VIEWS)), default="target", help="What a row stands for.")
@options.exclude
@options.reporting
def command(output: Output, paths: tuple[str, ...], by: str, exclude: tuple[str, ...]) -> int:
    """Show which GPUs each file has code for."""
    return output.finish(fatpack.inspect(paths, kernels=by == "kernel", exclude=exclude), _VIEWS[by])
