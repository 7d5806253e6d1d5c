"""One side of the comparison. Its outcomes are cached by its content."""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from tests.equipment.cache import cached_directory
from tests.guard import store

REPOSITORY = Path(__file__).parents[2]
PACKAGES = "fatpack", "formats", "manifests", "recompile"
TRANSLATION = "tests/__init__.py", "tests/equipment/__init__.py", "tests/equipment/translation.py"
_RUNNER = Path(__file__).with_name("runner.py")


class UnusableCheckout(Exception):
    pass


def _git(*arguments):
    result = subprocess.run(["git", "-C", REPOSITORY, *arguments], capture_output=True)
    if result.returncode:
        raise UnusableCheckout(f"git {' '.join(arguments)}: {result.stderr.decode().strip()}")
    return result.stdout


def folder_of(name):
    """`name` is a checkout's folder, or a commit."""
    if Path(name, "fatpack").is_dir():
        return Path(name).resolve()
    commit = _git("rev-parse", "--verify", f"{name}^{{commit}}").decode().strip()

    def fill(directory):
        archive = _git("archive", commit, *PACKAGES, *TRANSLATION)
        subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)

    return cached_directory(f"guard/commits/{commit}", fill)


def _content(folder):
    """A digest of all that an outcome depends on, but its case."""
    paths = [path for name in PACKAGES for path in (folder / name).rglob("*")]
    paths += (folder / name for name in TRANSLATION)
    files = {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }
    installed = {f"{each.name} {each.version}" for each in metadata.distributions()}
    return store.digest(sorted(files.items()), sorted(installed), sys.version, _RUNNER.read_bytes())


class Checkout:
    def __init__(self, folder):
        self._folder, self._content, self._runner = folder, _content(folder), None

    def outcomes(self, group, cases):
        """For each name of `cases`, what came of it."""
        path = store.FOLDER.with_name("outcomes") / self._content / f"{group}.json"
        known = json.loads(path.read_text()) if path.exists() else {}
        keys = {name: store.digest(case) for name, case in cases.items()}
        missing = {key: cases[name] for name, key in keys.items() if key not in known}
        fresh = dict(zip(missing, self.run(*missing.values()), strict=True))
        if fresh and _content(self._folder) != self._content:
            raise UnusableCheckout(f"{self._folder} was edited while it ran")
        if fresh:
            lasting = {key: outcome for key, outcome in fresh.items() if not has_crashed(outcome)}
            store.write_whole(path, json.dumps(known | lasting).encode())
        known |= fresh
        return {name: known[key] for name, key in keys.items()}

    def run(self, *cases):
        """Their outcomes, without the cache."""
        try:
            return list(map(self._run, cases))
        finally:
            self._stop()

    def _run(self, case):
        if not self._runner:
            self._start()
        print(json.dumps(case), file=self._runner.stdin, flush=True)
        if line := self._runner.stdout.readline():
            return json.loads(line)
        return {"exit": "crash", "message": f"the process ended with status {self._stop()}"}

    def _start(self):
        unset = "FATPACK_", "SOURCE_DATE_EPOCH"
        environment = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
        self._runner = subprocess.Popen(
            [sys.executable, "-P", _RUNNER, self._folder, store.FOLDER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment | {"PYTHONPATH": str(self._folder), "COLUMNS": "120"},
        )
        if self._runner.stdout.readline() != "ready\n":
            raise UnusableCheckout(f"{self._folder} does not start")

    def _stop(self):
        runner, self._runner = self._runner, None
        if runner:
            with suppress(BrokenPipeError), runner:
                pass
            return runner.returncode
        return None


def exit_codes(outcome):
    """A translation has one, and a session one for each command."""
    return [outcome["exit"]] if "exit" in outcome else [step["exit"] for step in outcome.values()]


def has_crashed(outcome):
    """5 is the exit code for a tool that is missing or died, which may not happen again."""
    return not {"crash", 5}.isdisjoint(exit_codes(outcome))
