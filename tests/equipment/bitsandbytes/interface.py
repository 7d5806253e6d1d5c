"""Ports bitsandbytes' CUDA library, and checks each of its functions against numpy on the mock GPU."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from tests.equipment import llama, mock_gpu
from tests.equipment.bitsandbytes import calls, cuda
from tests.equipment.command import fatpack
from tests.equipment.llama.programs import LIBRARIES, on_newer_hip
from tests.equipment.mock_gpu.emulation import emulate

GPUS = ("gfx1030", "gfx1100", "gfx1201")
WITHOUT_BLAS = f"^(?!.*{calls.USES_BLAS})"


def port(folder, gpus=GPUS):
    fatpack("port", cuda.library(), ",".join(gpus), "--allow=vendor-licensed", "-o", folder)
    return Path(folder, cuda.library().name)


def outcomes(library, gpu, pattern, hip=None):
    """Each call's failure or None, and the kernels that were launched.

    `hip` is a tree of Debian's, whose runtime then takes the place of the tests' own.
    """
    command = [sys.executable, "-m", calls.__name__, library, pattern]
    options = {"execute": emulate, "environment": {"PYTHONPATH": ":".join([str(Path.cwd()), *sys.path])}}
    if hip:
        options["environment"]["ROCBLAS_TENSILE_LIBPATH"] = next(
            (llama.tree() / LIBRARIES).glob("rocblas/*/library")
        )
        result = on_newer_hip(hip, command, gpu, llama.tree() / LIBRARIES, **options)
    else:
        result = mock_gpu.run(command, gpu, **options)
    assert result.status == 0, result.stdout[-1000:] + result.stderr
    lines = (line[line.index("[") :] for line in result.stdout.splitlines() if '["' in line)
    return dict(map(json.loads, lines)), {dispatch.kernel for dispatch in result.dispatches}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default=WITHOUT_BLAS, help="of the calls; igemm needs hipBLAS")
    parser.add_argument("--gpu", nargs="+", default=GPUS)
    parser.add_argument(
        "--hip", nargs="+", choices=["pinned", "6", "7"], default=["pinned"], help="or Debian's"
    )
    options, has_failed = parser.parse_args(), False
    trees = {"pinned": lambda: None, "6": llama.tree, "7": llama.newer_hip}
    with tempfile.TemporaryDirectory() as folder:
        library = port(folder, options.gpu)
        for hip, gpu in ((hip, gpu) for hip in options.hip for gpu in options.gpu):
            found, kernels = outcomes(library, gpu, options.pattern, trees[hip]())
            failures = [f"  {name}: {failure}" for name, failure in found.items() if failure]
            summary = f"{len(failures)} of {len(found)} calls fail; they launch {len(kernels)} kernels"
            print(f"{gpu}, HIP {hip}: {summary}", *failures, sep="\n", flush=True)
            has_failed |= bool(failures) or not found
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
