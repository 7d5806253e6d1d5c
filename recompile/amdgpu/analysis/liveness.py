"""Which registers hold nothing that is needed, and so can serve as temporaries.

A VGPR write replaces only the lanes that EXEC enables, so ordinary liveness is wrong for VGPRs.
Two sets are tracked: the registers whose enabled lanes are needed, and those whose disabled lanes
are. A write removes a register from the first set only, and a change of EXEC merges the two.
"""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.registers import EVERY_REGISTER, EXEC, VGPRS
from fatpack.recompile.amdgpu.isa.waits import counts_waited_for
from fatpack.recompile.amdgpu.program import Block, Function

_Live = tuple[int, int]  # In enabled lanes, and in disabled lanes.
_InFlight = tuple[int, int]  # Registers that a load may yet write, by vmcnt and by lgkmcnt.


class Liveness:
    def __init__(self, function: Function, used_elsewhere: int) -> None:
        """`used_elsewhere` is needed across calls and returns: callers may rely on any register."""
        self._used_elsewhere = used_elsewhere
        self._live_in: dict[Block, _Live] = dict.fromkeys(function.blocks, (0, 0))
        self._in_flight_in: dict[Block, _InFlight] = dict.fromkeys(function.blocks, (0, 0))
        if function.kernel is None:
            self._in_flight_in[function.blocks[0]] = (EVERY_REGISTER, EVERY_REGISTER)
        self._solve_liveness(function)
        self._solve_loads(function)

    def busy_registers(self, block: Block) -> list[tuple[int, int]]:
        """The registers that each instruction's expansion must leave alone: in enabled lanes, and in any."""
        live, loading, busy = self._live_before_each(block), self._in_flight_before_each(block), []
        for at, each in enumerate(block.instructions):
            enabled = (
                live[at][0] | live[at + 1][0] | loading[at][0] | loading[at][1] | each.reads | each.writes
            )
            busy.append((enabled, enabled | live[at][1] | live[at + 1][1]))
        return busy

    def live_after(self, block: Block, index: int) -> int:
        return self._live_before_each(block)[index + 1][0]

    def _solve_liveness(self, function: Function) -> None:
        predecessors: dict[Block, list[Block]] = {block: [] for block in function.blocks}
        for block in function.blocks:
            for successor in block.successors:
                predecessors[successor].append(block)
        pending = dict.fromkeys(function.blocks)
        while pending:
            block, _ = pending.popitem()
            live = self._live_before_each(block)[0]
            if live != self._live_in[block]:
                self._live_in[block] = live
                pending.update(dict.fromkeys(predecessors[block]))

    def _live_before_each(self, block: Block) -> list[_Live]:
        """One more item than there are instructions: the last is for the block's end."""
        enabled = disabled = 0
        for successor in block.successors:
            enabled |= self._live_in[successor][0]
            disabled |= self._live_in[successor][1]
        states = [(enabled, disabled)]
        for index in reversed(range(len(block.instructions))):
            each = block.instructions[index]
            if each.writes & EXEC:
                enabled |= disabled
                disabled = enabled & VGPRS
            enabled = enabled & ~each.kills | each.reads
            if each.crosses_lanes:
                disabled |= each.reads & VGPRS
            if block.leaves_function_at(index):
                enabled |= self._used_elsewhere | disabled
                disabled = enabled & VGPRS
            states.append((enabled, disabled))
        return states[::-1]

    def _solve_loads(self, function: Function) -> None:
        """A result that is never read is dead, but would overwrite a temporary when it arrives."""
        pending = dict.fromkeys(reversed(function.blocks))
        while pending:
            block, _ = pending.popitem()
            vector, scalar = self._in_flight_before_each(block)[-1]
            for successor in block.successors:
                known = self._in_flight_in[successor]
                if (merged := (known[0] | vector, known[1] | scalar)) != known:
                    self._in_flight_in[successor] = merged
                    pending[successor] = None

    def _in_flight_before_each(self, block: Block) -> list[_InFlight]:
        vector, scalar = self._in_flight_in[block]
        states = [(vector, scalar)]
        for each in block.instructions:
            opcode = each.opcode
            if opcode.is_vmem:
                vector |= each.writes
            if opcode.is_flat or opcode.is_lds or opcode.is_smem or "sendmsg_rtn" in opcode.name:
                scalar |= each.writes
            elif opcode.name == "s_waitcnt":
                counts = counts_waited_for(each.text)
                vector = vector if counts.get("vmcnt", 1) else 0
                scalar = scalar if counts.get("lgkmcnt", 1) else 0
            states.append((vector, scalar))
        return states
