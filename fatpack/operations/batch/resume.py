"""The report of a batch, which is also what lets the next run go on from where this one stops."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from fatpack.api.report import Report, Status
from fatpack.core.ending import uninterrupted
from fatpack.core.model import Problem
from fatpack.core.pool import map_in_order
from fatpack.formats.patchwork import Patchwork
from fatpack.operations.batch.tasks import BatchedPackage, artefact, is_written
from fatpack.rewrite.staging import ORDINARY, StagedFile

REPORT_NAME = "fatpack-batch.json"
_SAVING_SHARE = 20  # Saving takes at most one part in this many of a run's time.


@dataclass(frozen=True)
class _Saved:
    schema: int
    status: Status
    problems: tuple[Problem, ...]
    files: tuple[BatchedPackage, ...]
    key: str  # A digest of the settings and the toolchain.


class Ledger:
    def __init__(self, output: Path, conditions: object) -> None:
        self._output = output
        self._key = hashlib.sha256(_as_json(conditions)).hexdigest()
        self._packages: dict[str, BatchedPackage] = {}
        self._next_save: float | None = None  # None until the old report has been taken over.

    def resume(self, packages: Mapping[str, Path]) -> tuple[str, ...]:
        """Take over each package whose input and output are both still what the old report says."""
        earlier: tuple[BatchedPackage, ...] = ()
        with suppress(FileNotFoundError, ValueError, RecursionError, msgspec.DecodeError):
            saved = msgspec.convert(json.loads((self._output / REPORT_NAME).read_bytes()), _Saved)
            earlier = saved.files if saved.key == self._key else ()

        def stands(row: BatchedPackage) -> bool:
            return (
                row.path in packages
                and is_written(row, self._output)
                and artefact(packages[row.path]) == row.before
            )

        verdicts = zip(earlier, map_in_order(stands, earlier, None), strict=True)
        self._packages, self._next_save = {row.path: row for row, is_done in verdicts if is_done}, 0
        return tuple(self._packages)

    def add(self, package: BatchedPackage) -> None:
        self._packages[package.path] = package
        if (start := time.monotonic()) >= (self._next_save or 0):
            self._save()
            self._next_save = start + _SAVING_SHARE * (time.monotonic() - start)

    def report(self) -> Report[BatchedPackage]:
        """Its problems are those that made a package fail."""
        rows = tuple(self._packages[name] for name in sorted(self._packages))
        worst = max(
            (row.status for row in rows), key=lambda it: (it.exit_code, it is Status.OK), default=None
        )
        problems = tuple(dict.fromkeys(row.problems[0] for row in rows if row.status.exit_code))
        return Report(worst or Status.NOTHING_TO_DO, problems, rows)

    def close(self) -> None:
        if self._next_save is not None:
            self._save()

    @uninterrupted
    def _save(self) -> None:
        report = self.report()
        text = _as_json(_Saved(1, report.status, report.problems, report.files, self._key))
        with closing(StagedFile(self._output / REPORT_NAME, ORDINARY)) as staged:
            staged.write(Patchwork.of(text + b"\n"))
            staged.commit()


def _as_json(value: object) -> bytes:
    """msgspec's own encoder takes no file name that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(value), indent=2).encode()
