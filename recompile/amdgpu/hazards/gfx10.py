"""Waits for the hazards that gfx10.1 does not interlock. Each pass returns where it had to act."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.registers import EXEC, VGPRS
from fatpack.recompile.amdgpu.isa.waits import counts_waited_for, drain, drains
from fatpack.recompile.amdgpu.passes.remedies import Remedies, insert_remedies
from fatpack.recompile.amdgpu.program import Block, Function

WAIT_FOR_STORES = "s_waitcnt_vscnt null, 0x0"
_EVERYTHING = -1
# The last access, and above those two bits the same once a branch has followed it.
_LDS, _VMEM, _AFTER_BRANCH = 1, 2, 2
_SCALAR_ALU_WITHOUT_RESULT = re.compile(r"s_(cmpk?|bitcmp[01]|mov|setpc)_.*")
_USES_EXEC = ("s_cbranch_exec", "s_sendmsg", "s_trap", "buffer_")


@dataclass(frozen=True, slots=True)
class _Effect:
    """What an instruction does to a hazard's state, which is a set of bits."""

    trips_on: int = 0
    clears: int = 0
    sets: int = 0
    shift: int = 0  # It also sets each bit that is this far above one that is set.


def _guard(function: Function, effect_of: Callable[[Instruction], _Effect], remedy: str) -> list[Instruction]:
    """The remedy clears the state. One comes before each call and return too, so functions start clear."""
    effects = {each: effect_of(each) for each in set(function)}

    def scan(block: Block, state: int) -> tuple[int, Remedies]:
        remedies = []
        for index, each in enumerate(block.instructions):
            effect = effects[each]
            if state and (
                state & effect.trips_on or (state & ~effect.clears and block.leaves_function_at(index))
            ):
                state = 0
                remedies.append((index, remedy))
            state = state & ~effect.clears | effect.sets
            state |= (state & (_LDS | _VMEM)) << effect.shift
        return state, remedies

    return insert_remedies(solve(function, 0, scan))


def _is_vector_memory(each: Instruction) -> bool:
    return each.opcode.is_vmem or each.name.startswith("buffer_")


@lru_cache(maxsize=1 << 16)
def _vmem_then_scalar_write(each: Instruction) -> _Effect:
    if _is_vector_memory(each) or each.opcode.is_lds:
        return _Effect(sets=each.reads & ~VGPRS | EXEC)
    is_full_wait = each.name == "s_waitcnt" and list(counts_waited_for(each.text).values()) == [0, 0, 0]
    if each.opcode.is_valu or is_full_wait or drains(each.text, "vm_vsrc"):
        return _Effect(clears=_EVERYTHING)
    return _Effect(trips_on=each.writes)


@lru_cache(maxsize=1 << 16)
def _smem_then_vector_write(each: Instruction) -> _Effect:
    if each.opcode.is_smem:
        return _Effect(sets=each.reads)
    if each.opcode.is_valu:
        return _Effect(trips_on=each.writes & ~VGPRS)
    computes = each.opcode.is_salu and (each.writes or _SCALAR_ALU_WITHOUT_RESULT.fullmatch(each.name))
    waits = each.name == "s_waitcnt" and counts_waited_for(each.text).get("lgkmcnt") == 0
    return _Effect(clears=_EVERYTHING if computes or waits else 0)


@lru_cache(maxsize=1 << 16)
def _exec_read_then_compare(each: Instruction) -> _Effect:
    if each.opcode.is_valu:
        writes_scalar = each.writes & ~VGPRS and not each.name.startswith("v_read")
        return _Effect(trips_on=each.writes & EXEC, clears=_EVERYTHING if writes_scalar else 0)
    if each.opcode.is_vmem or each.opcode.is_lds or each.reads & EXEC or each.name.startswith(_USES_EXEC):
        return _Effect(sets=EXEC)
    return _Effect(clears=_EVERYTHING if drains(each.text, "sa_sdst") else 0)


@lru_cache(maxsize=1 << 16)
def _access_branch_access(each: Instruction) -> _Effect:
    if each.opcode.is_lds or _is_vector_memory(each):
        own, other = (_LDS, _VMEM) if each.opcode.is_lds else (_VMEM, _LDS)
        return _Effect(trips_on=other << _AFTER_BRANCH, clears=_EVERYTHING, sets=own)
    if each.opcode.is_branch or each.name == "s_setpc_b64":
        return _Effect(shift=_AFTER_BRANCH)
    return _Effect(clears=_EVERYTHING if each.text == WAIT_FOR_STORES else 0)


def wait_before_scalar_writes(function: Function) -> list[Instruction]:
    """VMEMtoScalarWriteHazard: a memory instruction may still be reading the SGPR, M0 or EXEC."""
    return _guard(function, _vmem_then_scalar_write, drain("vm_vsrc"))


def separate_scalar_loads_from_vector_writes(function: Function) -> list[Instruction]:
    """SMEMtoVectorWriteHazard: a VALU that overwrites a scalar load's address makes it fault."""
    return _guard(function, _smem_then_vector_write, "s_mov_b32 null, 0")


def wait_before_compares_into_exec(function: Function) -> list[Instruction]:
    """VcmpxExecWARHazard: `v_cmpx` may overtake another unit's read of EXEC."""
    return _guard(function, _exec_read_then_compare, drain("sa_sdst"))


def wait_between_lds_and_memory(function: Function) -> list[Instruction]:
    """LdsBranchVmemWARHazard: across a branch, LDS and memory accesses do not wait for each other."""
    return _guard(function, _access_branch_access, WAIT_FOR_STORES)
