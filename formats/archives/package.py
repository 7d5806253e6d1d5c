"""What wheels, Debian packages and directories have in common."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Source

HEAD_SIZE = 64


class Members(Protocol):
    @property
    def sizes(self) -> Mapping[str, int]:
        """Of each regular file, by its path from the root."""

    def title(self, member: str) -> str:
        """Its name in messages."""

    def head(self, member: str) -> bytes:
        """Its first `HEAD_SIZE` bytes."""

    def open(self, member: str) -> Source: ...

    def stored_size(self, member: str, span: range) -> int:
        """About how much of the package those bytes of an opened member take."""


@dataclass(frozen=True)
class MemberEdits:
    contents: Mapping[str, Patchwork] = field(default_factory=dict)
    models: Mapping[str, str] = field(
        default_factory=dict
    )  # For each new member, whose mode and owner it has.
    removed: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.contents or self.removed)
