"""Before gfx10, the code must leave some instructions between certain pairs. `s_nop` makes up the number.

The distances are those of LLVM's GCNHazardRecognizer.
"""

from __future__ import annotations

from functools import partial

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.hazards.distances import Ban, Timing, timing_of
from fatpack.recompile.amdgpu.program import (
    Block,
    Code,
    Function,
    Insertions,
    Place,
    lines_before,
    remembered,
)

_LONGEST_NOP = 8
_Bans = frozenset[tuple[Ban, int]]  # With the wait states that each has left.


def add_gcn_wait_states(function: Function) -> dict[Block, Insertions]:
    return _add_wait_states(function, is_gfx942=False)


def add_gfx942_wait_states(function: Function) -> dict[Block, Insertions]:
    """They include those of gfx9."""
    return _add_wait_states(function, is_gfx942=True)


def _add_wait_states(function: Function, is_gfx942: bool) -> dict[Block, Insertions]:
    roles = frozenset[int]().union(*[_timings(block.code, is_gfx942)[1] for block in function.blocks])
    return solve(function, _Bans(), partial(_scan, is_gfx942, roles))


@remembered
def _timings(code: Code, is_gfx942: bool) -> tuple[list[Timing], set[int]]:
    """With the roles in which the code uses registers. No other ban can be broken."""
    timings = [timing_of(each, is_gfx942) for each in code]
    return timings, set[int]().union(*[timing.uses for timing in timings])


@remembered
def _scan(is_gfx942: bool, roles: frozenset[int], code: Code, entering: _Bans) -> tuple[_Bans, Insertions]:
    remedies = []
    now, running = 0, list(entering)  # Each ban, with the time at which it ends.
    for index, (uses, exemptions, bans, duration) in enumerate(_timings(code, is_gfx942)[0]):
        if running:
            ready = now
            for ban, end in running:
                if end > ready and ban.registers & uses.get(ban.role, 0) and ban.exempt not in exemptions:
                    ready = end
            while now < ready:
                count = min(ready - now, _LONGEST_NOP)
                remedies.append((index, f"s_nop {count - 1}"))
                now += count
            now += duration
            running = [entry for entry in running if entry[1] > now]
        for ban in bans:
            if ban.role in roles:
                running.append((ban, now + ban.wait_states))
    return frozenset((ban, end - now) for ban, end in running), tuple(remedies)


def break_soft_clauses(function: Function) -> dict[Block, Insertions]:
    """With XNACK, consecutive memory instructions are replayed together, so none may overwrite a source."""
    remedies: dict[Place, str] = {}
    kind, reads, writes = None, 0, 0
    for block in function.blocks:
        for index, each in enumerate(block.code):
            opcode = each.opcode
            own = (
                "scalar" if opcode.is_smem else "vector" if opcode.is_vmem or opcode.controls_caches else None
            )
            if own is None or own != kind:
                reads = writes = 0
            elif writes and (not opcode.is_load or (writes | each.writes) & (reads | each.reads)):
                remedies[block, index] = "s_nop 0"
                reads = writes = 0
            kind, reads, writes = own, reads | each.reads, writes | each.writes
    return lines_before(remedies)
