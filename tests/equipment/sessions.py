"""A command in a session of its own, by which every process that it starts can be found."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.equipment import judges

PATIENCE = 30  # Seconds, for what takes a fraction of one.
_STAND_IN = '#!/bin/sh\ncase "$*" in\n  {pattern}) sleep 600 ;;\n  *) exec {real} "$@" ;;\nesac\n'


def _heed_signals():
    """Tests that were started with `&` ignore the first, and with `nohup` the second."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Session:
    def __init__(self, command, temporary, variables=(), **options):
        """`temporary` becomes its TMPDIR."""
        temporary.mkdir(exist_ok=True)
        self.process = subprocess.Popen(
            [*map(str, command)],
            env=os.environ | {"TMPDIR": str(temporary)} | dict(variables),
            start_new_session=True,
            preexec_fn=_heed_signals,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            for number in self.members():
                with suppress(ProcessLookupError):
                    os.kill(number, signal.SIGKILL)

    def members(self):
        """The command lines of those that are alive, by their process IDs."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                state, _, _, session = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
                if int(session) == self.process.pid and state not in "ZX":
                    found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
        return found

    def wait_for(self, words):
        """The ID of a process that has these words in its command line."""

        def find():
            assert self.process.poll() is None, self.process.communicate()
            return next((number for number, line in self.members().items() if words in line), None)

        return eventually(find)

    def send(self, number, to_group=False):
        (os.killpg if to_group else os.kill)(self.process.pid, number)

    def end(self):
        """Its exit status as a shell gives it, and its output. Nothing that it started may be left."""
        output, errors = self.process.communicate(timeout=PATIENCE)
        eventually(lambda: not self.members())
        assert "Traceback" not in errors, errors
        code = self.process.returncode
        return (128 - code if code < 0 else code), output


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def command_after(preparation):
    """The command, in a process in which some Python code has run first."""
    start = "import sys\nfrom fatpack.cli import main\nsys.exit(main())"
    return [sys.executable, "-P", "-c", f"{preparation}\n{start}"]


def hanging_ptxas(folder):
    """The variables with which fatpack prefers, for PTX 9, a ptxas whose own child sleeps."""
    _stand_in(folder / "bin/ptxas", "-arch*", judges.nvidia_tool("ptxas"))
    return {"CUDA_HOME": str(folder)}


def hanging_spirv_translator(folder):
    _stand_in(folder / "bin/llvm-spirv-22", "-r*", judges.spirv_translator())
    return {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}


def hanging_workers(folder):
    """Python code after which they sleep."""
    _stand_in(folder / "python", "*", sys.executable)
    return f"import sys; sys.executable = {str(folder / 'python')!r}"


def _stand_in(path, pattern, real):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_STAND_IN.format(pattern=pattern, real=real))
    path.chmod(0o755)
