"""Ports bitsandbytes' CUDA library, and checks each of its functions against numpy on the mock GPU."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from tests.equipment import cuda_programs
from tests.equipment.bitsandbytes import calls, cuda
from tests.equipment.command import fatpack
from tests.equipment.llama.programs import LIBRARIES

GPUS = ("gfx1030", "gfx1100", "gfx1201")
USUAL = f"^(?!.*({calls.USES_BLAS}|{calls.IS_TOO_LARGE}))"


def port(folder, gpus=GPUS, *options):
    fatpack("port", cuda.library(), ",".join(gpus), "--allow=vendor-licensed", "-o", folder, *options)
    return Path(folder, cuda.library().name)


def outcomes(library, gpu, pattern, tree=None):
    """Each call's failure or None, and the kernels that were launched. `tree` has HIP and hipBLAS."""
    environment = {"PYTHONPATH": ":".join([str(Path.cwd()), *sys.path])}
    if tree:
        (environment["ROCBLAS_TENSILE_LIBPATH"],) = (tree / LIBRARIES).glob("rocblas/*/library")
    arguments = "-m", calls.__name__, library, pattern
    result = cuda_programs.run(sys.executable, gpu, *arguments, tree=tree, environment=environment)
    assert result.status == 0, result.stdout[-1000:] + result.stderr
    lines = (line[line.index("[") :] for line in result.stdout.splitlines() if '["' in line)
    return dict(map(json.loads, lines)), {dispatch.kernel for dispatch in result.dispatches}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default=USUAL, help="of the calls; igemm needs hipBLAS")
    parser.add_argument("--gpu", nargs="+", default=GPUS)
    parser.add_argument(
        "--hip", nargs="+", choices=["pinned", "6", "7"], default=["pinned"], help="or Debian's"
    )
    options, has_failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder:
        library = port(folder, options.gpu)
        for hip, gpu in ((hip, gpu) for hip in options.hip for gpu in options.gpu):
            tree = None if hip == "pinned" else cuda_programs.with_hipblas(int(hip))
            found, kernels = outcomes(library, gpu, options.pattern, tree)
            failures = [f"  {name}: {failure}" for name, failure in found.items() if failure]
            summary = f"{len(failures)} of {len(found)} calls fail; they launch {len(kernels)} kernels"
            print(f"{gpu}, HIP {hip}: {summary}", *failures, sep="\n", flush=True)
            has_failed |= bool(failures) or not found
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
