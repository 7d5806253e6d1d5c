"""The libraries of NVIDIA's that have a stand-in, and which imports are theirs."""

from __future__ import annotations

import re
from dataclasses import dataclass

_NAME = re.compile(r"lib(?P<stem>\w+)(-[0-9a-f]{8})*\.so\.(?P<major>\d+)(\.\d+)*")
_MAJORS = {"cudart": (12, 13), "cublas": (12, 13), "cublasLt": (12, 13), "cuda": (1,)}


@dataclass(frozen=True)
class Import:
    name: str
    version: str | None = None  # Of the symbol, such as libcudart.so.13.


@dataclass(frozen=True)
class Library:
    stem: str
    major: int


def library_named(needed: str) -> Library | None:
    match = _NAME.fullmatch(needed)
    if match and int(match["major"]) in _MAJORS.get(match["stem"], ()):
        return Library(match["stem"], int(match["major"]))
    return None
