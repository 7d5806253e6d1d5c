"""Change several files together: none is renamed into place until all are written and checked."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from fatpack.core.errors import InputError, ToolError
from fatpack.core.model import Problem
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source
from fatpack.rewrite.staging import StagedFile, sync_directory

Check = Callable[[Source], list[Problem]]
_PRIVATE = 0o600
_SYNC_STEP = 128 << 20


class Transaction:
    def __init__(self, stack: ExitStack) -> None:
        """Whatever is not committed is discarded when `stack` closes."""
        self._stack = stack
        self._staged: list[StagedFile] = []
        self._inputs: dict[str, tuple[int, ...]] = {}

    def watch(self, source: Source) -> None:
        """Commit only if this input is by then still what it is now."""
        self._inputs[source.name] = _identity(os.fstat(source.stream.fileno()))

    def stage(self, source: Source, destination: Path, content: Patchwork, check: Check) -> list[Problem]:
        """Write the file that `source` becomes, and `check` what can be read back. Returns warnings."""
        destination = destination.resolve()  # A symlink stays one.
        destination.parent.mkdir(parents=True, exist_ok=True)
        staged = self._stack.enter_context(closing(StagedFile(destination, _PRIVATE)))
        with ThreadPoolExecutor(1) as disk:  # It works while the copy, and then the check, go on.
            syncs = []
            for start in range(0, content.size, _SYNC_STEP):
                syncs += [disk.submit(staged.sync)] if start else []
                staged.write(content, start, min(start + _SYNC_STEP, content.size))
            same_file = _is_same_file(source, destination)
            warnings = staged.adopt_metadata(source.stream.fileno(), same_file=same_file)
            syncs.append(disk.submit(staged.sync))
            with staged.read_back() as written:
                faults = _run_check(check, written)
            for sync in syncs:
                sync.result()
        if faults:
            self._check_inputs()
            raise ToolError(f"nothing was changed, because a check failed: {faults[0]}", "staged-check")
        self._staged.append(staged)
        return warnings

    def stage_unchanged(self, source: Source, destination: Path) -> list[Problem]:
        """A file that needs no change is still due at its destination."""
        if _is_same_file(source, destination):
            return []
        content = Patchwork.of(whole(source))
        return self.stage(source, destination, content, same_bytes_as(content))

    def commit(self) -> None:
        self._check_inputs()
        for staged in self._staged:
            staged.commit()
        for directory in {staged.destination.parent for staged in self._staged}:
            sync_directory(directory)

    def _check_inputs(self) -> None:
        for name, identity in self._inputs.items():
            if _identity(os.stat(name)) != identity:
                message = f"{name} changed while fatpack was working; nothing was written, so run it again"
                raise ToolError(message, "input-changed")


def same_bytes_as(content: Patchwork) -> Check:
    def check(written: Source) -> list[Problem]:
        same = Patchwork.of(whole(written)).has_same_bytes(content)
        return [] if same else [Problem("io", f"{written.name} does not hold what was written")]

    return check


def _run_check(check: Check, written: Source) -> list[str]:
    try:
        return [problem.message for problem in check(written)]
    except InputError as error:
        return [error.message]


def _is_same_file(source: Source, destination: Path) -> bool:
    return os.path.realpath(source.name) == os.path.realpath(destination)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
