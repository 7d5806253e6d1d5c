"""Calls a rocRAND library on the mock GPU."""

import json
import sys
from dataclasses import asdict, dataclass

import numpy as np

from tests.equipment import mock_gpu, rocrand_client

SUCCESS = 0
LAUNCH_FAILURE = 107


@dataclass(frozen=True)
class Request:
    generator: str = "philox"
    distribution: str = ""  # Plain `rocrand_generate`.
    count: int = 1024
    seed: int = 0
    offset: int = 0  # Numbers to skip.
    misalignment: int = 0  # Results between the start of the buffer and the output.


@dataclass(frozen=True)
class Reply:
    status: int
    output: bytes

    @property
    def words(self):
        return np.frombuffer(self.output, "<u4").tolist()


def generate(library, gpu, requests, **options):
    """A reply to each request, and all the dispatches. The options are those of `mock_gpu.run`."""
    command = [
        sys.executable,
        "-I",
        rocrand_client.__file__,
        library,
        json.dumps(list(map(asdict, requests))),
    ]
    result = mock_gpu.run(command, gpu, **{"environment": mock_gpu.dependencies(library), **options})
    assert result.status == 0, result.stderr
    lines = map(str.split, result.stdout.splitlines())
    return [Reply(int(status), bytes.fromhex(output)) for status, output in lines], result.dispatches
