"""Packages of a Debian suite that moves, fetched by name without root and without installing anything."""

import hashlib
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

from tests.equipment.cache import cached_directory
from tests.equipment.corpus import DEBIAN_MIRROR

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"  # No digest can be pinned, so this is trusted.


def archives(suite, names, completed_by=(), alone=False):
    """The .deb files of `names` and of all that they depend on, as they were when first asked for.

    `completed_by` has further suites, for one that is not whole. With `alone`, nothing else is fetched.
    """
    directory = cached_directory(
        f"debian-{suite}-{_digest(names)}{'-alone' * alone}",
        lambda path: _download((suite, *completed_by), names, path, alone),
    )
    return sorted(directory.glob("*.deb"))


def versions(paths):
    """By package, from the names that apt gave the files."""
    return dict(urllib.parse.unquote(path.name).split("_")[:2] for path in paths)


def unpacked(paths):
    """One tree with the files of all."""

    def fill(directory):
        for path in paths:
            subprocess.run(["dpkg-deb", "--extract", path, directory], check=True)

    return cached_directory(f"debian-tree-{_digest(path.name for path in paths)}", fill)


def _digest(names):
    return hashlib.sha256(repr(sorted(names)).encode()).hexdigest()[:12]


def _download(suites, names, directory, alone):
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        (state / "sources.list").write_text(
            "".join(f"deb [arch=amd64 signed-by={KEYRING}] {DEBIAN_MIRROR} {it} main\n" for it in suites)
        )
        (state / "lists" / "partial").mkdir(parents=True)
        (state / "status").touch()  # Nothing counts as installed, so the C library comes too.
        settings = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::State::Lists": state / "lists",
            "Dir::State::Status": state / "status",
            "Dir::Cache": state,
            "Dir::Cache::Archives": directory,
            "APT::Sandbox::User": "root",
            "APT::Default-Release": suites[0],
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        subprocess.run([*apt, "update"], check=True)
        verb = ["download"] if alone else ["install", "--download-only", "--no-install-recommends"]
        subprocess.run([*apt, *verb, *names], cwd=directory, check=True)
