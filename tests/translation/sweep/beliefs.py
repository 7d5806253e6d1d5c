"""What the translator takes an instruction to do to registers. As a script, it asks the released version."""

import json
import sys

from fatpack.recompile.amdgpu.isa.instruction import instruction
from fatpack.recompile.amdgpu.isa.registers import registers_in

_NAMES = [
    f"{file}{number}" for file, count in (("s", 106), ("v", 256), ("a", 256)) for number in range(count)
]
_MASKS = {name: registers_in(name) for name in (*_NAMES, "vcc_lo", "vcc_hi", "exec_lo", "exec_hi", "m0")}


def beliefs(text):
    """The names of the registers that it reads, that it writes, and whose old value no longer matters."""
    each = instruction(text)
    masks = each.reads, each.writes, each.kills & ~each.reads
    return [[name for name, bit in _MASKS.items() if bit & mask] for mask in masks]


if __name__ == "__main__":
    json.dump(list(map(beliefs, json.load(sys.stdin))), sys.stdout)
