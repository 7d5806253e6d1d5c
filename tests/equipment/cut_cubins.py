"""The real ptxas on a disk that fills up, for which a limit on the size of files stands in."""

import tempfile
from pathlib import Path

import pytest

from tests.equipment import judges, released


def whole_cubin(text, *options):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "module.ptx").write_bytes(text)
        command = [judges.nvidia_tool("ptxas"), *options, "-m64", "module.ptx", "-o", "module.cubin"]
        judges.run(*command, cwd=directory)
        return Path(directory, "module.cubin").read_bytes()


def cutting_ptxas(folder, size):
    """The environment in which fatpack prefers, for PTX 9, a ptxas that can write `size` bytes."""
    script = folder / "bin" / "ptxas"
    script.parent.mkdir()
    limited = f'{judges.tool("prlimit")} --fsize={size} {judges.nvidia_tool("ptxas")} "$@"'
    script.write_text(f"#!/bin/sh\ntrap '' XFSZ\nexec {limited}\n")
    script.chmod(0o755)
    return {"CUDA_HOME": str(folder)}


def cut_by_released_version(path, text, target, folder):
    """Let it add `target` to `path`, whose PTX is `text`. The cubin lacks some of its program headers."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cutting_ptxas(folder, len(whole_cubin(text, f"-arch={target}")) - 100).items():
            patch.setenv(name, value)
        released.fatpack("add-target", path, target)
