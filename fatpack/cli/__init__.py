"""The command line: a thin module a command, and `render` for all that people read."""

from fatpack.cli.app import main

__all__ = ["main"]
