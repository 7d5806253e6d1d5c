"""Where a wave may pass on to others what it has stored. Machine code does not mark those places."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntFlag, auto
from functools import lru_cache

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.waits import MEMORY_WAITS, counts_waited_for
from fatpack.recompile.amdgpu.program import Block, Function

Places = dict[Block, list[int]]


class Past(IntFlag):
    """What a wave may have done before some instruction."""

    STORED = auto()
    STORE_IS_RUNNING = auto()
    STORE_WAS_AWAITED = auto()
    STORED_SINCE_WRITE_BACK = auto()
    LOAD_IS_RUNNING = auto()
    HEARD_FROM_OTHERS = auto()


# As plain numbers, which are much faster.
_STORED, _RUNNING, _AWAITED, _DIRTY, _LOADING, _HEARD = (flag.value for flag in Past)
_STORES = _STORED | _RUNNING | _DIRTY


def is_shared_store(each: Instruction) -> bool:
    return each.opcode.is_vmem and "_store_" in each.name and not each.name.startswith("scratch_")


def tells_workgroup(each: Instruction) -> bool:
    """A barrier does, and any write to LDS may set a flag."""
    is_lds_write = each.opcode.is_lds and not each.crosses_lanes and (not each.writes or "_rtn_" in each.name)
    return is_lds_write or each.name in ("s_barrier", "s_barrier_signal")


def _hears_from_workgroup(each: Instruction) -> bool:
    is_lds_read = each.opcode.is_lds and not each.crosses_lanes and bool(each.writes)
    return is_lds_read or each.name in ("s_barrier", "s_barrier_wait")


def waits_for_stores(each: Instruction, is_gcn: bool) -> bool:
    if is_gcn:
        return _waits_for_loads(each)
    return each.name.startswith(("s_waitcnt_vscnt", "s_wait_storecnt"))


def _waits_for_loads(each: Instruction) -> bool:
    return each.name in MEMORY_WAITS and counts_waited_for(each.text).get("vmcnt") == 0


@lru_cache(maxsize=1 << 16)
def _effect(each: Instruction, is_gcn: bool) -> tuple[int, int]:
    """The flags that it clears, and those that it sets."""
    if each.opcode.is_call:
        return 0, _STORES | _HEARD
    if is_shared_store(each) or (each.opcode.is_vmem and each.opcode.is_atomic):
        return 0, _STORES | (_LOADING if each.writes else 0)
    if each.name == "buffer_wbl2":
        return _DIRTY, 0
    if each.opcode.is_vmem:
        return 0, _LOADING if each.writes else 0
    cleared = _RUNNING * waits_for_stores(each, is_gcn) | _LOADING * _waits_for_loads(each)
    return cleared, _HEARD * _hears_from_workgroup(each)


def places(
    function: Function, is_gcn: bool, wanted: Callable[[Instruction], object], done: Past, not_done: int = 0
) -> Places:
    """Of the `wanted` instructions that some path reaches after `done`, and none after `not_done`."""
    distinct = set(function)
    candidates, needed = set(filter(wanted, distinct)), done.value
    effects = {each: effect for each in distinct if (effect := _effect(each, is_gcn)) != (0, 0)}

    def scan(block: Block, state: int) -> tuple[int, list[int]]:
        found = []
        for index, each in enumerate(block.instructions):
            if each in candidates and state & needed and not state & not_done:
                found.append(index)
                state &= ~(needed & _RUNNING)  # The caller waits for it here.
            if effect := effects.get(each):
                state |= _AWAITED if state & effect[0] & _RUNNING else 0
                state = state & ~effect[0] | effect[1]
        return state, found

    at_entry = 0 if function.kernel else _STORES | _LOADING | _HEARD
    return (
        {block: found for block, found in solve(function, at_entry, scan).items() if found}
        if candidates
        else {}
    )


def _shows_synchronisation(each: Instruction) -> bool:
    opcode = each.opcode
    if opcode.is_load:  # With slc too, it only streams.
        return "glc" in each.modifiers and "slc" not in each.modifiers
    beyond_workgroup = opcode.controls_caches and opcode.name != "buffer_gl0_inv"
    return opcode.is_atomic or opcode.is_call or beyond_workgroup or opcode.name in ("s_setpc_b64", "s_sleep")


def may_synchronise(function: Function, is_gcn: bool) -> bool:
    """Otherwise it waits for nobody and orders none of its stores, and its end publishes them."""
    if function.kernel is None or any(map(_shows_synchronisation, set(function))):
        return True
    if places(function, is_gcn, is_shared_store, Past.STORE_WAS_AWAITED):
        return True
    # A wave may release what another has stored, and need have nothing of its own to wait for.
    return bool(
        places(function, is_gcn, tells_workgroup, Past.STORED)
        and places(function, is_gcn, is_shared_store, Past.HEARD_FROM_OTHERS)
    )
