"""The real packages of `corpus.toml`. Their files are shared: copy one before changing it."""

import hashlib
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tests.equipment.cache import cached_directory

PACKAGES = tomllib.loads((Path(__file__).parents[1] / "corpus.toml").read_text())
DEBIAN_MIRROR = "http://deb.debian.org/debian"


def names(tier):
    return [name for name, package in PACKAGES.items() if package["tier"] == tier]


def archive(name):
    """The wheel or .deb itself."""
    package = PACKAGES[name]

    def fill(directory):
        download = _download_deb if "suite" in package else _download_wheel
        download(name, package, directory)
        (path,) = directory.iterdir()
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if digest != package["sha256"]:
            raise RuntimeError(f"{path.name} has SHA-256 {digest}, not {package['sha256']}")

    (path,) = cached_directory(f"{name}-{package['sha256'][:12]}", fill).iterdir()
    return path


def tree(name):
    """The package, unpacked."""

    def fill(directory):
        path = archive(name)
        if path.suffix == ".deb":
            subprocess.run(["dpkg-deb", "-x", path, directory], check=True)
        else:
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(directory)

    return cached_directory(f"{name}-{PACKAGES[name]['sha256'][:12]}-tree", fill)


def file(name, pattern):
    """The one regular file of the package whose name matches `pattern`."""
    (path,) = (path for path in tree(name).rglob(pattern) if not path.is_symlink())
    return path


def hip_libraries(name):
    """The package's ELF files that have a HIP fat binary."""
    paths = (path for path in sorted(tree(name).rglob("*")) if path.is_file() and not path.is_symlink())
    return list(filter(_has_hip_fatbin, paths))


def _has_hip_fatbin(path):
    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF" and ELFFile(stream).has_section(".hip_fatbin")


def rocrand():
    return file("librocrand1", "librocrand.so.1.1")


def rocsparse():
    return file("librocsparse0", "librocsparse.so.0.1")


def _download_wheel(name, package, directory):
    options = [
        "--quiet",
        "--no-deps",
        "--only-binary=:all:",
        f"--python-version={package.get('python', '3.12')}",
    ]
    options += [f"--platform={package['platform']}", f"--dest={directory}"]
    subprocess.run(
        [sys.executable, "-m", "pip", "download", *options, f"{name}=={package['version']}"], check=True
    )


def _download_deb(name, package, directory):
    # A private package index serves any suite without root. The pinned digest is what is trusted.
    with tempfile.TemporaryDirectory() as state:
        sources = Path(state, "sources.list")
        sources.write_text(f"deb [arch=amd64 trusted=yes] {DEBIAN_MIRROR} {package['suite']} main\n")
        lists = Path(state, "lists")
        (lists / "partial").mkdir(parents=True)
        settings = {
            "Dir::Etc::SourceList": sources,
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::State::Lists": lists,
            "Dir::Cache": state,
            "APT::Sandbox::User": "root",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", f"{name}={package['version']}"], cwd=directory, check=True)
