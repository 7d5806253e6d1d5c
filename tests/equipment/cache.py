"""Downloads and builds that outlive a test run, kept outside the checkout."""

import fcntl
import os
import shutil
from pathlib import Path

# Read once: tests point XDG_CACHE_HOME elsewhere to isolate fatpack's own cache.
ROOT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fatpack-tests"


def cached_directory(name, fill):
    """The directory `name`, after `fill(directory)` has once succeeded. Safe across processes."""
    directory, done = ROOT / name, ROOT / f"{name}.done"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(ROOT / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and directory.exists()):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            done.touch()
    return directory
