"""Add GPU targets to shipped binaries.

Each command is a function that returns a report, or raises a `FatpackError`.
"""

from __future__ import annotations

from fatpack.version import VERSION

TYPE_CHECKING = False  # Not typing's: until this file has run, the command cannot catch Ctrl-C.
if TYPE_CHECKING:
    from fatpack.api.report import Report as Report
    from fatpack.api.report import Status as Status
    from fatpack.api.settings import Settings as Settings
    from fatpack.core.errors import FatpackError as FatpackError
    from fatpack.core.errors import InputError as InputError
    from fatpack.core.errors import RefusedError as RefusedError
    from fatpack.core.errors import ToolError as ToolError
    from fatpack.core.errors import UsageError as UsageError
    from fatpack.core.model import Method as Method
    from fatpack.core.model import Problem as Problem
    from fatpack.core.model import Waiver as Waiver
    from fatpack.operations.add_target import add_target as add_target
    from fatpack.operations.apply import apply as apply
    from fatpack.operations.batch import batch as batch
    from fatpack.operations.check import check as check
    from fatpack.operations.compress import compress as compress
    from fatpack.operations.explain import explain as explain
    from fatpack.operations.extract import extract as extract
    from fatpack.operations.inspect import inspect as inspect
    from fatpack.operations.manifest import manifest as manifest
    from fatpack.operations.port import port as port
    from fatpack.operations.prune import prune as prune
    from fatpack.operations.restore import restore as restore
    from fatpack.operations.shelter import shelter as shelter
    from fatpack.operations.targets import targets as targets
    from fatpack.operations.verify import verify as verify

__version__ = VERSION

# Imported on first use: each command and each worker starts with only what it needs.
_OPERATIONS = (
    *("add_target", "apply", "batch", "check", "compress", "explain", "extract", "inspect", "manifest"),
    *("port", "prune", "restore", "shelter", "targets", "verify"),
)
_MODULE_OF = {
    **{name: f"operations.{name}" for name in _OPERATIONS},
    **dict.fromkeys(("FatpackError", "InputError", "RefusedError", "ToolError", "UsageError"), "core.errors"),
    **dict.fromkeys(("Method", "Problem", "Waiver"), "core.model"),
    **dict.fromkeys(("Report", "Status"), "api.report"),
    "Settings": "api.settings",
}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULE_OF:
            raise AttributeError(f"module 'fatpack' has no attribute {name!r}")
        return getattr(import_module(f"fatpack.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULE_OF]
