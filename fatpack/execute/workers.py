"""Child processes for calls into LLVM, which aborts its process on input that it dislikes."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from fatpack.core.errors import FatpackError, ToolError

Result = TypeVar("Result")

_LOG_TAIL, _LONGEST_WORDS = 1 << 16, 400


class Workers:
    """Gives each call a child of its own while it lasts. Children start on demand and are reused."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closed = False

    def call(self, what: str, timeout: float, function: Callable[..., Result], *arguments: object) -> Result:
        """`function` must be importable. If the child dies, that is a `ToolError` about `what`."""
        with self._lock:
            if self._closed:
                raise ToolError(f"{what}: the run was stopped", "worker-died")
            if not self._idle:
                self._all.append(_Worker())
                self._idle.append(self._all[-1])
            worker = self._idle.pop()
        reply = worker.exchange(what, timeout, (function, arguments))
        with self._lock:
            self._idle.append(worker)
        if isinstance(reply, FatpackError):
            raise reply
        return cast(Result, reply)

    def stop(self) -> None:
        """End every child. Calls in progress fail."""
        with self._lock:
            self._closed = True
        for worker in self._all:
            worker.kill()

    def close(self) -> None:
        self.stop()
        for worker in self._all:
            worker.close()


class _Worker:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._timed_out = False
        # The child imports what the parent does, and nothing from the working directory.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fatpack.execute.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # A preloaded HIP would bring its own LLVM, whose tables glibc merges with those of ours.
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                "LD_PRELOAD": "",
            },
        )

    def exchange(self, what: str, timeout: float, request: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        alarm = threading.Timer(timeout, self._time_out)
        alarm.start()
        try:
            pickle.dump(request, requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            return pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            code = self._process.wait()
            if self._timed_out:
                raise ToolError(f"{what}: no result after {timeout:.0f} s", "timeout") from None
            raise ToolError(f"{what}: the worker {_fate(code)}{self._last_words()}", "worker-died") from None
        finally:
            alarm.cancel()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(OSError), self._log, self._process:
            pass

    def _time_out(self) -> None:
        self._timed_out = True
        self.kill()

    def _last_words(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL))
        lines = self._log.read().decode("utf-8", "replace").strip().splitlines()
        errors = [line for line in lines if "LLVM ERROR" in line or line.startswith("error:")] or lines
        return f": {errors[-1].strip()[:_LONGEST_WORDS]}" if errors else ""


def _fate(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    hint = " (if memory ran out, try a lower -j)" if -code == signal.SIGKILL else ""
    return f"was ended by signal {-code}{hint}"
