"""A real Dask cluster on loopback, started as a user starts one."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import distributed

DASK = str(Path(sys.executable).with_name("dask"))
LOCAL = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
PATIENCE_SECONDS = 120


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the cluster never got there"
        time.sleep(0.02)
    return result


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.workers = folder, {}

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            contact = self.folder / "scheduler.json"
            self._start("scheduler", "--port=0", f"--scheduler-file={contact}")
            wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
            self.address = json.loads(contact.read_text())["address"]
            self.client = self.enter_context(distributed.Client(self.address, set_as_default=False))
            on_failure.pop_all()
        return self

    def add_worker(self, **variables):
        """Returns its address."""
        options = ["--no-nanny", "--nthreads=1", f"--local-directory={self.folder}"]
        process = self._start("worker", self.address, *options, **variables)
        (address,) = wait_for(lambda: self.client.nthreads().keys() - self.workers.keys())
        self.workers[address] = process
        return address

    def kill(self, address):
        _kill(self.workers[address])

    def _start(self, *arguments, **variables):
        options = {"stderr": subprocess.DEVNULL, "start_new_session": True, "cwd": self.folder}
        process = subprocess.Popen([DASK, *arguments, *LOCAL], env=os.environ | variables, **options)
        self.callback(_kill, process)
        return process


def _kill(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
