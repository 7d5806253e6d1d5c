"""Run tasks on those workers of a Dask cluster that have this machine's toolchain.

Each task is pinned to a worker that has been examined, so that one which joins later gets none unexamined.
"""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, Generic, TypeVar

from fatpack.core.errors import ToolError
from fatpack.core.model import Problem
from fatpack.execute import toolchain

Task = TypeVar("Task")
Result = TypeVar("Result")

_CONNECT_SECONDS, _PATIENCE_SECONDS, _POLL_SECONDS = 15, 120, 0.05
_MAX_ATTEMPTS = 3  # A task that outlives no worker must not take them all.
_INSTALL = (
    "--scheduler needs Dask: install fatpack's extra for it, with `pip install '.[dask]'` in its checkout"
)


def run_on_cluster(
    address: str, function: Callable[[Task], Result], tasks: Sequence[Task], notes: list[Problem]
) -> Iterator[tuple[Task, Result | ToolError]]:
    """In the order in which they end."""
    try:
        import distributed
    except ImportError:
        raise ToolError(_INSTALL, "missing-tool") from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot reach the Dask scheduler at {address}: {error}", "scheduler") from None
    with closing(client):
        run = _Run(client, function, tasks, notes)
        while run.waiting or run.running:
            if client.status != "running":
                raise ToolError(f"the Dask scheduler at {address} is gone; run the batch again", "scheduler")
            yield from run.step()
            time.sleep(_POLL_SECONDS)


class _Run(Generic[Task, Result]):
    def __init__(
        self, client: Any, function: Callable[[Task], Result], tasks: Sequence[Task], notes: list[Problem]
    ) -> None:
        self.waiting = deque(enumerate(tasks))
        self.running: dict[Any, tuple[str, int, Task]] = {}  # By future: its worker, its number, itself.
        self._client, self._function, self._notes = client, function, notes
        self._toolchain = toolchain.describe()
        self._is_fit: dict[str, bool] = {}
        self._attempts: Counter[int] = Counter()
        self._last_had_workers = time.monotonic()

    def step(self) -> Iterator[tuple[Task, Result | ToolError]]:
        slots = self._fit_workers()
        for future, (worker, number, task) in list(self.running.items()):
            if worker in slots and not future.done():
                slots[worker] -= 1
                continue
            del self.running[future]
            outcome = self._outcome(future, worker in slots)
            future.cancel()
            if outcome is not None:
                yield task, outcome
            elif self._attempts[number] < _MAX_ATTEMPTS:
                self.waiting.appendleft((number, task))
            else:
                yield task, ToolError(f"{_MAX_ATTEMPTS} workers died while they had it", "worker-died")
        while self.waiting and (free := +slots):
            (worker, _), (number, task) = free.most_common(1)[0], self.waiting.popleft()
            future = self._client.submit(self._function, task, workers=[worker], pure=False)
            self.running[future] = worker, number, task
            self._attempts[number] += 1
            slots[worker] -= 1

    def _outcome(self, future: Any, has_worker: bool) -> Result | ToolError | None:
        """None if it was lost with its worker."""
        if not has_worker or future.cancelled():
            return None
        try:
            result: Result = future.result(_CONNECT_SECONDS)
        except TimeoutError:
            return None
        except Exception as error:  # Dask hands on whatever the worker raised.
            return ToolError(f"its worker failed: {error!r}", "worker-died")
        return result

    def _fit_workers(self) -> Counter[str]:
        """With their threads."""
        try:
            present = self._client.nthreads()
            new = [worker for worker in present if worker not in self._is_fit]
            answers = self._client.run(toolchain.describe, workers=new, on_error="return") if new else {}
        except (OSError, RuntimeError) as error:
            raise ToolError(
                f"the Dask scheduler does not answer ({error}); run the batch again", "scheduler"
            ) from None
        for worker, answer in answers.items():
            reasons = (
                toolchain.differences(self._toolchain, answer) if isinstance(answer, dict) else [repr(answer)]
            )
            self._is_fit[worker] = not reasons
            if reasons:
                problem = f"the worker {worker} has another toolchain, and gets no work: {'; '.join(reasons)}"
                self._notes.append(Problem("worker-rejected", problem))
        fit = Counter({worker: threads for worker, threads in present.items() if self._is_fit.get(worker)})
        if fit:
            self._last_had_workers = time.monotonic()
        elif present and not any(self._is_fit.values()) and self._notes:
            raise ToolError(f"no worker is fit: {self._notes[-1].message}", "worker-rejected")
        elif time.monotonic() - self._last_had_workers > _PATIENCE_SECONDS:
            raise ToolError(f"the cluster has had no fit worker for {_PATIENCE_SECONDS} s", "scheduler")
        return fit
