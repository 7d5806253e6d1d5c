"""D16 loads, for a GPU that lacks them or, with ECC, clears the register's other half."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction, spell
from fatpack.recompile.amdgpu.isa.operands import temporary
from fatpack.recompile.amdgpu.isa.waits import AWAIT_EVERY_LOAD
from fatpack.recompile.amdgpu.rules.rule import Refusal, Setting, rule
from fatpack.recompile.amdgpu.rules.sequences import insert_half

HALF_FORMATS = Refusal(r".*_format_d16.*", "ECC changes what it does to the register's other half")
_LOADED = temporary("v", "loaded")


def load_and_insert(each: Instruction, access: Callable[[Instruction], Sequence[str]]) -> list[str]:
    """`access` gives the destination's form of the plain load."""
    name = re.sub(r"_d16(_hi)?", "", each.name).replace("_short", "_ushort")
    plain = instruction(spell(name, (_LOADED, *each.operands[1:]), each.modifiers))
    # Both counters, since an earlier load of either kind may still be writing the register.
    return [
        *access(plain),
        AWAIT_EVERY_LOAD,
        insert_half(each.operands[0], int(each.name.endswith("_hi")), _LOADED),
    ]


@rule(r".*_(load|read)_.*_d16.*")
def keep_other_half(each: Instruction, setting: Setting) -> list[str]:
    return load_and_insert(each, lambda plain: [plain.text])
