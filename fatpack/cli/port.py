from __future__ import annotations

from typing import Any

import click

import fatpack
from fatpack.cli import options
from fatpack.cli.output import Output
from fatpack.cli.render import ports


@click.command("port")
@options.paths_and_targets
@options.destination
@options.settings("targets", "source", "allow", "exclude", "local_version")
@click.option(
    "--capability", metavar="X.Y", help="Show the host code this compute capability. Default: its PTX's."
)
@options.caching
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output, paths: tuple[str, ...], settings: fatpack.Settings, out: str | None, **flags: Any
) -> int:
    """Write a copy of a CUDA library, program or package that runs on AMD GPUs.

    It needs PTX, and must be linked with CUDA 12's or 13's shared runtime. The copy goes into the directory
    OUT, with stand-ins for CUDA's libraries that call HIP.

    NVIDIA's licence restricts translating its compiler's output, so such PTX needs --allow vendor-licensed.
    """
    options.need_targets(paths, settings, "port lib.so gfx1100 -o ported")
    if out is None:
        raise click.UsageError("a port is a copy, so give a directory for it with -o")
    with output.progress() as progress:
        report = fatpack.port(
            paths,
            settings.targets,
            output=out,
            source=settings.source,
            allow=settings.allow,
            exclude=settings.exclude,
            local_version=settings.local_version,
            progress=progress,
            **flags,
        )
    return output.finish(report, ports.port, told=ports.told(report))
