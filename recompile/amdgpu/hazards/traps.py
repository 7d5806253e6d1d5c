"""PrivEnabledTrap2NopBug: in a privileged wave, gfx11.0 runs straight past `s_trap 2`."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import ABORT, Block, Function, aborting_block

# What the trap handler would do: interrupt the host with the queue's doorbell ID and the wave-abort code.
_ABORT_QUEUE = (
    "s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)",
    "s_waitcnt lgkmcnt(0)",
    "s_and_b32 s0, s0, 0x3ff",
    "s_or_b32 m0, s0, 0x400",
    "s_sendmsg sendmsg(MSG_INTERRUPT)",
)
_ASKS_FOR_DOORBELL = "MSG_RTN_GET_DOORBELL"
_HALT_FOR_EVER = ("s_sethalt 5", "s_branch 0")


def abort_after_traps(function: Function) -> list[Instruction]:
    blocks, guarded = [], []
    for block in function.blocks if any(each.text == ABORT for each in set(function)) else ():
        blocks.append(block)
        index = next((at for at, each in enumerate(block.instructions) if each.text == ABORT), None)
        if index is None or any(_ASKS_FOR_DOORBELL in each.text for each in block.instructions[index:]):
            continue
        guarded.append(block.instructions[index])
        # The rest of the block is dropped: an abort never returns.
        block.instructions[index + 1 :] = map(instruction, ("s_waitcnt lgkmcnt(0)", *_ABORT_QUEUE))
        halt = Block(list(map(instruction, _HALT_FOR_EVER)))
        block.next, block.jump, halt.jump = halt, None, halt
        blocks.append(halt)
    if guarded:
        function.blocks = blocks
        function.drop_unreachable_blocks()
    return guarded


def end_after_traps(function: Function, context: Context) -> None:
    """For a GPU without the bug. The compiler's workaround uses a register of the trap handler."""
    if any(_ASKS_FOR_DOORBELL in each.text for each in set(function)):
        for block in function.blocks:
            texts = [each.text for each in block.instructions]
            if ABORT in texts:
                block.instructions[texts.index(ABORT) :] = aborting_block().instructions
                block.next = block.jump = None
        function.drop_unreachable_blocks()
