"""The entry point: choose a command, and turn every failure into a message and an exit code.

The commands are imported only once the signals have been taken over.
"""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from itertools import takewhile

import fatpack
from fatpack.cli import streams
from fatpack.core import ending
from fatpack.core.errors import LinuxOnlyError, ToolError

_PIPE_CLOSED = 141  # As a shell reports SIGPIPE.
_NEW_OBJECTS_BETWEEN_COLLECTIONS = 30_000
_INTERRUPTION = ToolError("interrupted", "interrupted")


def as_a_call(arguments: list[str]) -> int:
    """The caller's signal handlers and streams stay as they are."""
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        _fail(_INTERRUPTION, arguments)
        raise
    except Exception as error:
        return _fail(error, arguments)


def as_the_process() -> int:
    arguments = sys.argv[1:]
    gc.set_threshold(_NEW_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Most objects live to the end, where looking for cycles is in vain.
    stdout = streams.take_over()

    def fail(error: Exception) -> int:
        sys.stdout.flush()
        return _fail(error, () if stdout.is_used else arguments)  # There is never a second JSON object.

    def program() -> int:
        try:
            code = _run(arguments)
        except Exception as error:
            if ending.is_under_way():  # Python and its libraries wrap an interruption in other errors.
                raise
            code = fail(error)
        sys.stdout.flush()
        if isinstance(stdout.error, BrokenPipeError):
            return _PIPE_CLOSED
        if stdout.error:
            return fail(ToolError(f"cannot write the output: {stdout.error.strerror}", "io"))
        return code

    return ending.run(program, lambda: fail(_INTERRUPTION))


def _run(arguments: list[str]) -> int:
    # Importing click takes as long as Python's own start, and a line of bare paths needs no parser.
    words = [argument for argument in arguments[1:] if argument != "--json"]
    if arguments[:1] == ["inspect"] and words and not any(word.startswith("-") for word in words):
        from fatpack.cli.output import Output
        from fatpack.cli.render.contents import inspect_targets

        return Output(json=_wants_json(arguments)).finish(fatpack.inspect(words), inspect_targets)
    from fatpack.cli.commands import run

    return run(arguments)


def _fail(error: Exception, arguments: Sequence[str]) -> int:
    from fatpack.cli.output import Output
    from fatpack.core.failures import explained

    output = Output(json=_wants_json(arguments))
    if isinstance(error, LinuxOnlyError) and sys.platform == "win32" and arguments:
        from fatpack.cli import wsl

        advice, command = wsl.advice(arguments, os.getcwd())
        return output.fail(LinuxOnlyError(f"{error.message}. {advice}"), command)
    return output.fail(explained(error))


def _wants_json(arguments: Sequence[str]) -> bool:
    """Looked for by hand, because a command line that does not parse must be reported as JSON too."""
    return "--json" in takewhile(lambda argument: argument != "--", arguments)
