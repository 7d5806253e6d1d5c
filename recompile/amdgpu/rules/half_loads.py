"""D16 loads, for a GPU that lacks them or, with ECC, clears the register's other half."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction, spell
from fatpack.recompile.amdgpu.rules.rule import vgpr_temporary

_LOADED = vgpr_temporary("loaded")


def insert_half(register: str, half: int, source: str) -> str:
    selection = f"dst_sel:WORD_{half} dst_unused:UNUSED_PRESERVE src0_sel:WORD_0"
    return f"v_mov_b32_sdwa {register}, {source} {selection}"


def load_and_insert(each: Instruction, access: Callable[[Instruction], Sequence[str]]) -> list[str]:
    """`access` gives the destination's form of the plain load."""
    name = re.sub(r"_d16(_hi)?", "", each.name).replace("_short", "_ushort")
    plain = instruction(spell(name, (_LOADED, *each.operands[1:]), each.modifiers))
    # Both counters, since an earlier load of either kind may still be writing the register.
    wait = "s_waitcnt vmcnt(0) lgkmcnt(0)"
    return [*access(plain), wait, insert_half(each.operands[0], int(each.name.endswith("_hi")), _LOADED)]
