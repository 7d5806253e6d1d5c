"""Remove what answers gfx11's pipelines and errata. The destination's own hints and waits come later."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.code import Code, Opcodes, remembered
from fatpack.recompile.amdgpu.isa.instruction import instruction
from fatpack.recompile.amdgpu.isa.waits import drain
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import Function, aborting_block, first_aborts

_HINT_NAMES = {"s_delay_alu", "s_waitcnt_depctr", "s_set_inst_prefetch_distance"}
_HINTS = Opcodes("|".join(_HINT_NAMES))
_MESSAGES = Opcodes(r"s_sendmsg_rtn_b32")
# It holds a wave until its accesses have reached the cache. In CU mode, that orders them before a barrier.
_WAIT_FOR_ISSUE = instruction(drain("vm_vsrc"))


def drop_timing_hints(function: Function, context: Context) -> None:
    for block in function.blocks_with(_HINTS):
        block.code = _without_hints(block.code)


@remembered
def _without_hints(code: Code) -> Code:
    return Code(
        [
            _WAIT_FOR_ISSUE if each.name in _HINT_NAMES else each
            for each in code
            if each.name not in _HINT_NAMES or (each.wait and "vm_vsrc" in each.wait.awaits)
        ]
    )


def end_after_traps(function: Function, context: Context) -> None:
    """The compiler's workaround for PrivEnabledTrap2NopBug uses a register of the trap handler."""
    if any("MSG_RTN_GET_DOORBELL" in each.text for each in function.find(_MESSAGES)):
        for block, index in first_aborts(function):
            block.code, block.next, block.jump = Code(block.code[:index] + aborting_block().code), None, None
        function.drop_unreachable_blocks()
