"""Time the rewriting of a wheel beside `wheel unpack` and `wheel pack`, and measure what pruning saves.

    .venv/bin/python -m benchmarks.packages [--runs N] [--only speed|sizes]

The exit status is 1 if a goal is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import fatpack
from benchmarks.timing import FATPACK, HEADING, Contest, run_contest
from tests.equipment import corpus

WHEEL = str(Path(sys.executable).with_name("wheel"))
REWRITES = {
    "bitsandbytes": ["add-target", "-t", "gfx1031"],
    "cyllama-rocm": ["add-target", "-t", "gfx1101"],
}
PRUNED = {"bitsandbytes": "gfx1100,sm_89", "pyg-lib-rocm": "gfx1100", "torchvision": "sm_89"}


def speed(runs):
    print(HEADING)
    for name, arguments in REWRITES.items():
        wheel = corpus.archive(name)
        ours = [FATPACK, *arguments, str(wheel), "-w", "out"]
        theirs = ["sh", "-c", f"{WHEEL} unpack {wheel} -d tree && {WHEEL} pack tree/*"]
        print(name)
        yield run_contest(Contest(arguments[0], ours, "wheel unpack and pack", theirs, 1), wheel, runs)


def sizes():
    print("| Wheel | For | As shipped | Pruned | Without PTX | And compressed |\n|---|---|---|---|---|---|")
    steps = [{}, {"ptx": "none"}, {"ptx": "none", "compress": True}]
    for name, gpus in PRUNED.items():
        counts = [corpus.archive(name).stat().st_size]
        for step in steps:
            with tempfile.TemporaryDirectory() as directory:
                settings = fatpack.Settings((gpus,), prune=True, **step)
                counts.append(
                    fatpack.apply(corpus.archive(name), settings, output=directory).outputs[0].new_size
                )
        print(f"| {name} | {gpus.replace(',', ', ')} |", *(f"{count / 1e6:.1f} MB |" for count in counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=["speed", "sizes"])
    arguments = parser.parse_args()
    if arguments.only != "speed":
        sizes()
    return int(arguments.only != "sizes" and not all(list(speed(arguments.runs))))


if __name__ == "__main__":
    sys.exit(main())
