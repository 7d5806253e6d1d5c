from __future__ import annotations

from typing import Any

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import changes


@click.command("prune")
@options.paths
@options.targets_option("--for", "for_gpus", help="Keep the best code that each of these GPUs can run.")
@options.targets_option("--keep", help="Keep only the images with these names. PTX is compute_NN.")
@options.targets_option("--remove", help="Remove the images with these names.")
@options.targets_option("-arch", "--arch", help="As nvprune's.")
@click.option("-gencode", "--generate-code", "gencode", metavar="SPEC", multiple=True, help="As nvprune's.")
@options.destination
@options.in_place
@options.settings("ptx", "allow", "exclude", "local_version")
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output,
    paths: tuple[str, ...],
    for_gpus: tuple[str, ...],
    keep: tuple[str, ...],
    remove: tuple[str, ...],
    arch: tuple[str, ...],
    gencode: tuple[str, ...],
    settings: fatpack.Settings,
    out: str | None,
    **flags: Any,
) -> int:
    """Remove the code for some GPUs. This cannot be undone."""
    is_told = for_gpus or keep or remove or arch or gencode
    with output.progress() as progress:
        report = fatpack.prune(
            paths,
            for_gpus=(for_gpus if is_told else settings.targets) or None,
            keep=keep or None,
            remove=remove or None,
            arch=arch,
            gencode=gencode,
            ptx=settings.ptx,
            output=out,
            allow=settings.allow,
            exclude=settings.exclude,
            local_version=settings.local_version,
            progress=progress,
            **flags,
        )
    return output.finish(report, changes.prune)
