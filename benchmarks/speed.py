"""Time fatpack beside the usual tools, on Debian's 1.3 GB rocSPARSE.

    .venv/bin/python -m benchmarks.speed [--runs N] [--only inspect|extract|relabel|translate] [LIBRARY]

Runs are interleaved, with the library in the page cache. The exit status is 1 if a goal is missed.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.equipment import corpus
from tests.equipment.cache import ROOT, cached_directory

FATPACK = str(Path(sys.executable).with_name("fatpack"))
# An installed fatpack has bytecode, and so must a checkout that is timed.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
# hipcc's own dependencies are a whole compiler; the script needs only these.
ROC_OBJ_LS_PACKAGES = ("hipcc", "libfile-which-perl", "liburi-encode-perl")


@dataclass(frozen=True)
class Contest:
    name: str
    ours: list[str]
    rival_name: str
    rival: list[str]
    max_ratio: float
    max_megabytes: int = 300  # In any one process.


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float
    megabytes: float


def contests(donors):
    """Each command runs in an empty directory, with the library linked as `in.so`.

    `donors` is a directory of the library's gfx1030 code objects.
    """
    return [
        Contest("inspect", [FATPACK, "inspect", "in.so"], "roc-obj-ls", [*roc_obj_ls(), "in.so"], 1),
        Contest(
            "extract",
            [FATPACK, "extract", "in.so", "-o", "out"],
            "llvm-objdump --offloading",
            ["llvm-objdump-22", "--offloading", "in.so"],
            1,
        ),
        Contest(
            "relabel",
            [FATPACK, "add-target", "in.so", "gfx1031", "-o", "out.so", "--no-cache"],
            "cp and sync",
            ["sh", "-c", "cp --reflink=never in.so out.so && sync out.so"],
            3,
        ),
        Contest(
            "translate",
            [FATPACK, "add-target", "in.so", "gfx1100", "-o", "out.so", "--no-cache"],
            "llvm-objdump -d",
            ["llvm-objdump-22", "-d", *map(str, sorted(donors.iterdir()))],
            2,
            max_megabytes=1000,
        ),
    ]


def roc_obj_ls():
    if shutil.which("roc-obj-ls"):
        return ["roc-obj-ls"]

    def unpack(directory):
        subprocess.run(["apt-get", "-qq", "download", *ROC_OBJ_LS_PACKAGES], cwd=directory, check=True)
        for package in list(directory.glob("*.deb")):
            subprocess.run(["dpkg-deb", "-x", package, directory], check=True)

    root = cached_directory("roc-obj-ls", unpack)
    return ["perl", f"-I{root}/usr/share/perl5", f"{root}/usr/bin/roc-obj-ls"]


def measure(command, library):
    ROOT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT) as directory, tempfile.TemporaryFile() as log:
        Path(directory, "in.so").symlink_to(library)
        os.sync()  # So that no run pays for the writes of the one before.
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=directory, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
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
    rounds = [(measure(contest.ours, library), measure(contest.rival, library)) for _ in range(runs + 1)]
    ours, theirs = zip(*rounds[1:], strict=True)  # The first round warms the caches.
    ratio = summarise(f"fatpack {contest.name}", ours) / summarise(contest.rival_name, theirs)
    met = ratio <= contest.max_ratio and all(sample.megabytes < contest.max_megabytes for sample in ours)
    goal = f"at most {contest.max_ratio}x, under {contest.max_megabytes} MB"
    print(f"  {ratio:.2f}x; goal {goal}: {'met' if met else 'MISSED'}\n", flush=True)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", nargs="?", type=Path, help="default: rocSPARSE, downloaded")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=["inspect", "extract", "relabel", "translate"])
    arguments = parser.parse_args()
    library = (arguments.library or corpus.rocsparse()).resolve()

    print(f"{library.name}, {library.stat().st_size / 1e9:.2f} GB; median of {arguments.runs} runs\n")
    print(f"{'':28}{'wall s':>8}{'range':>14}{'CPU s':>8}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as donors:
        subprocess.run([FATPACK, "extract", library, "--target=gfx1030", "-o", donors, "--quiet"], check=True)
        chosen = (each for each in contests(Path(donors)) if arguments.only in (None, each.name))
        results = [run_contest(contest, library, arguments.runs) for contest in chosen]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
