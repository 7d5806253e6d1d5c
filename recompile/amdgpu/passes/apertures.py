"""gfx9 gives the top 16 bits of an aperture's base. On gfx8 the stack's differs from that of LDS in bit 32.

So the whole word is loaded where the code shifts those 16 bits back into place, as LLVM 15 and older do.
"""

from __future__ import annotations

from fatpack.recompile.amdgpu.analysis.liveness import Liveness
from fatpack.recompile.amdgpu.isa.code import Opcodes
from fatpack.recompile.amdgpu.isa.hardware_registers import aperture_read_by
from fatpack.recompile.amdgpu.isa.instruction import UnsupportedError
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import Function, note
from fatpack.recompile.amdgpu.rules.rule import Note

_READS = Opcodes(r"s_getreg_b32")


def note_private_bases(function: Function, context: Context) -> None:
    reads = [
        (it, at) for it, at in function.places(_READS) if aperture_read_by(it.code[at]) == "src_private_base"
    ]
    if not reads:
        return
    liveness, shifts = Liveness(function, 0), []
    for block, start in reads:
        code, field = block.code, block.code[start].writes
        uses = (at for at in range(start + 1, len(code)) if (code[at].reads | code[at].writes) & field)
        at = next(uses, start)
        is_read_again = liveness.live_after(block, at) & field & ~code[at].writes
        if (
            is_read_again
            or code[at].name != "s_lshl_b32"
            or code[at].operands[1:] != (code[start].operands[0], "16")
        ):
            raise UnsupportedError.at(code[start], "on gfx803 these bits do not tell the stack from LDS")
        shifts.append((block, at))
    note(shifts, Note.MAKES_PRIVATE_BASE)
