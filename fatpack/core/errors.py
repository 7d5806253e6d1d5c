"""Every way a command can fail, each with its exit code."""

from __future__ import annotations

from typing import ClassVar


class FatpackError(Exception):
    """A failure that the user can act on. `code` is a stable name for scripts."""

    exit_code: ClassVar[int]
    status: ClassVar[str]
    default_code: ClassVar[str]

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message, code)  # Both are in `args`, so that the error survives pickling.
        self.message = message
        self.code = code or self.default_code

    def __str__(self) -> str:
        return self.message


class UsageError(FatpackError):
    """The request makes no sense, whatever the files hold."""

    exit_code = 2
    status = "usage-error"
    default_code = "usage"


class RefusedError(FatpackError):
    """There is no sound way to do it. Nothing was written."""

    exit_code = 3
    status = "refused"
    default_code = "refused"


class InputError(FatpackError):
    """A file is corrupt, or of a kind that fatpack does not read."""

    exit_code = 4
    status = "bad-input"
    default_code = "corrupt"


class ToolError(FatpackError):
    """A tool is missing or died, or reading or writing failed."""

    exit_code = 5
    status = "error"
    default_code = "tool"


class LinuxOnlyError(ToolError):
    """The tool has no build for this system."""

    default_code = "missing-tool"
