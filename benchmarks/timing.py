"""Time two commands side by side."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

from tests.equipment.cache import ROOT

FATPACK = str(Path(sys.executable).with_name("fatpack"))
# An installed fatpack has bytecode, and so must a checkout that is timed.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
HEADING = f"{'':28}{'wall s':>8}{'range':>16}{'CPU s':>8}{'peak MB':>9}"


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
    # If given, the released version runs too. This is the share of its CPU time allowed, in no more memory.
    max_of_released: float | None = None
    by_cpu_time: bool = False  # Or else the ratio is of wall times.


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


def typical(samples):
    """The median times, and the peak memory."""
    times, cpu_times, megabytes = zip(*map(astuple, samples), strict=True)
    return Sample(statistics.median(times), statistics.median(cpu_times), max(megabytes))


def summarise(name, samples):
    """Prints a row, and returns the median time."""
    times, row = [sample.seconds for sample in samples], typical(samples)
    spread = f"{min(times):.3f}-{max(times):.3f}"
    print(f"{name:28}{row.seconds:8.3f}{spread:>16}{row.cpu_seconds:8.2f}{row.megabytes:9.0f}")
    return row.seconds


def as_released(command):
    from tests.equipment import released  # It imports pytest, and a child's peak memory starts at ours.

    return ["env", f"PYTHONPATH={released.tree()}", *command]


def run_contest(contest, library, runs):
    commands = {f"fatpack {contest.name}": contest.ours, contest.rival_name: contest.rival}
    if contest.max_of_released:
        commands["the released fatpack"] = as_released(contest.ours)
    settings = library, contest.statuses, contest.before
    rounds = [[measure(command, *settings) for command in commands.values()] for _ in range(runs + 1)]
    samples = list(zip(*rounds[1:], strict=True))  # The first round warms the caches.
    for name, found in zip(commands, samples, strict=True):
        summarise(name, found)
    ours, rival, *released = map(typical, samples)
    ratios = {"wall": ours.seconds / rival.seconds, "CPU": ours.cpu_seconds / rival.cpu_seconds}
    clock = "CPU" if contest.by_cpu_time else "wall"
    goals = [
        (f"x the {clock} time of {contest.rival_name}", ratios[clock], contest.max_ratio),
        (" MB", ours.megabytes, contest.max_megabytes),
    ]
    for old in released:
        goals.append(("x the released CPU time", ours.cpu_seconds / old.cpu_seconds, contest.max_of_released))
        goals.append(("x the released peak memory", ours.megabytes / old.megabytes, 1))
    for unit, figure, goal in goals:
        print(f"  {figure:.2f}{unit}; goal at most {goal}: {'met' if figure <= goal else 'MISSED'}")
    print(flush=True)
    return all(figure <= goal for _, figure, goal in goals)
