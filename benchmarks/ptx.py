"""Measure the compiler from PTX: its time beside ptxas, and its code beside the vendor's gfx1100 build.

    .venv/bin/python -m benchmarks.ptx time [--runs N] [--jobs N]
    .venv/bin/python -m benchmarks.ptx code [--each] [--mnemonics N] [PATTERN]

Instructions are counted in the emulator, without s_delay_alu and s_nop. They are no measure of time.
The exit status is 1 if a goal is missed.
"""

import argparse
import os
import re
import shlex
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import fatpack
from benchmarks.timing import FATPACK, HEADING, Contest, run_contest
from tests.equipment import corpus, counting, judges
from tests.equipment.bitsandbytes import Variant, cuda, images, kernels, run

TARGET = "gfx1100"
MAX_TIME_RATIO, MAX_INSTRUCTION_RATIO = 2.0, 1.3


def compile_contest(name, library, directory, jobs, *ptxas_options):
    """The rival gets the PTX already extracted, the largest first."""
    extracted = fatpack.extract(library, directory).files[0].images
    modules = sorted((each for each in extracted if each.kind == "ptx"), key=lambda each: -each.size)
    names = shlex.join(Path(each.path).name for each in modules)
    assembler = shlex.join([judges.nvidia_tool("ptxas"), "-arch=sm_120", *ptxas_options])
    one = f"{assembler} {shlex.quote(directory)}/% -o %.cubin"
    ours = [FATPACK, "add-target", "in.so", TARGET, "-o", "out", "--no-cache", f"-j{jobs}"]
    rival = ["sh", "-c", f"printf '%s\\n' {names} | xargs -P{jobs} -I% {one}"]
    return Contest(name, ours, "ptxas", rival, MAX_TIME_RATIO, max_megabytes=1000, by_cpu_time=True)


def compare_time(options):
    print(HEADING)
    met = []
    for name, library, *ptxas_options in (
        ("torchvision", corpus.file("torchvision", "_C_stable.so")),
        ("bitsandbytes", cuda.library(), "--compile-only"),  # It was built with -rdc.
    ):
        with tempfile.TemporaryDirectory() as directory:
            contest = compile_contest(name, library, directory, options.jobs, *ptxas_options)
            met.append(run_contest(contest, library, options.runs))
    return all(met)


def executed(image, name):
    return sum((run(image, name, variant).executed for variant in Variant), Counter())


def totals(measurements):
    return [sum(column, Counter()) for column in zip(*measurements, strict=True)]


def ratio(ours, vendors):
    return counting.work(ours) / counting.work(vendors)


def row(label, measurements, mnemonic_count):
    ours, vendors = totals(measurements)
    excess = Counter({key: count for key, count in (ours - vendors).items() if counting.work({key: count})})
    cells = [
        label,
        str(len(measurements)),
        f"{counting.work(ours):,}",
        f"{counting.work(vendors):,}",
        f"{ratio(ours, vendors):.2f}",
        f"{max(ratio(*each) for each in measurements):.2f}",
        ", ".join(f"`{key}` {count:,}" for key, count in excess.most_common(mnemonic_count)),
    ]
    return f"| {' | '.join(cells)} |"


def compare_code(options):
    groups = defaultdict(list)
    for name, index in kernels().items():
        if re.search(options.pattern, str(name)):
            pair = executed(*cuda.counterpart(name, TARGET)), executed(images(TARGET)[index], name)
            groups[str(name) if options.each else name.family].append(pair)
    groups["all"] = [each for group in groups.values() for each in group]
    print(
        "| Kernel | Count | From PTX | Vendor | Ratio | Worst kernel | Most in excess |\n" + "|---" * 7 + "|"
    )
    for label, group in groups.items():
        print(row(label, group, options.mnemonics))
    met = ratio(*totals(groups["all"])) <= MAX_INSTRUCTION_RATIO
    print(f"\nGoal at most {MAX_INSTRUCTION_RATIO}x in all: {'met' if met else 'MISSED'}")
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    time = commands.add_parser("time", help="compile time, beside ptxas")
    time.add_argument("--runs", type=int, default=3)
    time.add_argument("--jobs", type=int, default=os.cpu_count())
    time.set_defaults(compare=compare_time)
    code = commands.add_parser("code", help="executed instructions, beside the vendor's build")
    code.add_argument("pattern", nargs="?", default="", help="a regular expression that selects kernels")
    code.add_argument("--each", action="store_true", help="a row for each kernel, not each family")
    code.add_argument("--mnemonics", type=int, default=3, help="how many of those in excess to list")
    code.set_defaults(compare=compare_code)
    options = parser.parse_args()
    return 0 if options.compare(options) else 1


if __name__ == "__main__":
    sys.exit(main())
