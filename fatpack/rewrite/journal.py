"""Change many files of a directory, all or none, even across a crash.

The journal lists the changes before any file is staged, and gains a last line once all are. With that line
the next run finishes the renames, and without it deletes what was staged.
"""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from fatpack.core.errors import InputError, ToolError
from fatpack.core.model import Problem
from fatpack.core.wording import first_of
from fatpack.formats.archives.names import is_inside
from fatpack.formats.archives.tree import JOURNAL, STAGED_NAME, STAGED_PREFIX
from fatpack.rewrite import obstacles, records, scratch
from fatpack.rewrite.staging import sync_directory

_START, _COMMITTED = b'{"schema"', b"\ncommitted\n"
_MAX_SIZE = 256 << 20


class Step(msgspec.Struct, frozen=True):
    path: bytes  # From the root. A name need not be text.
    staged: str | None  # The name of its new content, beside it. None removes it.
    was: tuple[int, int] | None  # Its size and time. Whatever has replaced it since is left alone.
    digest: str | None = None  # It tells the old file in a copy of the tree, which has other times.

    @property
    def name(self) -> str:
        return os.fsdecode(self.path)


class _Journal(msgspec.Struct, frozen=True):
    schema: int
    steps: list[Step]
    folders: list[bytes] = []  # Those that are made or emptied. Either way, they go if they end up empty.

    @property
    def names(self) -> list[str]:
        return [*(step.name for step in self.steps), *map(os.fsdecode, self.folders)]


class TreeChange:
    def __init__(
        self, root: Path, written: Sequence[str], removed: Sequence[str], folders: Iterable[str] = ()
    ) -> None:
        """The files are renamed in the order of `written`. Nothing is written before `begin`."""
        self.destination = root
        self._steps = {name: _step(root, name, STAGED_PREFIX + os.urandom(8).hex()) for name in written}
        self._steps |= {name: _step(root, name, None) for name in removed}
        self._journal = _Journal(1, list(self._steps.values()), list(map(os.fsencode, folders)))

    def begin(self, advice: str = "") -> None:
        obstacles.check_changeable(_paths(self.destination, self._journal), advice)
        self._append(msgspec.json.encode(self._journal), "xb")

    def staged_path(self, name: str) -> Path:
        return (self.destination / name).with_name(self._steps[name].staged or "")

    def set_aside(self, shield: scratch.Shield) -> None:
        """It keeps nothing open."""

    def commit(self) -> None:
        _sync_folders(self.destination, self._journal)
        self._append(_COMMITTED, "ab")
        if left := _finish(self.destination, self._journal):
            problem = f"{first_of(left)} changed at the last moment, and was left as it is; run it again"
            raise ToolError(f"{self.destination}: {problem}", "input-changed")

    def close(self) -> None:
        """After an error or a signal, it does what the next run would. If it cannot, that run says why."""
        with suppress(OSError, InputError, ToolError):
            recover(self.destination)

    def _append(self, text: bytes, mode: str) -> None:
        try:
            with open(self.destination / JOURNAL, mode) as stream:
                stream.write(text)
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise ToolError(f"cannot write in {self.destination}: {error.strerror}", "io") from None
        sync_directory(self.destination)


def recover(root: Path) -> Problem:
    journal, is_committed = _read(root)
    for folder in {path.parent for path in _paths(root, journal)}:
        if obstacle := obstacles.in_folder(folder):
            raise ToolError(f"{obstacle}, so the run that was interrupted in {root} cannot be settled", "io")
    if not is_committed:
        _end(root, journal)
        outcome = "was rolled back"
    elif left := _finish(root, journal):
        outcome = f"took effect only in part: {first_of(left)} changed since or cannot be replaced"
    else:
        outcome = "was finished"
    return Problem("recovered", f"{root}: an interrupted run {outcome}")


def check_settled(path: Path, inner_roots: Iterable[Path] = ()) -> None:
    """Refuse what is half changed by a run that began in a folder above it, or in one of `inner_roots`."""
    real = Path(os.path.realpath(path))
    for root in (*real.parents, *(Path(os.path.realpath(it)) for it in inner_roots)):
        with suppress(OSError, InputError):
            journal, is_committed = _read(root)
            if is_committed and any((root / it.name).is_relative_to(real) for it in journal.steps):
                problem = f"an interrupted run left {root} half changed; first run that command again"
                raise ToolError(problem, "interrupted")


def _read(root: Path) -> tuple[_Journal, bool]:
    """The journal, and whether it is committed. It may have come with the tree, so it is not trusted."""
    path = root / JOURNAL
    status = path.lstat()
    text = path.read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_SIZE else None
    if text is None or not _START.startswith(text[: len(_START)].rstrip(b"\0")):
        raise InputError(f"{path} is not a journal that fatpack wrote; remove it")
    is_committed = text.endswith(_COMMITTED)
    try:
        journal = msgspec.json.decode(text.partition(b"\n")[0], type=_Journal)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        if is_committed:
            raise InputError(
                f"{path} is damaged; remove it, and check the tree with `fatpack verify`"
            ) from None
        journal = _Journal(1, [])  # Cut short, so nothing was staged yet.
    unsafe = [name for name in journal.names if not _is_in_tree(root, name)]
    unsafe += (it.staged for it in journal.steps if it.staged and not STAGED_NAME.fullmatch(it.staged))
    if unsafe:
        raise InputError(
            f"{path} names {unsafe[0][:200]!r}, which is not in the tree; remove it", "unsafe-name"
        )
    return journal, is_committed


def _is_in_tree(root: Path, name: str) -> bool:
    if not is_inside(name.replace(os.sep, "/")):
        return False
    try:
        with suppress(FileNotFoundError, PermissionError):
            (root / name).lstat()
    except OSError:  # No file can have that name: it is too long, say, or leads through a file.
        return False
    return Path(os.path.realpath((root / name).parent)).is_relative_to(os.path.realpath(root))


def _paths(root: Path, journal: _Journal) -> list[Path]:
    return [root / name for name in (*journal.names, JOURNAL)]


def _step(root: Path, name: str, staged: str | None) -> Step:
    return Step(os.fsencode(name), staged, _state(root / name), _digest(root / name))


def _state(path: Path) -> tuple[int, int] | None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _digest(path: Path) -> str | None:
    if not _is_plain_file(path):
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _is_as_it_was(path: Path, step: Step) -> bool:
    now = _state(path)
    if now and step.was and step.digest and now != step.was and now[0] == step.was[0]:
        return _digest(path) == step.digest
    return now == step.was


def _finish(root: Path, journal: _Journal) -> list[str]:
    """Returns the files whose steps could not be taken."""
    left = [step.name for step in journal.steps if not _take(root / step.name, step)]
    if left:
        _correct_records(root, journal)
    _end(root, journal)
    return left


def _take(path: Path, step: Step) -> bool:
    staged = path.with_name(step.staged) if step.staged else None
    if not os.path.lexists(staged or path):  # It was taken before, unless a copy has lost the staged file.
        return not staged or not _is_as_it_was(path, step)
    if not _is_as_it_was(path, step) or obstacles.on_file(path):
        return False
    os.replace(staged, path) if staged else path.unlink()
    return True


def _correct_records(root: Path, journal: _Journal) -> None:
    """Make them say what the journal's files now hold, and not what they were to hold."""
    present = {it.name for it in journal.steps if _is_plain_file(root / it.name)}
    gone = [it.name for it in journal.steps if not os.path.lexists(root / it.name)]
    made = [it.name for it in journal.steps if it.was is None and it.name in present]
    for name in records.correctable(present):
        records.correct(root, name, present, made, gone)


def _end(root: Path, journal: _Journal) -> None:
    """Remove whatever is still staged, and then the journal."""
    for step in journal.steps:
        if step.staged:
            scratch.remove((root / step.name).with_name(step.staged))
    for folder in journal.folders:
        with suppress(OSError):  # It is not empty, or is gone.
            (root / os.fsdecode(folder)).rmdir()
    _sync_folders(root, journal)
    (root / JOURNAL).unlink()
    sync_directory(root)


def _sync_folders(root: Path, journal: _Journal) -> None:
    for folder in filter(Path.is_dir, {(root / name).parent for name in journal.names}):
        sync_directory(folder)
