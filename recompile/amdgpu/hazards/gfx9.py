"""Before gfx10, the code must leave some instructions between certain pairs. `s_nop` makes up the number.

The distances are those of LLVM's GCNHazardRecognizer. Each pass returns where it had to act.
"""

from __future__ import annotations

from fatpack.recompile.amdgpu.hazards.distances import Ban, Timing, timing_of
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.passes.remedies import Remedies, insert_remedies
from fatpack.recompile.amdgpu.program import Block, Function

_LONGEST_NOP = 8
_Bans = dict[Ban, int]  # With the wait states that each has left.


def add_gcn_wait_states(function: Function) -> list[Instruction]:
    return _add_wait_states(function, is_gfx942=False)


def add_gfx942_wait_states(function: Function) -> list[Instruction]:
    """They include those of gfx9."""
    return _add_wait_states(function, is_gfx942=True)


def _add_wait_states(function: Function, is_gfx942: bool) -> list[Instruction]:
    timings = _relevant({each: timing_of(each, is_gfx942) for each in set(function)})
    entering: dict[Block, _Bans] = {block: {} for block in function.blocks}
    remedies: dict[Block, Remedies] = {}
    pending = dict.fromkeys(reversed(function.blocks))
    while pending:
        block, _ = pending.popitem()
        bans, remedies[block] = _scan(block, entering[block], timings)
        for successor in block.successors:
            known = entering[successor]
            if longer := {ban: left for ban, left in bans.items() if left > known.get(ban, 0)}:
                known.update(longer)
                pending[successor] = None
    return insert_remedies(remedies)


def _relevant(timings: dict[Instruction, Timing]) -> dict[Instruction, Timing]:
    """Without the bans that nothing in the function could break."""
    uses: dict[int, int] = {}
    for timing in timings.values():
        for role, registers in timing.uses.items():
            uses[role] = uses.get(role, 0) | registers
    return {
        each: timing._replace(bans=tuple(ban for ban in timing.bans if ban.registers & uses.get(ban.role, 0)))
        if timing.bans
        else timing
        for each, timing in timings.items()
    }


def _scan(block: Block, entering: _Bans, timings: dict[Instruction, Timing]) -> tuple[_Bans, Remedies]:
    remedies: Remedies = []
    now, running = 0, list(entering.items())  # Each ban, with the time at which it ends.
    for index, each in enumerate(block.instructions):
        uses, exemptions, bans, duration = timings[each]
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
            running.append((ban, now + ban.wait_states))
    return {ban: end - now for ban, end in sorted(running, key=lambda entry: entry[1])}, remedies


def break_soft_clauses(function: Function) -> list[Instruction]:
    """With XNACK, consecutive memory instructions are replayed together, so none may overwrite a source."""
    remedies: dict[Block, Remedies] = {}
    kind, reads, writes = None, 0, 0
    for block in function.blocks:
        for index, each in enumerate(block.instructions):
            opcode = each.opcode
            own = (
                "scalar" if opcode.is_smem else "vector" if opcode.is_vmem or opcode.controls_caches else None
            )
            if own is None or own != kind:
                reads = writes = 0
            elif writes and (not opcode.is_load or (writes | each.writes) & (reads | each.reads)):
                remedies.setdefault(block, []).append((index, "s_nop 0"))
                reads = writes = 0
            kind, reads, writes = own, reads | each.reads, writes | each.writes
    return insert_remedies(remedies)
