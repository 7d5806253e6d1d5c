"""Time the rewriting of packages beside their own tools, and measure what pruning saves.

    .venv/bin/python -m benchmarks.packages [--runs N] [--only speed|containers|sizes] [--suffix .zip ...]

The exit status is 1 if a goal is missed.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import fatpack
from benchmarks.timing import FATPACK, HEADING, Contest, measure, run_contest, typical
from tests.equipment import corpus
from tests.equipment.cache import ROOT, cached_directory

WHEEL = str(Path(sys.executable).with_name("wheel"))
REWRITES = {
    "bitsandbytes": ["add-target", "-t", "gfx1031"],
    "cyllama-rocm": ["add-target", "-t", "gfx1101"],
}
PRUNED = {"bitsandbytes": "gfx1100,sm_89", "pyg-lib-rocm": "gfx1100", "torchvision": "sm_89"}
CPH, STEM = str(Path(sys.executable).with_name("cph")), "demo-1.0-0"
_TAR = "tar -xf {input} -C tree", "tar -caf {output} -C tree ."
_CPH = (
    f"{CPH} extract {{input}} --dest tree",
    f"{CPH} create tree {{output.name}} --out-folder {{output.parent}}",
)
# How each one's own tool unpacks and packs it, at its default settings.
CONTAINERS = {
    f"{STEM}.conda": _CPH,
    f"{STEM}.tar.bz2": _CPH,
    "release.zip": ("unzip -q {input} -d tree", "cd tree && zip -qry {output} ."),
    **{f"release.tar{suffix}": _TAR for suffix in ("", ".gz", ".bz2", ".xz", ".zst")},
}


def speed(runs):
    print(HEADING)
    for name, arguments in REWRITES.items():
        wheel = corpus.archive(name)
        ours = [FATPACK, *arguments, str(wheel), "-w", "out"]
        theirs = ["sh", "-c", f"{WHEEL} unpack {wheel} -d tree && {WHEEL} pack tree/*"]
        print(name)
        yield run_contest(Contest(arguments[0], ours, "wheel unpack and pack", theirs, 1), wheel, runs)


def containers(runs, suffixes):
    """bitsandbytes' files, in each container. The peer changes nothing, so the change is timed alone too."""
    tree, ours = corpus.tree("bitsandbytes"), [FATPACK, *REWRITES["bitsandbytes"]]
    alone = typical([measure([*ours, str(tree), "-o", "out"], tree) for _ in range(runs + 1)][1:])
    print(f"The change alone, from a directory to a copy: {_times(alone)}\n")
    print("| Container | Its size | fatpack | Size | Peer | Size | Ratio |\n|---|---|---|---|---|---|---|")
    for name in (it for it in CONTAINERS if it.endswith(tuple(suffixes))):
        with tempfile.TemporaryDirectory(dir=ROOT) as scratch:
            input, output = _container(name, tree), Path(scratch, name)
            theirs = " && ".join(["mkdir tree", *CONTAINERS[name]]).format(input=input, output=output)
            cells, seconds = [name.removeprefix("release"), _size(input)], []
            for command in ([*ours, str(input), "-o", str(output)], ["sh", "-c", theirs]):
                fresh = {"before": lambda _, output=output: output.unlink(missing_ok=True)}
                sample = typical([measure(command, input, **fresh) for _ in range(runs)])
                cells, seconds = [*cells, _times(sample), _size(output)], [*seconds, sample.seconds]
        print("|", " | ".join(cells), f"| {seconds[0] / seconds[1]:.2f} |", flush=True)
        yield seconds[0] <= seconds[1]


def _container(name, tree):
    def fill(directory):
        copy = shutil.copytree(tree, directory / "tree")
        if name.startswith(STEM):  # In a child, since it imports pytest and a peak of memory is inherited.
            code = "import pathlib, sys, tests.equipment.containers as it"
            code += "; it.describe_for_conda(pathlib.Path(sys.argv[1]))"
            subprocess.run([sys.executable, "-c", code, copy], check=True)
        pack = CONTAINERS[name][1].format(output=directory / name)
        subprocess.run(pack, shell=True, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        shutil.rmtree(copy)

    return cached_directory(f"{tree.name}-as-{name}", fill) / name


def _times(sample):
    return f"{sample.seconds:.1f} s ({sample.cpu_seconds:.1f} s of CPU), {sample.megabytes:.0f} MB"


def _size(path):
    return f"{path.stat().st_size / 1e6:.1f} MB"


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
    parser.add_argument("--only", choices=["speed", "containers", "sizes"])
    parser.add_argument("--suffix", nargs="+", default=[""], help="time only these containers")
    arguments = parser.parse_args()
    goals = []
    if arguments.only in (None, "sizes"):
        sizes()
    if arguments.only in (None, "speed"):
        goals += speed(arguments.runs)
    if arguments.only in (None, "containers"):
        goals += containers(arguments.runs, arguments.suffix)
    return int(not all(goals))


if __name__ == "__main__":
    sys.exit(main())
