"""The released version, taken from this repository's history, to show what it wrote and what it got wrong."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.equipment import judges
from tests.equipment.cache import cached_directory

COMMIT = "f781f29"
_REPOSITORY = Path(__file__).parents[2]
_TRANSLATE = """
import sys
from tests.equipment.translation import translation_product
sys.stdout.buffer.write(translation_product(sys.stdin.buffer.read(), *sys.argv[1:]).image)
"""


def tree():
    git = [judges.tool("git"), "-C", _REPOSITORY]
    if subprocess.run([*git, "cat-file", "-e", COMMIT], capture_output=True).returncode:
        pytest.skip(f"this copy of the repository lacks commit {COMMIT}")

    def fill(directory):
        archive = subprocess.run([*git, "archive", COMMIT], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)

    return cached_directory(f"released-{COMMIT}", fill)


def _python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(tree())}
    command = [sys.executable, "-P", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, env=environment, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


def fatpack(*arguments):
    """Its standard output. It must succeed."""
    return _python("-m", "fatpack", *arguments).decode()


def run(script, *arguments, input=b""):
    """The standard output of Python code that imports the released fatpack."""
    return _python("-c", script, *arguments, input=input)


def translate(image, target, partial=False):
    return run(_TRANSLATE, target, "partial" * partial, input=image)
