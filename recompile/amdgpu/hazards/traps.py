"""PrivEnabledTrap2NopBug: in a privileged wave, gfx11.0 runs straight past `s_trap 2`."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.code import Code, Opcodes
from fatpack.recompile.amdgpu.isa.waits import AWAIT_SCALAR_LOADS
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import ABORT, Block, Findings, Function, Place, aborting_block

# What the trap handler would do: interrupt the host with the queue's doorbell ID and the wave-abort code.
_ABORT_QUEUE = (
    "s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)",
    AWAIT_SCALAR_LOADS,
    "s_and_b32 s0, s0, 0x3ff",
    "s_or_b32 m0, s0, 0x400",
    "s_sendmsg sendmsg(MSG_INTERRUPT)",
)
_ASKS_FOR_DOORBELL = "MSG_RTN_GET_DOORBELL"
_HALT_FOR_EVER = ("s_sethalt 5", "s_branch 0")
_MESSAGES = Opcodes(r"s_sendmsg_rtn_b32")
_TRAPS = Opcodes(r"s_trap")


def _first_aborts(function: Function) -> list[Place]:
    """In each block that has one."""
    aborts = function.places(_TRAPS, lambda each: each.text == ABORT)
    return list(dict(reversed(aborts)).items())[::-1]


def bare_traps(function: Function) -> Findings:
    return {
        block: ((index, ""),)
        for block, index in _first_aborts(function)
        if not any(_ASKS_FOR_DOORBELL in each.text for each in block.code[index:])
    }


def abort_after_traps(function: Function, found: Findings) -> None:
    for block, ((index, _),) in found.items():
        # The rest of the block is dropped: an abort never returns.
        block.code = Code(block.code[: index + 1] + Code.of(AWAIT_SCALAR_LOADS, *_ABORT_QUEUE))
        halt = Block(Code.of(*_HALT_FOR_EVER))
        block.next, block.jump, halt.jump = halt, None, halt
        function.blocks.insert(function.blocks.index(block) + 1, halt)
    function.drop_unreachable_blocks()


def end_after_traps(function: Function, context: Context) -> None:
    """The compiler's workaround for PrivEnabledTrap2NopBug uses a register of the trap handler."""
    if any(_ASKS_FOR_DOORBELL in each.text for each in function.find(_MESSAGES)):
        for block, index in _first_aborts(function):
            block.code, block.next, block.jump = Code(block.code[:index] + aborting_block().code), None, None
        function.drop_unreachable_blocks()
