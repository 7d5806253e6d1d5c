"""The installed `fatpack` command."""

import json
import subprocess
import sys
from pathlib import Path

from tests.equipment import judges

COMMAND = str(Path(sys.executable).with_name("fatpack"))


def fatpack(*arguments):
    """Its standard output. It must succeed."""
    return judges.run(COMMAND, *arguments)


def report(*arguments, exit_code=0, **options):
    """What it prints under --json."""
    result = subprocess.run(
        [COMMAND, *map(str, arguments), "--json"], capture_output=True, text=True, **options
    )
    assert result.returncode == exit_code, result.stderr
    assert "Traceback" not in result.stderr
    answer = json.loads(result.stdout)
    assert answer["schema"] == 1 and {"status", "problems", "files"} <= answer.keys()
    return answer


def problems(answer):
    return {problem["code"]: problem["message"] for problem in answer["problems"]}
