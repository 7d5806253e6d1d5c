"""Cache policy, for destinations whose accesses must name the scope at which they are to be seen.

gfx11 and gfx90a write the same atomic operation for every scope, and a plain store for an atomic one. So an
access that may be atomic gets system scope. That is each store of a function that may synchronise.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.analysis.waits import counts_waited_for
from fatpack.recompile.amdgpu.context import Context
from fatpack.recompile.amdgpu.instruction import Instruction, instruction, spell
from fatpack.recompile.amdgpu.program import Block, Function

_BITS = ("glc", "slc", "dlc")
_STORE_IS_RUNNING, _STORE_WAS_AWAITED = 1, 2
_SYSTEM = "scope:SCOPE_SYS"
_WAIT_FOR_STORES = "s_waitcnt_vscnt null, 0x0"
_GFX12_FENCES = {
    "buffer_gl0_inv": ("global_inv scope:SCOPE_SE",),
    # It may belong to a fence that releases too, even what earlier kernels left in L2.
    "buffer_gl1_inv": (f"global_wb {_SYSTEM}", _WAIT_FOR_STORES, f"global_inv {_SYSTEM}"),
}
_GFX942_FENCES = {
    "buffer_wbinvl1": "buffer_inv sc1",
    "buffer_wbinvl1_vol": "buffer_inv sc1",
    "buffer_invl2": "buffer_inv sc0 sc1",
    "buffer_wbl2": "buffer_wbl2 sc0 sc1",
}


def widen_scopes_for_gfx12(function: Function, context: Context) -> None:
    synchronises = _may_synchronise(function, "s_waitcnt_vscnt")
    _drop_covered_invalidations(function)
    function.substitute(lambda each: _for_gfx12(each, synchronises) if _has_policy(each) else None)


def widen_scopes_for_gfx942(function: Function, context: Context) -> None:
    synchronises = _may_synchronise(function, "s_waitcnt")
    function.substitute(lambda each: _for_gfx942(each, synchronises) if _has_policy(each) else None)


def _has_policy(each: Instruction) -> bool:
    return each.opcode.is_vmem or each.opcode.controls_caches or each.opcode.is_smem


def _is_shared_store(each: Instruction) -> bool:
    return each.opcode.is_vmem and "_store_" in each.name and not each.name.startswith("scratch_")


def _shows_synchronisation(each: Instruction) -> bool:
    opcode = each.opcode
    if opcode.is_load:  # With slc too, it only streams.
        return "glc" in each.modifiers and "slc" not in each.modifiers
    beyond_workgroup = opcode.controls_caches and opcode.name != "buffer_gl0_inv"
    return opcode.is_atomic or opcode.is_call or beyond_workgroup or opcode.name in ("s_setpc_b64", "s_sleep")


def _may_synchronise(function: Function, wait: str) -> bool:
    """Otherwise it waits for nobody and orders none of its stores, and its end publishes them."""
    distinct = set(function)
    if function.kernel is None or any(map(_shows_synchronisation, distinct)):
        return True
    stores = set(filter(_is_shared_store, distinct))
    waits = {
        it
        for it in distinct
        if it.name == wait and (wait != "s_waitcnt" or counts_waited_for(it.text).get("vmcnt") == 0)
    }

    def scan(block: Block, state: int) -> tuple[int, bool]:
        releases = False
        for each in block.instructions:
            if each in stores:
                releases |= bool(state & _STORE_WAS_AWAITED)
                state |= _STORE_IS_RUNNING
            elif state and each in waits:
                state |= _STORE_WAS_AWAITED
        return state, releases

    return bool(waits) and any(solve(function, 0, scan).values())


def _drop_covered_invalidations(function: Function) -> None:
    """One `global_inv` reaches every cache within its scope."""
    outer = {each for each in set(function) if each.name == "buffer_gl1_inv"}
    for block in function.blocks if outer else ():
        code = block.instructions
        if not outer.isdisjoint(code):
            block.instructions = [
                each
                for at, each in enumerate(code)
                if each.name != "buffer_gl0_inv" or outer.isdisjoint(code[max(at - 1, 0) : at + 2])
            ]


def _with_policy(each: Instruction, policy: Sequence[str]) -> Instruction:
    others = [modifier for modifier in each.modifiers if modifier not in _BITS]
    text = spell(each.name, each.operands, [*others, *policy], each.form)
    return each if text == each.text else instruction(text)


@lru_cache(maxsize=1 << 16)
def _for_gfx12(each: Instruction, synchronises: bool) -> Sequence[Instruction]:
    if each.name in _GFX12_FENCES:
        return list(map(instruction, _GFX12_FENCES[each.name]))
    glc, streams, dlc = (bit in each.modifiers for bit in _BITS)
    if each.opcode.is_atomic:
        hint = "_NT" * streams + "_RETURN" * glc
        return [_with_policy(each, [f"th:TH_ATOMIC{hint}" if hint else "", _SYSTEM])]
    if each.opcode.is_load:
        return [_with_policy(each, ["th:TH_LOAD_NT" * streams, _SYSTEM * glc])]
    is_volatile = dlc and not streams
    is_seen = is_volatile or (glc and not streams) or (synchronises and _is_shared_store(each))
    # WaitsBeforeSystemScopeStores: only a volatile store must stay behind earlier accesses.
    waits = ("s_waitcnt vmcnt(0) lgkmcnt(0)", _WAIT_FOR_STORES) if is_volatile else ()
    return [*map(instruction, waits), _with_policy(each, ["th:TH_STORE_NT" * streams, _SYSTEM * is_seen])]


@lru_cache(maxsize=1 << 16)
def _for_gfx942(each: Instruction, synchronises: bool) -> Sequence[Instruction] | None:
    """Each of its dies has an L2 cache. Stores that are written through leave nothing there to release."""
    if each.name in _GFX942_FENCES:
        return [instruction(_GFX942_FENCES[each.name])]
    if each.opcode.is_smem:
        return None
    glc, streams = (bit in each.modifiers for bit in _BITS[:2])
    if each.opcode.is_atomic:
        return [_with_policy(each, ["sc0" * glc, "nt" * streams, "sc1"])]
    is_seen = (
        glc if each.opcode.is_load else (glc and not streams) or (synchronises and _is_shared_store(each))
    )
    return [_with_policy(each, ["sc0" * is_seen, "nt" * streams, "sc1" * is_seen])]
