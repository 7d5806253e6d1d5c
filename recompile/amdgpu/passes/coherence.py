"""Cache policy, for destinations whose accesses must name the scope at which they are to be seen.

gfx11 and gfx90a write the same atomic operation for every scope, and a plain store for an atomic one. So an
access that may be atomic gets system scope. That is each store of a function that may synchronise.
Such a store is finished before its wave tells the workgroup anything, since another wave may then release it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial

from fatpack.formats.device.descriptor import Field
from fatpack.recompile.amdgpu.analysis.synchronisation import (
    Past,
    Places,
    is_shared_store,
    may_synchronise,
    places,
    tells_workgroup,
    waits_for_stores,
)
from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction, spell
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.passes.remedies import insert_remedies
from fatpack.recompile.amdgpu.program import Function

_BITS = ("glc", "slc", "dlc")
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
    synchronises = may_synchronise(function, is_gcn=False)
    # Code for WGP mode has such waits already.
    if synchronises and not all(descriptor[Field.WGP_MODE] for descriptor in context.descriptors):
        # An atomic that returns a value counts as a load.
        for wait in ("s_waitcnt vmcnt(0)", _WAIT_FOR_STORES):
            _put_before(places(function, False, tells_workgroup, Past.STORE_IS_RUNNING), wait)
    _drop_covered_invalidations(function)
    function.substitute(lambda each: _for_gfx12(each, synchronises) if _has_policy(each) else None)


def widen_scopes_for_gfx942(function: Function, context: Context) -> None:
    synchronises = may_synchronise(function, is_gcn=True)
    if synchronises:
        _put_before(_releases(function), "buffer_wbl2")
        _put_before(places(function, True, tells_workgroup, Past.STORE_IS_RUNNING), "s_waitcnt vmcnt(0)")
    function.substitute(lambda each: _for_gfx942(each, synchronises) if _has_policy(each) else None)


def _releases(function: Function) -> Places:
    """A wait that has no load to wait for is all that gfx90a shows of one, unless it precedes a return."""
    is_wait = partial(waits_for_stores, is_gcn=True)
    found = places(function, True, is_wait, Past.STORED_SINCE_WRITE_BACK, Past.LOAD_IS_RUNNING.value)
    return {
        block: [
            at for at in indices if at + 1 == len(block.instructions) or not block.leaves_function_at(at + 1)
        ]
        for block, indices in found.items()
    }


def _put_before(found: Places, line: str) -> None:
    insert_remedies({block: [(index, line) for index in indices] for block, indices in found.items()})


def _has_policy(each: Instruction) -> bool:
    return each.opcode.is_vmem or each.opcode.controls_caches or each.opcode.is_smem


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
    is_seen = is_volatile or (glc and not streams) or (synchronises and is_shared_store(each))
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
        glc if each.opcode.is_load else (glc and not streams) or (synchronises and is_shared_store(each))
    )
    return [_with_policy(each, ["sc0" * is_seen, "nt" * streams, "sc1" * is_seen])]
