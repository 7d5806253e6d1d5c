"""Words that plans, manifests and reports share."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Method(StrEnum):
    """How code for a new GPU is made, the most trustworthy first."""

    RELABEL = "relabel"
    RECOMPILE = "recompile"
    TRANSLATE = "translate"


class Waiver(StrEnum):
    """A risk that the user accepts by name."""

    PARTIAL = "partial"
    HOST_DISPATCH = "host-dispatch"
    EXPERIMENTAL = "experimental"
    VENDOR_LICENSED = "vendor-licensed"


@dataclass(frozen=True)
class Problem:
    """Something to tell the user. `code` is a stable name for scripts."""

    code: str
    message: str
