"""The console examples of the docs, replayed on the corpus. As a command, it updates their output."""

import doctest
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.equipment import corpus
from tests.equipment.command import COMMAND

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"```console\n(.*?)```", re.DOTALL)
_STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_INPUTS = {
    "librocrand.so.1.1": corpus.rocrand,
    "librocrand1_5.3.3-4_amd64.deb": lambda: corpus.archive("librocrand1"),
    "libgafime_rocm.so": lambda: corpus.file("gafime-rocm", "libgafime_rocm.so"),
    "libbitsandbytes_cuda118.so": lambda: corpus.file("bitsandbytes", "libbitsandbytes_cuda118.so"),
    "libbitsandbytes_cuda132.so": lambda: corpus.file("bitsandbytes", "libbitsandbytes_cuda132.so"),
    "_C_stable.so": lambda: corpus.file("torchvision", "_C_stable.so"),
    "hip_quantize.dll": lambda: corpus.file("hip-quant", "hip_quantize.dll"),
}


@dataclass(frozen=True)
class Transcript:
    page: Path
    text: str

    @property
    def inputs(self):
        return {
            word for command, _ in _STEP.findall(self.text) for word in command.split() if word in _INPUTS
        }

    def replayed(self):
        """With the real output of each command, where that does not match. `...` matches anything."""
        environment = os.environ | {"PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}
        with tempfile.TemporaryDirectory() as folder:
            for name in self.inputs:
                shutil.copy(_INPUTS[name](), Path(folder, name))
            steps = []
            for command, shown in _STEP.findall(self.text):
                if command.startswith("cat "):  # It shows a file that the reader has written.
                    Path(folder, command.removeprefix("cat ")).write_text(shown)
                real = subprocess.run(
                    command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
                ).stdout
                is_right = doctest.OutputChecker().check_output(shown, real, doctest.ELLIPSIS)
                steps.append(f"$ {command}\n{shown if is_right else real}")
        return "".join(steps)


def transcripts():
    """Those that start from the corpus, and need no GPU."""
    found = (Transcript(page, text) for page in PAGES for text in _BLOCK.findall(page.read_text()))
    return [it for it in found if it.inputs and not re.search(r"^\$ .*--device", it.text, re.MULTILINE)]


if __name__ == "__main__":
    for each in transcripts():
        each.page.write_text(each.page.read_text().replace(each.text, each.replayed()))
