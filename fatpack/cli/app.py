"""The entry point: choose a command, and turn every failure into a message and an exit code."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from itertools import takewhile

import fatpack
from fatpack.cli.output import Output
from fatpack.cli.render.contents import inspect_targets
from fatpack.core.errors import FatpackError, ToolError

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # As a shell reports SIGINT and SIGPIPE.
_NEW_OBJECTS_BETWEEN_COLLECTIONS = 30_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments`, the process is taken to be fatpack's own, and to end with this call."""
    if arguments is None:  # Most objects live to the end, where looking for cycles among them is in vain.
        gc.set_threshold(_NEW_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    try:
        code = _run(list(sys.argv[1:] if arguments is None else arguments))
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
        # Importing click takes as long as Python's own start, and a line of bare paths needs no parser.
        words = [argument for argument in arguments[1:] if argument != "--json"]
        if arguments[:1] == ["inspect"] and words and not any(word.startswith("-") for word in words):
            return output.finish(fatpack.inspect(words), inspect_targets)
        from fatpack.cli.commands import run

        return run(arguments)
    except FatpackError as error:
        return output.fail(error)
    except KeyboardInterrupt:
        output.fail(ToolError("interrupted", "interrupted"))
        return _INTERRUPTED
