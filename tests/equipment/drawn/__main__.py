"""Translates drawn kernels on every route. Exits with 1 on any fault, or if 2% are refused."""

import argparse
import os
import sys
from pathlib import Path

from tests.equipment import hazards
from tests.equipment.drawn import campaign, report
from tests.equipment.drawn.cases import draw_case
from tests.equipment.drawn.judging import judge
from tests.equipment.drawn.routes import processors_left_out

COMMAND = "python -m tests.equipment.drawn"
_PROGRESS_STEP = 250


def _options(arguments):
    parser = argparse.ArgumentParser(COMMAND, description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100, help="how many translations (default: 100)")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--replay", type=int, metavar="CASE", help="judge only this case of the seed")
    parser.add_argument(
        "--keep", type=Path, metavar="DIRECTORY", help="write the replayed case's files there"
    )
    options = parser.parse_args(arguments)
    if options.keep and options.replay is None:
        parser.error("--keep needs --replay")
    if min(options.count, options.jobs) < 1:
        parser.error("--count and --jobs must be at least 1")
    return options


def _replay(options):
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    outcomes = judge(draw_case(options.seed, options.replay), keep=options.keep)
    print(*map(report.describe, outcomes), sep="\n")
    return outcomes


def _run(options):
    hazards.runner()
    outcomes = []
    for outcome in campaign.outcomes(options.seed, options.count, options.jobs, judge):
        outcomes.append(outcome)
        if outcome.faults:
            print(report.describe(outcome), flush=True)
        if len(outcomes) % _PROGRESS_STEP == 0:
            print(f"{len(outcomes)} judged", file=sys.stderr)
    print(f"\n{report.summary(outcomes)}\n")
    if left_out := processors_left_out():
        print(f"Left out, since the judges' LLVM does not know them: {', '.join(sorted(left_out))}.")
    kernels, seconds = len({outcome.number for outcome in outcomes}), sum(os.times()[:4])
    print(f"{kernels} kernels, {seconds:.0f} CPU-seconds.")
    print(f"To see one: {COMMAND} --seed {options.seed} --replay CASE --keep DIRECTORY")
    return outcomes


def main(arguments=None):
    options = _options(arguments)
    failures = report.failures(_run(options) if options.replay is None else _replay(options))
    if failures:
        print(f"Failed: {'; '.join(failures)}.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
