"""Tries the stand-ins under HIP 6 and 7, and with hipBLAS, on the mock GPU.

    python -m tests.equipment.cuda_programs [--gpu GPU...] [--hip 6 7] [--check headers runtime products]

HIP 7, hipBLAS and their headers come from Debian suites that move, so no test can do this. Each line of
output is one check, and the exit code is 1 if any has a fault.
"""

import argparse
import itertools
import sys
import tempfile

from tests.equipment import cuda_programs, llama
from tests.equipment.cuda_programs import headers, samples, toolkit
from tests.equipment.llama import debian
from tests.equipment.llama.programs import LIBRARIES

_SUITES = {6: llama.SUITE, 7: llama.NEWER_SUITE}
_WITH_HEADERS = ("libamdhip64-dev", "libhipblas-dev", "libhipblas-common-dev")


def check_headers(hip, _):
    include = debian.unpacked(debian.archives(_SUITES[hip], _WITH_HEADERS, alone=True))
    yield "", headers.faults_against_hip(headers.of_hip(include / "usr" / "include", with_blas=True))


def _tried(program, gpus, run):
    with tempfile.TemporaryDirectory() as directory:
        ported = cuda_programs.port(program, gpus, directory)
        for gpu in gpus:
            yield gpu, samples.faults(run(ported, gpu), samples.parts(program))


def check_runtime(hip, gpus):
    def run(program, gpu):
        return cuda_programs.run(program, gpu, hip=hip)

    for release, per_thread in itertools.product(toolkit.RELEASES, (False, True)):
        for gpu, faults in _tried(samples.runtime(release, per_thread), gpus, run):
            yield f"CUDA {release}{', per thread' * per_thread}, {gpu}", faults


def check_products(hip, gpus):
    tree = cuda_programs.with_hipblas(hip)
    (kernels,) = (tree / LIBRARIES).glob("rocblas/*/library")
    built = [gpu for gpu in gpus if (kernels / f"TensileLibrary_lazy_{gpu}.dat").exists()]
    for gpu in sorted(set(gpus) - set(built)):
        print(f"products, HIP {hip}, {gpu}: not tried, as this rocBLAS has no code for it")

    def run(program, gpu):
        return cuda_programs.run(
            program, gpu, hip=hip, tree=tree, environment={"ROCBLAS_TENSILE_LIBPATH": kernels}
        )

    for release in toolkit.RELEASES if built else ():
        for gpu, faults in _tried(samples.products(release), built, run):
            yield f"CUDA {release}, {gpu}", faults


def main():
    checks = {"headers": check_headers, "runtime": check_runtime, "products": check_products}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpu", nargs="+", default=cuda_programs.GPUS)
    parser.add_argument("--hip", nargs="+", type=int, choices=_SUITES, default=_SUITES)
    parser.add_argument("--check", nargs="+", choices=checks, default=checks)
    options, has_failed = parser.parse_args(), False
    for name, hip in itertools.product(options.check, options.hip):
        for case, faults in checks[name](hip, options.gpu):
            print(f"{name}, HIP {hip}{', ' * bool(case)}{case}:", "\n  ".join(faults) or "right", flush=True)
            has_failed |= bool(faults)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
