import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import contents

_VIEWS = {
    "target": contents.inspect_targets,
    "file": contents.inspect_files,
    "kernel": contents.inspect_kernels,
}


@click.command("inspect")
@options.paths
@click.option("--by", type=click.Choice(list(_VIEWS)), default="target", help="What a row stands for.")
@options.exclude
@options.reporting
def command(output: Output, paths: tuple[str, ...], by: str, exclude: tuple[str, ...]) -> int:
    """Show which GPUs each file has code for."""
    return output.finish(fatpack.inspect(paths, kernels=by == "kernel", exclude=exclude), _VIEWS[by])
