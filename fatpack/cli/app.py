"""The entry point: choose a command, and turn every failure into a message and an exit code."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile
from typing import cast

import click

import fatpack
from fatpack.cli.output import Output
from fatpack.core.errors import FatpackError, ToolError, UsageError

_COMMANDS = (
    *("add-target", "check", "inspect", "extract", "manifest", "verify", "restore", "explain", "targets"),
    *("prune", "compress", "apply", "batch", "shelter"),
)
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # As a shell reports SIGINT and SIGPIPE.


class _Commands(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return cast(click.Command, import_module(f"fatpack.cli.{cmd_name.replace('-', '_')}").command)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            import difflib

            guess = "".join(
                f": did you mean {name}?" for name in difflib.get_close_matches(args[0], _COMMANDS, 1)
            )
            raise click.UsageError(f"unknown command {args[0]!r}{guess}", ctx)
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(fatpack.__version__, prog_name="fatpack", message="%(prog)s %(version)s")
def program() -> None:
    """Add a missing GPU to a shipped HIP/ROCm or CUDA binary."""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        code = _run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        code = _PIPE_CLOSED
    except OSError as error:
        code = Output().fail(ToolError(f"cannot write the output: {error.strerror}", "io"))
    else:
        return code
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits.
    return code


def _run(arguments: list[str]) -> int:
    # Looked for by hand, because a command line that does not parse must be reported as JSON too.
    output = Output(json="--json" in takewhile(lambda argument: argument != "--", arguments))
    try:
        return program.main(arguments, "fatpack", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return UsageError.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "fatpack"
        return output.fail(UsageError(f"{error.format_message()} (see `{command} --help`)"))
    except FatpackError as error:
        return output.fail(error)
    except click.Abort:
        output.fail(ToolError("interrupted", "interrupted"))
        return _INTERRUPTED
