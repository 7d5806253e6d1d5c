"""Change several files together: none is renamed into place until all are written and checked."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol, TypeVar

from fatpack.core.errors import InputError, ToolError
from fatpack.core.model import Problem
from fatpack.formats.source import Source
from fatpack.rewrite.results import Check, Rewritten
from fatpack.rewrite.staging import ORDINARY, PRIVATE, StagedFile, sync_directory

_SYNC_STEP = 128 << 20


class Staged(Protocol):
    destination: Path

    def commit(self) -> None: ...

    def close(self) -> None:
        """Discards it, unless it was committed."""


AnyStaged = TypeVar("AnyStaged", bound=Staged)


class Transaction:
    def __init__(self, stack: ExitStack) -> None:
        """Whatever is not committed is discarded when `stack` closes."""
        self._stack = stack
        self._staged: list[Staged] = []
        self._inputs: dict[str, tuple[int, ...]] = {}

    def watch(self, path: str, status: os.stat_result) -> None:
        """Commit only if this input is by then still what it was."""
        self._inputs[path] = identity(status)

    def add(self, staged: AnyStaged) -> AnyStaged:
        self._staged.append(self._stack.enter_context(closing(staged)))
        return staged

    def stage(self, model: Path, destination: Path, new: Rewritten) -> list[Problem]:
        """Write the file that `model` becomes. Returns warnings."""
        destination = destination.resolve()  # A symlink stays one.
        destination.parent.mkdir(parents=True, exist_ok=True)
        staged = self.add(StagedFile(destination, PRIVATE))
        return self.fill(staged, new, model, same_file=is_same_file(model, destination))

    def stage_new(self, destination: Path, new: Rewritten) -> None:
        """A small file that takes after no other."""
        destination = destination.resolve()
        destination.parent.mkdir(parents=True, exist_ok=True)
        staged = self.add(StagedFile(destination, ORDINARY))
        staged.write(new.content)
        staged.sync()
        with staged.read_back() as written:
            self.check(new.check, written)

    def fill(self, staged: StagedFile, new: Rewritten, model: Path, *, same_file: bool) -> list[Problem]:
        """Write, sync, and check what can be read back."""
        with ThreadPoolExecutor(1) as disk:  # It works while the copy, and then the check, go on.
            syncs = []
            for start in range(0, new.content.size, _SYNC_STEP):
                syncs += [disk.submit(staged.sync)] if start else []
                staged.write(new.content, start, min(start + _SYNC_STEP, new.content.size))
            with model.open("rb") as stream:
                warnings = staged.adopt_metadata(stream.fileno(), same_file=same_file)
            syncs.append(disk.submit(staged.sync))
            with staged.read_back() as written:
                self.check(new.check, written)
            for sync in syncs:
                sync.result()
        return warnings

    def check(self, check: Check, written: Source) -> None:
        try:
            faults = [problem.message for problem in check(written)]
        except InputError as error:
            faults = [error.message]
        if faults:
            self._check_inputs()
            raise ToolError(f"nothing was changed, because a check failed: {faults[0]}", "staged-check")

    def commit(self) -> None:
        self._check_inputs()
        for staged in self._staged:
            staged.commit()
        for directory in {staged.destination.parent for staged in self._staged}:
            sync_directory(directory)

    def _check_inputs(self) -> None:
        for name, before in self._inputs.items():
            if identity(os.stat(name)) != before:
                message = f"{name} changed while fatpack was working; nothing was written, so run it again"
                raise ToolError(message, "input-changed")


def check_room(directory: Path, sizes: Iterable[int]) -> None:
    """Staged files need their room while the old ones still have theirs."""
    existing = next(it for it in (directory, *directory.resolve().parents) if it.is_dir())
    needed, free = sum(sizes), shutil.disk_usage(existing).free
    if needed > free:
        room = f"{needed >> 20} MiB are needed, and {free >> 20} MiB are free"
        raise ToolError(f"there is no room in {directory}: {room}; nothing was written", "no-room")


def is_same_file(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
