"""Remove what times gfx11's pipelines. The destination's own hints and waits are added later."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction
from fatpack.recompile.amdgpu.isa.waits import drain, waits_on
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import Function

_HINTS = {"s_delay_alu", "s_waitcnt_depctr", "s_set_inst_prefetch_distance"}
# It holds a wave until its accesses have reached the cache. In CU mode, that orders them before a barrier.
_WAIT_FOR_ISSUE = instruction(drain("vm_vsrc", mnemonic="s_wait_alu"))


def drop_timing_hints(function: Function, context: Context) -> None:
    def change(each: Instruction) -> list[Instruction] | None:
        if each.name not in _HINTS:
            return None
        return [_WAIT_FOR_ISSUE] if waits_on(each.text, "vm_vsrc") else []

    function.substitute(change)
