"""Runs the same cases in two checkouts, and names each whose bytes, JSON, exit code or refusal differs.

The exit code is 0 if none does, 1 if one does or crashes, and 2 if a checkout cannot be run.
"""

import argparse
import re
import resource
import sys
from collections import Counter

from tests.guard import groups
from tests.guard.checkouts import REPOSITORY, Checkout, UnusableCheckout, exit_codes, folder_of
from tests.guard.differences import describe, differences

_MOST_DIFFERENCES = 8  # Of one case.


def _parser():
    parser = argparse.ArgumentParser("python -m tests.guard", description=__doc__)
    parser.add_argument("before", help="a commit, or a checkout's folder")
    parser.add_argument("after", nargs="?", default=REPOSITORY, help="the same; by default this checkout")
    sets = dict.fromkeys(name for group in groups.GROUPS for name in group.sets.split())
    names = ["all", *sets, *(group.name for group in groups.GROUPS)]
    parser.add_argument(
        "--only", nargs="+", choices=names, default=["default"], help="groups, or sets of them"
    )
    parser.add_argument("-k", dest="pattern", default="", help="only the cases whose names have this pattern")
    parser.add_argument("--ignore", nargs="+", default=[], metavar="FIELD", help="it is meant to differ")
    parser.add_argument("--show", type=int, default=5, metavar="N", help="cases of a group to explain")
    return parser


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _compare(group, cases, before, after, options):
    """Prints what differs, and returns how many cases do."""
    start = _cpu_seconds()
    old, new = (side.outcomes(group, cases) for side in (before, after))
    spent, count = _cpu_seconds() - start, 0
    for name in cases:
        found = list(differences(old[name], new[name], options.ignore))
        if not found and "crash" not in exit_codes(new[name]):
            continue
        count += 1
        fields = ", ".join(dict.fromkeys(str(path[0]) for path, _, _ in found))
        print(
            f"DIFFERS {group}: {name}  [{fields:.150}]" if found else f"CRASHES {group}: {name}: {new[name]}"
        )
        if count <= options.show:
            for line in (line for each in found[:_MOST_DIFFERENCES] for line in describe(*each)):
                print(f"    {line}")
            if found[_MOST_DIFFERENCES:]:
                print(f"    and {len(found) - _MOST_DIFFERENCES} more")
    codes = Counter(str(code) for outcome in new.values() for code in exit_codes(outcome))
    tally = ", ".join(f"{times} exit {code}" for code, times in sorted(codes.items()))
    print(f"{group}: {count} of {len(cases)} cases differ ({tally}; {spent:.0f} CPU-seconds)", flush=True)
    return count


def main(arguments=None):
    parser = _parser()
    options, counts = parser.parse_args(arguments), []
    try:
        before, after = Checkout(folder_of(options.before)), Checkout(folder_of(options.after))
        for group in groups.chosen(options.only):
            cases = {name: case for name, case in group.cases().items() if re.search(options.pattern, name)}
            if cases:
                counts.append(_compare(group.name, cases, before, after, options))
    except UnusableCheckout as error:
        parser.error(str(error))
    if not counts:
        parser.error(f"no case matches {options.pattern!r}")
    print(f"{sum(counts)} cases differ" if any(counts) else "nothing differs")
    return int(any(counts))


if __name__ == "__main__":
    sys.exit(main())
