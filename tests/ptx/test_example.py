"""The example of docs/ptx.md, on the mock GPU."""

import sys
from pathlib import Path

import pytest

from tests.equipment import command, corpus, mock_gpu, ported
from tests.equipment.mock_gpu.build import hip_library
from tests.equipment.mock_gpu.emulation import emulate

EXAMPLE = Path(__file__).parents[2] / "examples" / "torchvision-nms.py"
# The mock driver is for one process, so the script's children must not inherit it.
STARTER = f"import os, runpy; del os.environ['LD_PRELOAD']; runpy.run_path({str(EXAMPLE)!r})"


@pytest.mark.slow
@pytest.mark.parametrize("gpu", ported.targets())
def test_it_suppresses_the_overlapping_boxes(gpu):
    environment = {"LD_LIBRARY_PATH": hip_library().parent, "PATH": Path(command.COMMAND).parent}
    # Without site-packages, since it needs only the standard library.
    script = [sys.executable, "-S", "-c", STARTER, corpus.archive("torchvision"), gpu]

    result = mock_gpu.run(script, gpu, execute=emulate, environment=environment)

    assert (result.status, result.stdout) == (0, "kept: [0, 2, 4]\n"), result.stderr
