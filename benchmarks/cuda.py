"""Time fatpack's CUDA work beside NVIDIA's own tools.

    .venv/bin/python -m benchmarks.cuda [--runs N] [--jobs N]

The exit status is 1 if a goal is missed.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fatpack
from benchmarks.timing import FATPACK, HEADING, Contest, run_contest
from fatpack.core.target import Target
from fatpack.recompile.toolchain import ptxas
from tests.equipment import corpus, cuda_builds
from tests.equipment.cache import ROOT

TARGET, PTX_VERSION = "sm_120", (7, 8)  # For bitsandbytes' CUDA 11.8 build, which is -rdc.


def compile_contest(library, directory, jobs):
    """The rival gets the PTX already extracted, the largest first, and writes no library."""
    images = fatpack.extract(library, directory).files[0].images
    modules = sorted((each for each in images if each.kind == "ptx"), key=lambda each: -each.size)
    assembler = ptxas.choose(Target(TARGET), PTX_VERSION, may_be_older=False).path
    names = shlex.join(Path(each.path).name for each in modules)
    one = f"{shlex.quote(assembler)} -arch={TARGET} --compile-only {shlex.quote(directory)}/% -o %.cubin"
    ours = [FATPACK, "add-target", "in.so", TARGET, "-o", "out.so", "--no-cache", f"-j{jobs}"]
    rival = ["sh", "-c", f"printf '%s\\n' {names} | xargs -P{jobs} -I% {one}"]
    return Contest("add-target", ours, "ptxas", rival, 1.15, max_megabytes=1000)


def time_each(libraries, extract):
    with tempfile.TemporaryDirectory(dir=ROOT) as directory:
        os.sync()
        start = time.perf_counter()
        for library in libraries:
            extract(library, directory)
        return time.perf_counter() - start


def with_cuobjdump(library, directory):
    command = [cuda_builds.cuobjdump_for(library), "-all", "-xelf", "all", library]
    subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, check=True)


def compare_extraction(runs):
    """fatpack runs in this process, so that Python's start is left out. It writes the PTX too."""
    libraries = [corpus.file(*each) for each in cuda_builds.CORPUS]
    rounds = [
        [time_each(libraries, each) for each in (fatpack.extract, with_cuobjdump)] for _ in range(runs + 1)
    ]
    ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
    print(f"extract, {len(libraries)} libraries: fatpack {ours:.2f} s, cuobjdump {theirs:.2f} s")
    print(f"  {ours / theirs:.2f}x; goal at most 1x: {'met' if ours <= theirs else 'MISSED'}")
    return ours <= theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments, library = parser.parse_args(), corpus.file("bitsandbytes", "*cuda118.so")
    print(HEADING)
    with tempfile.TemporaryDirectory() as directory:
        met = run_contest(compile_contest(library, directory, arguments.jobs), library, arguments.runs)
    return 0 if compare_extraction(arguments.runs) and met else 1


if __name__ == "__main__":
    sys.exit(main())
