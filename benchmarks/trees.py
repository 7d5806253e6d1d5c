"""Time `check` on a 5 GB installation of 50,000 files, beside reading it once.

    .venv/bin/python -m benchmarks.trees [--runs N]

The tree holds every package of the corpus, and copies of this environment's.
The exit status is 1 if a goal is missed.
"""

import argparse
import itertools
import os
import shutil
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from benchmarks.timing import FATPACK, HEADING, Contest, run_contest
from tests.equipment import corpus
from tests.equipment.cache import cached_directory

FILES, BYTES = 50_000, 5 * 10**9
READ = ["sh", "-c", "find in.so/ -type f -print0 | xargs -0 cat"]
TARGETS = {"gfx1030": "mostly covered", "gfx1031": "mostly missing"}


def files(root):
    return [path for path in root.rglob("*") if path.is_file() and not path.is_symlink()]


def fill(root):
    for name in (it for it in corpus.PACKAGES if it not in corpus.names("programs")):
        shutil.copytree(corpus.tree(name), root / name, symlinks=True)
    for number in itertools.count():
        found = files(root)
        if len(found) >= FILES and sum(path.stat().st_size for path in found) >= BYTES:
            return
        large = shutil.ignore_patterns("nvidia*", "rocm*", "llvmlite*")
        shutil.copytree(
            Path(sysconfig.get_path("purelib")), root / f"python{number}", symlinks=True, ignore=large
        )


def evict(root):
    for path in files(root):
        with open(path, "rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3)
    runs, root = parser.parse_args().runs, cached_directory("installation", fill)
    found = files(root)
    print(f"{len(found):,} files, {sum(path.stat().st_size for path in found) / 1e9:.2f} GB\n{HEADING}")
    results = []
    for target, state in TARGETS.items():
        ours = [FATPACK, "check", "in.so", "--target", target]
        warm = Contest(f"check, {target}", ours, "cat", READ, 1, statuses=(0, 1))
        for name, contest in (("on disk", replace(warm, before=evict)), ("in the page cache", warm)):
            print(f"{state}, {name}")
            results.append(run_contest(contest, root, runs))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
