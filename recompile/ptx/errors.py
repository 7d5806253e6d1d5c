"""The two ways in which PTX fails to compile. `at` is the number of a token."""

from __future__ import annotations


class PtxError(Exception):
    def __init__(self, reason: str, at: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.at = at


class MalformedError(PtxError):
    """It is not PTX, or exceeds a limit."""


class UnsupportedError(PtxError):
    """It may be PTX, but has no sound translation."""
