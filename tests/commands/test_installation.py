"""fatpack, installed as users install it, needs no program on PATH."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.equipment import corpus, judges

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    directory = tmp_path_factory.mktemp("repository")
    for name in ("fatpack", "formats", "manifests", "recompile", "share"):
        shutil.copytree(ROOT / name, directory / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, directory)
    for command in ("init", "add --all", "-c user.name=test -c user.email=test@example.org commit -m test"):
        judges.run("git", *command.split(), cwd=directory)
    return directory


def build_wheel(source, directory):
    judges.run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={directory}", source)
    (wheel,) = directory.glob("*.whl")
    return wheel


@pytest.mark.quick_share(1)
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_revives_rocrand(repository, way, library, tmp_path):
    requirement = build_wheel(repository, tmp_path) if way == "wheel" else f"git+file://{repository}"
    environment = tmp_path / "environment"
    judges.run(sys.executable, "-m", "venv", "--without-pip", environment)
    judges.run(sys.executable, "-m", "pip", "--python", environment, "install", requirement)
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    assert not any((packages / name).exists() for name in ("formats", "manifests", "recompile", "tests"))
    installed = ("bin/dh_fatpack", "lib/rpm/macros.d/macros.fatpack", "share/man/man1/fatpack.1")
    assert all((environment / name).exists() for name in installed)

    command = [environment / "bin/fatpack", "add-target", library, "gfx1100", "--no-cache"]
    subprocess.run(command, env={"PATH": ""}, cwd=tmp_path, check=True)
    shutil.rmtree(environment)
    before, after = (
        offloaded(path, tmp_path / name) for name, path in (("old", corpus.rocrand()), ("new", library))
    )
    symbols = judges.run("llvm-nm-22", "--dynamic", after.pop("gfx1100")).split()
    assert sum(symbol.endswith(".kd") for symbol in symbols) == 80
    assert len(before) == 7 and before.keys() == after.keys()
    assert all(after[target].read_bytes() == path.read_bytes() for target, path in before.items())


def offloaded(library, directory):
    directory.mkdir()
    (directory / "library").symlink_to(library)
    judges.run("llvm-objdump-22", "--offloading", "library", cwd=directory)
    return {path.name.partition("--")[2]: path for path in directory.glob("*.hipv4-*")}


@pytest.mark.slow
def test_a_clone_without_symlinks_builds_the_same_wheel(repository, tmp_path):
    judges.run("git", "clone", "--config=core.symlinks=false", repository, tmp_path / "clone")
    wheels = build_wheel(repository, tmp_path / "with"), build_wheel(tmp_path / "clone", tmp_path / "without")
    with zipfile.ZipFile(wheels[0]) as one, zipfile.ZipFile(wheels[1]) as other:
        assert one.namelist() == other.namelist()
        assert "fatpack/manifests/manifest.schema.json" in one.namelist()
