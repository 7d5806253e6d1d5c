"""gfx12 has a wait counter for each kind of operation. Only those that may be running are waited for."""

from __future__ import annotations

from functools import cache

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, instruction
from fatpack.recompile.amdgpu.isa.waits import counts_waited_for
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import Block, Function

_LOADS, _STORES, _LDS, _SCALARS, _EVERY_KIND = 1, 2, 4, 8, 15
_WAITS = ("s_waitcnt", "s_waitcnt_vscnt")
_NO_WAIT = 63


def split_counters(function: Function, context: Context) -> None:
    starts = {each: _started_by(each) for each in set(function) if each.name not in _WAITS}

    def scan(block: Block, running: int) -> tuple[int, list[Instruction]]:
        result: list[Instruction] = []
        for each in block.instructions:
            if (started := starts.get(each)) is None:
                waits, running = _split(each.text, running)
                result += waits
            else:
                running |= started
                result.append(each)
        return running, result

    for block, instructions in solve(function, 0 if function.kernel else _EVERY_KIND, scan).items():
        block.instructions = instructions


def _started_by(each: Instruction) -> int:
    opcode = each.opcode
    if opcode.is_call:
        return _EVERY_KIND
    if opcode.is_vmem:
        return (_LOADS if each.writes else _STORES) | (_LDS if opcode.is_flat else 0)
    if opcode.controls_caches:
        return _LOADS if opcode.name == "global_inv" else _STORES
    return _LDS if opcode.is_lds else _SCALARS if opcode.is_smem or "sendmsg" in opcode.name else 0


@cache
def _split(text: str, running: int) -> tuple[tuple[Instruction, ...], int]:
    """The waits, and what may still be running after them."""
    if text.startswith("s_waitcnt_vscnt"):
        register, count = instruction(text).operands
        if register != "null":
            raise UnsupportedError(f"`{text}`: gfx12 takes no count from a register")
        counts = {_STORES: int(count, 0)}
    else:
        named = counts_waited_for(text)
        counts = {_LOADS: named.get("vmcnt", _NO_WAIT), _LDS: named.get("lgkmcnt", _NO_WAIT)}
        if counts[_LDS] == 0:  # Scalar loads return in any order, so no other count says anything of them.
            counts[_SCALARS] = 0
    counts = {kind: count for kind, count in counts.items() if kind & running and count < _NO_WAIT}
    names = {_LOADS: "loadcnt", _STORES: "storecnt", _LDS: "dscnt", _SCALARS: "kmcnt"}
    lines = {kind: f"s_wait_{names[kind]} {count:#x}" for kind, count in counts.items()}
    if _LOADS in counts and _LDS in counts:
        del lines[_LDS]
        lines[_LOADS] = f"s_wait_loadcnt_dscnt {counts[_LOADS] << 8 | counts[_LDS]:#x}"
    finished = sum(kind for kind, count in counts.items() if count == 0)
    return tuple(map(instruction, lines.values())), running & ~finished
