"""A temporary folder for an outside tool's input and output."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fatpack.core.errors import ToolError


@contextmanager
def scratch_folder(name: str, content: bytes) -> Iterator[Path]:
    """It holds one file at first."""
    with tempfile.TemporaryDirectory(prefix="fatpack-") as directory:
        try:
            Path(directory, name).write_bytes(content)
        except OSError as error:
            raise no_room(f"cannot write a temporary file: {error.strerror}") from None
        yield Path(directory)


def no_room(problem: str) -> ToolError:
    """It is never a refusal, after which a weaker method would be tried."""
    advice = f"make room in {tempfile.gettempdir()}, or set TMPDIR to another folder"
    return ToolError(f"{problem}; {advice}", "io")
