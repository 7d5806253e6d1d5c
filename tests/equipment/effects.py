"""The registers that an instruction reads and writes, by LLVM 22's description of its opcode."""

import re
from pathlib import Path
from typing import NamedTuple

from tests.equipment import judges, llvm_programs
from tests.equipment.emulator.disassembly import llvm_features

_NUMBERED = re.compile(r"([SVA])GPR(\d+)")
_PAIR = re.compile(r"(implicit_)?(VCC|EXEC)(?:_(LO|HI))?")


class Effects(NamedTuple):
    """Sets of names such as v1, s2, vcc_lo and m0. SCC, MODE and other state are left out."""

    reads: frozenset
    writes: frozenset


def _names(register, lanes):
    if pair := _PAIR.fullmatch(register):
        is_lane_mask, name, half = pair.groups()
        halves = [half] if half else ["LO", "HI"][: lanes // 32 if is_lane_mask else 2]
        return [f"{name}_{each}".lower() for each in halves]
    numbered = [f"{file.lower()}{number}" for file, number in _NUMBERED.findall(register)]
    return ["m0"] if "M0" in register.split("_") else numbered


def effects(machine, codes):
    """For the machine code of each instruction."""
    program = llvm_programs.build(Path(__file__).with_suffix(".cpp"), ["amdgpudisassembler"])
    text = "".join(f"{code.hex()}\n" for code in codes)
    for line in judges.run(str(program), machine.target, llvm_features(machine), input=text).splitlines():
        sides = (side.split() for side in line.split(";"))
        yield Effects(
            *(frozenset(name for each in side for name in _names(each, machine.lanes)) for side in sides)
        )
