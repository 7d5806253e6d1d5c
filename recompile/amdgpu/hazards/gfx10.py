"""Waits for the hazards that gfx10.1 does not interlock."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.isa.code import Code, remembered
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.registers import EXEC, VGPRS
from fatpack.recompile.amdgpu.isa.waits import AWAIT_STORES, drain
from fatpack.recompile.amdgpu.program import Findings, Function, Insertions

_EVERYTHING = -1
# The last access, and above those two bits the same once a branch has followed it.
_LDS, _VMEM, _AFTER_BRANCH = 1, 2, 2
_SCALAR_ALU_WITHOUT_RESULT = re.compile(r"s_(cmpk?|bitcmp[01]|mov|setpc)_.*")
_USES_EXEC = ("s_cbranch_exec", "s_sendmsg", "s_trap", "buffer_")


class _Effect(NamedTuple):
    """What an instruction does to a hazard's state, which is a set of bits."""

    trips_on: int = 0
    clears: int = 0
    sets: int = 0
    shift: int = 0  # It also sets each bit that is this far above one that is set.


_EffectOf = Callable[[Instruction], _Effect]


def _hazard(remedy: str) -> Callable[[_EffectOf], Callable[[Function], Findings]]:
    """Makes a finder from what each instruction does to the hazard."""
    return lambda effect_of: lambda function: solve(function, 0, partial(_scan, effect_of, remedy))


@remembered
def _scan(effect_of: _EffectOf, remedy: str, code: Code, state: int) -> tuple[int, Insertions]:
    """The remedy clears the state. One comes before each call and return too, so functions start clear."""
    found = []
    for index, each in enumerate(code):
        if not state and each.opcode.is_valu:  # It starts none of these hazards.
            continue
        trips_on, clears, sets, shift = effect_of(each)
        if state & trips_on or (each.leaves_function and state & ~clears):
            state = 0
            found.append((index, remedy))
        state = state & ~clears | sets
        state |= (state & (_LDS | _VMEM)) << shift
    return state, tuple(found)


def _is_vector_memory(each: Instruction) -> bool:
    return each.opcode.is_vmem or each.name.startswith("buffer_")


@_hazard(remedy=drain("vm_vsrc"))
def wait_before_scalar_writes(each: Instruction) -> _Effect:
    """VMEMtoScalarWriteHazard: a memory instruction may still be reading the SGPR, M0 or EXEC."""
    if _is_vector_memory(each) or each.opcode.is_lds:
        return _Effect(sets=each.reads & ~VGPRS | EXEC)
    is_full_wait = each.wait and each.wait.loads == each.wait.lds == each.wait.exports == 0
    if each.opcode.is_valu or is_full_wait or each.drains("vm_vsrc"):
        return _Effect(clears=_EVERYTHING)
    return _Effect(trips_on=each.writes)


@_hazard(remedy="s_mov_b32 null, 0")
def separate_scalar_loads_from_vector_writes(each: Instruction) -> _Effect:
    """SMEMtoVectorWriteHazard: a VALU that overwrites a scalar load's address makes it fault."""
    if each.opcode.is_smem:
        return _Effect(sets=each.reads)
    if each.opcode.is_valu:
        return _Effect(trips_on=each.writes & ~VGPRS)
    computes = each.opcode.is_salu and (each.writes or _SCALAR_ALU_WITHOUT_RESULT.fullmatch(each.name))
    waits = each.wait and each.wait.scalar_loads == 0
    return _Effect(clears=_EVERYTHING if computes or waits else 0)


@_hazard(remedy=drain("sa_sdst"))
def wait_before_compares_into_exec(each: Instruction) -> _Effect:
    """VcmpxExecWARHazard: `v_cmpx` may overtake another unit's read of EXEC."""
    if each.opcode.is_valu:
        writes_scalar = each.writes & ~VGPRS and not each.name.startswith("v_read")
        return _Effect(trips_on=each.writes & EXEC, clears=_EVERYTHING if writes_scalar else 0)
    if each.opcode.is_vmem or each.opcode.is_lds or each.reads & EXEC or each.name.startswith(_USES_EXEC):
        return _Effect(sets=EXEC)
    return _Effect(clears=_EVERYTHING if each.drains("sa_sdst") else 0)


@_hazard(remedy=AWAIT_STORES)
def wait_between_lds_and_memory(each: Instruction) -> _Effect:
    """LdsBranchVmemWARHazard: across a branch, LDS and memory accesses do not wait for each other."""
    if each.opcode.is_lds or _is_vector_memory(each):
        own, other = (_LDS, _VMEM) if each.opcode.is_lds else (_VMEM, _LDS)
        return _Effect(trips_on=other << _AFTER_BRANCH, clears=_EVERYTHING, sets=own)
    if each.opcode.is_branch or each.name == "s_setpc_b64":
        return _Effect(shift=_AFTER_BRANCH)
    return _Effect(clears=_EVERYTHING if each.text == AWAIT_STORES else 0)
