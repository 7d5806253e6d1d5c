"""Threads for jobs. They mostly wait: for the kernel, for a digest or for a child."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def thread_pool(jobs: int | None) -> Iterator[Executor]:
    """One thread a core by default. On leaving, jobs that have not started are dropped."""
    executor = ThreadPoolExecutor(jobs or _usable_cores())
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
