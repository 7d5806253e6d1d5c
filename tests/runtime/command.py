import sys
from pathlib import Path

from tests.equipment import judges


def fatpack(*arguments):
    """The installed command's standard output. It must succeed."""
    return judges.run(str(Path(sys.executable).with_name("fatpack")), *arguments)
