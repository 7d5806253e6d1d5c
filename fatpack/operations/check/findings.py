"""What `check` has to say about one thing and one GPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from fatpack.core.model import Problem
from fatpack.core.target import Target
from fatpack.scan.inputs import Input


class State(StrEnum):
    COVERED = "covered"
    FIXABLE = "fixable"  # By `add-target`, unless a kernel is refused.
    BLOCKED = "blocked"


@dataclass(frozen=True)
class Finding:
    path: str
    target: str
    state: State
    code: str
    detail: str

    @property
    def problem(self) -> Problem:
        return Problem(self.code, f"{self.path}: {self.target}: {self.detail}")


@dataclass(frozen=True)
class Lack:
    """It becomes a finding once it is known what `add-target` would do."""

    path: str
    detail: str
    inputs: Sequence[Input]
    otherwise: Finding | None = None  # In place of the refusal.


def blocked(path: str, gpu: Target, code: str, detail: str) -> Finding:
    return Finding(path, str(gpu), State.BLOCKED, code, detail)
