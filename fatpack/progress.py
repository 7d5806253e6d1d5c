"""How a long operation tells its caller where it is."""

from __future__ import annotations

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: int, total: int, /) -> None:
        """Called from the operation's own thread, first with `done` 0."""


def silent(stage: str, done: int, total: int, /) -> None:
    pass
