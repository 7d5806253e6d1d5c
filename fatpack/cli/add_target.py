import click

import fatpack
from fatpack.cli import options, render
from fatpack.cli.output import Output


@click.command("add-target")
@click.argument("words", metavar="PATH... TARGETS", nargs=-1, type=options.PATH)
@options.destination
@click.option("--from", "source", metavar="TARGET", help="Use only this target's code as the donor.")
@click.option(
    "--method", metavar="M[,M]", multiple=True, help="Use only these: relabel, recompile, translate."
)
@click.option(
    "--allow",
    metavar="WAIVER[,WAIVER]",
    multiple=True,
    help="Accept a named risk: partial, host-dispatch, experimental, vendor-licensed.",
)
@click.option("--no-cache", is_flag=True, help="Neither read nor write the job cache.")
@options.exclude
@options.dry_run
@options.jobs
@options.reporting
def command(
    output: Output,
    words: tuple[str, ...],
    out: str | None,
    source: str | None,
    method: tuple[str, ...],
    allow: tuple[str, ...],
    no_cache: bool,
    exclude: tuple[str, ...],
    dry_run: bool,
    jobs: int | None,
) -> int:
    """Add code for more GPUs to each file.

    TARGETS are separated by commas: gfx1100, gfx90a:xnack-, sm_90, "RX 6700 XT", native.
    """
    if len(words) < 2:
        raise click.UsageError("give a file and then the targets, as in `fatpack add-target lib.so gfx1100`")
    with output.progress() as progress:
        report = fatpack.add_target(
            words[:-1],
            words[-1],
            output=out,
            source=source,
            methods=method or None,
            allow=allow,
            exclude=exclude,
            dry_run=dry_run,
            jobs=jobs,
            cache=not no_cache,
            progress=progress,
        )
    return output.finish(report, render.add_target)
