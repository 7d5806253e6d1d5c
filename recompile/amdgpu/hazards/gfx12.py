"""Waits for the hazards that gfx12 does not interlock. Each pass returns where it had to act."""

from __future__ import annotations

from functools import cache

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.registers import SCALARS, SGPRS, TTMPS, VCC, registers_in
from fatpack.recompile.amdgpu.isa.waits import MEMORY_WAITS, counts_waited_for, drain, drains
from fatpack.recompile.amdgpu.passes.remedies import Remedies, insert_remedies
from fatpack.recompile.amdgpu.program import Block, Function

_WATCHED = SGPRS | VCC | TTMPS
_EVEN = SCALARS // 3
# A state has the registers with a pending scalar write, and this far above them those with a vector write.
_BY_VALU = SCALARS.bit_length()
_COUNTERS = {"sa_sdst": SCALARS, "va_sdst": (SCALARS & ~VCC) << _BY_VALU, "va_vcc": VCC << _BY_VALU}


def wait_for_sgpr_writes(function: Function) -> list[Instruction]:
    """AMDGPUWaitSGPRHazards: once a VALU has read a pair of SGPRs, an ALU's writes to it arrive late."""
    distinct = set(function)
    arming = {each: _pairs_armed_by(each) for each in distinct}
    clearing = {each: _cleared_by(each) for each in distinct}

    def arm(block: Block, armed: int) -> tuple[int, int]:
        after = armed
        for each in block.instructions:
            after |= arming[each]
        return after, armed

    armed_before = solve(function, 0 if function.kernel else _WATCHED, arm)

    def scan(block: Block, pending: int) -> tuple[int, Remedies]:
        armed, remedies = armed_before[block], []
        for index, each in enumerate(block.instructions):
            opcode = each.opcode
            if pending:
                pending &= ~clearing[each]
                if late := pending & _awaited_by(each, armed):
                    late |= (
                        pending & SCALARS
                    )  # Those take a cycle or two, and would need a wait of their own.
                    line, cleared = _remedy(tuple(name for name, its in _COUNTERS.items() if its & late))
                    remedies.append((index, line))
                    pending &= ~cleared
                if opcode.is_salu and (read := each.reads & armed):  # The scalar unit waits by itself.
                    pending &= ~_COUNTERS["va_sdst"] if read & ~VCC else -1
                    pending &= ~_COUNTERS["va_vcc"] if read & VCC else -1
            armed |= arming[each]
            if (written := each.writes & armed) and (opcode.is_salu or opcode.is_valu):
                if written & VCC:  # Only its last writer counts.
                    written, pending = written | VCC, pending & ~(VCC | VCC << _BY_VALU)
                pending |= written << _BY_VALU if opcode.is_valu else written
        return pending, remedies

    return insert_remedies(solve(function, 0, scan))


def _pairs_armed_by(each: Instruction) -> int:
    if each.opcode.is_call:
        return _WATCHED
    read = each.reads & _WATCHED if each.opcode.is_valu else 0
    return ((read | read >> 1) & _EVEN) * 3


def _cleared_by(each: Instruction) -> int:
    if each.opcode.is_smem or (each.opcode.is_vmem and each.name.startswith("buffer_")):
        return -1
    return (
        sum(its for name, its in _COUNTERS.items() if drains(each.text, name)) if each.opcode.is_salu else 0
    )


def _awaited_by(each: Instruction, armed: int) -> int:
    if each.opcode.is_valu:
        return (read := each.reads & armed) | read << _BY_VALU
    if each.name in ("s_swappc_b64", "s_setpc_b64"):  # The code there knows nothing of these writes.
        return -1
    return each.reads & armed if each.opcode.is_salu else 0


@cache
def _remedy(counters: tuple[str, ...]) -> tuple[str, int]:
    return drain(*counters, mnemonic="s_wait_alu"), sum(map(_COUNTERS.__getitem__, counters))


def wait_between_loads_of_one_register(function: Function) -> list[Instruction]:
    """On gfx12, and with flat loads, the earlier of two loads may be the last to write."""

    def scan(block: Block, loading: int) -> tuple[int, Remedies]:
        remedies = []
        for index, each in enumerate(block.instructions):
            if each.opcode.is_vmem:
                loading &= ~(each.reads & ~each.writes)
                if loading & each.writes:
                    remedies.append((index, "s_waitcnt vmcnt(0)"))
                    loading = 0
                loading |= each.writes
            elif loading:  # The code has waited for whatever it uses.
                is_drained = each.name in MEMORY_WAITS and counts_waited_for(each.text).get("vmcnt") == 0
                loading = 0 if is_drained else loading & ~(each.reads | each.writes)
        return loading, remedies

    return insert_remedies(solve(function, 0, scan))


def separate_matrix_products(function: Function) -> list[Instruction]:
    """A VALU must come between a WMMA and another that has its result as a factor."""

    def scan(block: Block, fresh: int) -> tuple[int, Remedies]:
        remedies = []
        for index, each in enumerate(block.instructions):
            if each in products and fresh & registers_in(" ".join(each.operands[1:3])):
                remedies.append((index, "v_nop"))
            if each.opcode.is_valu:
                fresh = each.writes if each in products else 0
        return fresh, remedies

    products = {each for each in set(function) if each.name.startswith("v_wmma_")}
    return insert_remedies(solve(function, 0, scan)) if products else []
