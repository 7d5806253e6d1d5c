"""Parse a command line, and run the command that it names."""

from __future__ import annotations

from importlib import import_module
from typing import cast

import click

import fatpack
from fatpack.core.errors import UsageError

_COMMANDS = (
    *("add-target", "check", "inspect", "extract", "manifest", "verify", "restore", "explain", "targets"),
    *("port", "prune", "compress", "apply", "batch", "shelter"),
)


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


def run(arguments: list[str]) -> int:
    try:
        return program.main(arguments, "fatpack", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return UsageError.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "fatpack"
        raise UsageError(f"{error.format_message()} (see `{command} --help`)") from None
    except click.Abort:
        raise KeyboardInterrupt from None
