"""Prints each kernel's coverage and executed instructions, without s_delay_alu and s_nop."""

import argparse
import re
from collections import Counter

from tests.equipment.bitsandbytes import BUILD, kernels
from tests.equipment.bitsandbytes.costs import costs


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.equipment.bitsandbytes", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that selects kernels")
    parser.add_argument("--build", default=BUILD)
    options, totals = parser.parse_args(), Counter()
    print(f"{'kernel':56}{'source':>18}{'translation':>18}{'vendor':>18}")
    for name in kernels(options.build):
        if re.search(options.pattern, str(name)):
            row = costs(name, options.build)
            totals.update({version: cost.without_hints for version, cost in row.items()})
            cells = (f"{cost.coverage:8.1%}{cost.without_hints:10,}" for cost in row.values())
            print(f"{name!s:56}{''.join(cells)}", flush=True)
    print(f"{'all':56}{''.join(f'{total:18,}' for total in totals.values())}")


main()
