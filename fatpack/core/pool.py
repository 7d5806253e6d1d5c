"""Threads for jobs. They mostly wait: for the kernel, for a digest or for a child."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def thread_pool(jobs: int | None) -> Iterator[Executor]:
    """One thread a core by default. On leaving, jobs that have not started are dropped."""
    executor = ThreadPoolExecutor(job_count(jobs))
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None
) -> Iterator[Result]:
    """Unlike `Executor.map`, it runs only a little ahead of its reader, so results do not pile up."""
    pending: deque[Future[Result]] = deque()
    with thread_pool(jobs) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * job_count(jobs):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def job_count(jobs: int | None) -> int:
    return jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
