"""Draws a HIP kernel that has no undefined behaviour and no race.

Each work-item computes on variables and arrays of its own, and leaves them in its record of the output. It
meets the others only at barriers, in operations across lanes, and in atomic operations that commute.
"""

from tests.equipment.drawn.grammar import atomics, calls, control, lanes, memory, pressure
from tests.equipment.drawn.grammar.program import Draft, Program
from tests.equipment.drawn.grammar.scope import Scope

__all__ = ["Program", "draw_program"]

# A kernel has only some of these, so that each is dense where it appears. The number is its chance.
_THEMES = (
    (control.STATEMENTS, 0.8),
    (memory.STATEMENTS, 0.6),
    (lanes.STATEMENTS, 0.4),
    (atomics.STATEMENTS, 0.3),
    (calls.STATEMENTS, 0.3),
)


def draw_program(random, build):
    statements = {control.assignment: 6}
    for theme, chance in _THEMES:
        statements |= theme if random.random() < chance else {}
    # A statement is several times as long without optimisation.
    size = random.randint(2, 4) if build.level == "0" else random.randint(5, 10)
    draft = Draft(random, build, statements, size, needs_whole_waves=lanes.across_lanes in statements)
    kernel = Scope(draft, is_kernel=True)
    body = kernel.remaining_statements()
    pressure.perhaps_apply(kernel, share=0.25)
    return draft.finish(kernel.enclose(body))
