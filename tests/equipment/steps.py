"""Print a function as it is after a step of its translation.

    python -m tests.equipment.steps IMAGE TARGET [--after STEP] [--function PATTERN]

IMAGE is a code object, as `fatpack extract` writes it. Without --after, the steps are listed.
"""

import argparse
import re
from pathlib import Path

from fatpack.core.model import Method, Waiver
from fatpack.core.target import Target
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.source import Source
from fatpack.recompile.recipe import Recipe
from fatpack.recompile.strategies.translate import translate


def listing(function):
    numbers = {block: number for number, block in enumerate(function.blocks)}
    yield f"{function.name}:"
    for block, number in numbers.items():
        yield f"block {number}:" + (f"  ; it may jump to block {numbers[block.jump]}" if block.jump else "")
        for each in block.code:
            yield f"    {each.text}" + "".join(f"  ; {note}" for note in sorted(map(str, each.notes)))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image", type=Path)
    parser.add_argument("target", type=Target.from_id)
    parser.add_argument("--after", metavar="STEP")
    parser.add_argument("--function", metavar="PATTERN", default="")
    options, steps = parser.parse_args(arguments), {}

    def watch(step, function):
        steps[step] = None
        if step == options.after and re.search(options.function, function.name):
            print(*listing(function), sep="\n")

    donor = read_code_object(Source.of_bytes(options.image.name, options.image.read_bytes()))
    translate(
        Recipe(Method.TRANSLATE, donor.target, options.target, True, frozenset([Waiver.PARTIAL])),
        donor,
        watch,
    )
    if options.after is None:
        print(*steps, sep="\n")
    elif options.after not in steps:
        parser.error(f"no step is called {options.after}; they are {', '.join(steps)}")


if __name__ == "__main__":
    main()
