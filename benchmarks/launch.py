"""Time a kernel's launch through the stand-in for CUDA's runtime, beside one straight through HIP.

    .venv/bin/python -m benchmarks.launch [--hip 7]

One ported program makes both, in alternating batches, on the mock GPU. A queued launch includes the mock
driver's doorbell. One that is captured into a graph reaches no driver, and so is the least that HIP does.
A time is the first decile of its batches, since other work only adds to it.
The exit status is 1 if a goal is missed.
"""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict

from tests.equipment import cuda_programs

GPU, MAX_RATIO = "gfx1100", 1.1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hip", type=int, choices=(6, 7), default=6)
    hip = parser.parse_args().hip
    with tempfile.TemporaryDirectory() as directory:
        program = cuda_programs.port(
            cuda_programs.build(cuda_programs.HERE / "launches.cu"), [GPU], directory
        )
        result = cuda_programs.run(program, GPU, hip=hip, execute=None)
    if result.status:
        sys.exit(f"the program failed:\n{result.stderr}")
    batches, worst = defaultdict(list), 0
    for kind, shared, ours, theirs in map(str.split, result.stdout.splitlines()):
        batches[kind, shared].append((float(ours), float(theirs)))
    print(f"{'launch':10}{'shared':>8}{'stand-in ns':>13}{'HIP ns':>9}{'ratio':>7}")
    for (kind, shared), rows in batches.items():
        ours, theirs = (statistics.quantiles(times, n=10)[0] for times in zip(*rows, strict=True))
        ratio = ours / theirs
        print(f"{kind:10}{shared:>8}{ours:13.0f}{theirs:9.0f}{ratio:7.2f}{', missed' * (ratio > MAX_RATIO)}")
        worst = max(worst, ratio)
    return int(worst > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
