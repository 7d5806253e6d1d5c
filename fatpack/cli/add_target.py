from __future__ import annotations

from functools import partial
from typing import Any

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import additions


@click.command("add-target")
@options.paths_and_targets
@options.destination
@options.settings("targets", "source", "methods", "allow", "exclude", "local_version")
@click.option(
    "--separate",
    is_flag=True,
    help="From a lone kernel file, make one of the same form for the new GPU alone.",
)
@click.option(
    "--validate",
    is_flag=True,
    help="First run the new kernels as `verify --run` does. A difference writes nothing.",
)
@options.running("--validate")
@options.caching
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output, paths: tuple[str, ...], settings: fatpack.Settings, out: str | None, **flags: Any
) -> int:
    """Add code for more GPUs to each file, package or directory.

    TARGETS are such as gfx1100, gfx90a:xnack-, gfx120X, sm_90, RX 6700 XT, or native.

    CUDA code cannot hold an AMD GPU's: with -o, its PTX becomes bundles for HIP's module API. To run a CUDA
    library itself there, see `fatpack port`.
    """
    options.need_targets(paths, settings, "add-target lib.so gfx1100")
    with output.progress() as progress:
        report = fatpack.add_target(
            paths,
            settings.targets,
            output=out,
            source=settings.source,
            methods=settings.methods or None,
            allow=settings.allow,
            exclude=settings.exclude,
            local_version=settings.local_version,
            progress=progress,
            **flags,
        )
    return output.finish(report, partial(additions.add_target, settings.exclude), told=additions.told(report))
