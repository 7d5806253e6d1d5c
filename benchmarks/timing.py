"""Time two commands side by side."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.equipment.cache import ROOT

FATPACK = str(Path(sys.executable).with_name("fatpack"))
# An installed fatpack has bytecode, and so must a checkout that is timed.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
HEADING = f"{'':28}{'wall s':>8}{'range':>14}{'CPU s':>8}{'peak MB':>9}"


@dataclass(frozen=True)
class Contest:
    name: str
    ours: list[str]
    rival_name: str
    rival: list[str]
    max_ratio: float
    max_megabytes: int = 300  # In any one process.
    statuses: tuple[int, ...] = (0,)
    before: Callable[[Path], None] | None = None  # Called with the input, before each run.


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(command, library, statuses=(0,), before=None):
    ROOT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT) as directory, tempfile.TemporaryFile() as log:
        Path(directory, "in.so").symlink_to(library)
        os.sync()  # So that no run pays for the writes of the one before.
        if before:
            before(library)
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=directory, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read().decode()}")
    return Sample(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def summarise(name, samples):
    """Prints a row, and returns the median time."""
    times = [sample.seconds for sample in samples]
    cpu = statistics.median(sample.cpu_seconds for sample in samples)
    peak = max(sample.megabytes for sample in samples)
    median, spread = statistics.median(times), f"{min(times):.2f}-{max(times):.2f}"
    print(f"{name:28}{median:8.2f}{spread:>14}{cpu:8.2f}{peak:9.0f}")
    return median


def run_contest(contest, library, runs):
    commands, settings = (contest.ours, contest.rival), (library, contest.statuses, contest.before)
    rounds = [[measure(command, *settings) for command in commands] for _ in range(runs + 1)]
    ours, theirs = zip(*rounds[1:], strict=True)  # The first round warms the caches.
    ratio = summarise(f"fatpack {contest.name}", ours) / summarise(contest.rival_name, theirs)
    met = ratio <= contest.max_ratio and all(sample.megabytes < contest.max_megabytes for sample in ours)
    goal = f"at most {contest.max_ratio}x, under {contest.max_megabytes} MB"
    print(f"  {ratio:.2f}x; goal {goal}: {'met' if met else 'MISSED'}\n", flush=True)
    return met
