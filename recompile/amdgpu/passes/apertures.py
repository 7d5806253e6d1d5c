"""gfx9 gives the top 16 bits of an aperture's base. On gfx8 the stack's differs from that of LDS in bit 32.

So the whole word is loaded where the code shifts those 16 bits back into place, as LLVM 15 and older do.
"""

from __future__ import annotations

from fatpack.recompile.amdgpu.analysis.liveness import Liveness
from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, noted
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.rules.gfx8.scalar import MAKES_PRIVATE_BASE, aperture_read_by


def note_private_bases(function: Function, context: Context) -> None:
    reads = {each for each in set(function) if aperture_read_by(each) == "src_private_base"}
    liveness = Liveness(function, 0) if reads else None
    for block in function.blocks if liveness else ():
        code = block.instructions
        for start in (at for at, each in enumerate(code) if each in reads):
            field = code[start].writes
            uses = (at for at in range(start + 1, len(code)) if (code[at].reads | code[at].writes) & field)
            at = next(uses, start)
            is_read_again = liveness and liveness.live_after(block, at) & field & ~code[at].writes
            if is_read_again or not _shifts_back(code[at], code[start].operands[0]):
                raise UnsupportedError.at(code[start], "on gfx803 these bits do not tell the stack from LDS")
            code[at] = noted(code[at], MAKES_PRIVATE_BASE)


def _shifts_back(each: Instruction, register: str) -> bool:
    return each.name == "s_lshl_b32" and each.operands[1:] == (register, "16")
