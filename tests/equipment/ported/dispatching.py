"""Has AMD's HIP runtime launch every kernel of a port, and looks at what reaches the mock GPU."""

import json
import random
import sys
import tempfile
from pathlib import Path

from tests.equipment import mock_gpu

_CLIENT = Path(__file__).with_name("module_client.py")


def assert_dispatches_with(port, layouts):
    """Each kernel gets its arguments where `layouts` has them, from kernelParams and from `extra`."""
    generator = random.Random(0)
    buffers = {name: generator.randbytes(max(map(sum, layouts[name]), default=0)) for name in port.kernels}
    launches = [
        {
            "bundle": str(port.kernels[name]),
            "kernel": name,
            "arguments": _arguments(buffer, layouts[name]),
            "buffer": buffer.hex(),
        }
        for name, buffer in buffers.items()
    ]
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(launches, file)
        file.flush()
        result = mock_gpu.run([sys.executable, _CLIENT, file.name], port.target)
    assert result.status == 0, result.stderr
    assert [each.kernel for each in result.dispatches] == [name for name in port.kernels for _ in range(2)]
    for dispatch in result.dispatches:
        name = dispatch.kernel
        assert _arguments(dispatch.arguments, layouts[name]) == _arguments(buffers[name], layouts[name]), name
        assert dispatch.wave_size == 32, name


def _arguments(buffer, layout):
    return [buffer[offset : offset + size].hex() for offset, size in layout]
