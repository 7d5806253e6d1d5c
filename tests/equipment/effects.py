"""LLVM 22's opcodes, and what its description of each says that an instruction reads, writes and does."""

import re
from pathlib import Path
from typing import NamedTuple

from fatpack.emulator.disassembly import llvm_features
from tests.equipment import judges, llvm_programs

_NUMBERED = re.compile(r"([SVA])GPR(\d+)")
_IMPLICIT = re.compile(r"implicit_(SCC|VCC|EXEC|M0)")
_PAIR = re.compile(r"(implicit_)?(VCC|EXEC)(?:_(LO|HI))?")


class Effects(NamedTuple):
    """Sets of names such as v1, s2, vcc_lo and m0. SCC, MODE and other state are left out."""

    reads: frozenset
    writes: frozenset


class Description(NamedTuple):
    """The operands' registers are named as in `Effects`, and the implicit ones scc, vcc, exec or m0."""

    operands: Effects
    implicit: Effects
    flags: frozenset


def _names(register, lanes):
    if pair := _PAIR.fullmatch(register):
        is_lane_mask, name, half = pair.groups()
        halves = [half] if half else ["LO", "HI"][: lanes // 32 if is_lane_mask else 2]
        return [f"{name}_{each}".lower() for each in halves]
    numbered = [f"{file.lower()}{number}" for file, number in _NUMBERED.findall(register)]
    return ["m0"] if "M0" in register.split("_") else numbered


def _run(machine, *arguments, input=""):
    program = llvm_programs.build(Path(__file__).with_suffix(".cpp"), "amdgpudisassembler")
    return judges.run(
        str(program), machine.target, llvm_features(machine), *arguments, input=input
    ).splitlines()


def _parts(machine, codes):
    return (line.split(";") for line in _run(machine, input="".join(f"{code.hex()}\n" for code in codes)))


def _effects(machine, sides):
    return Effects(
        *(frozenset(name for each in side for name in _names(each, machine.lanes)) for side in sides)
    )


def effects(machine, codes):
    """For the machine code of each instruction."""
    return (_effects(machine, map(str.split, sides)) for *sides, _ in _parts(machine, codes))


def descriptions(machine, codes):
    for *sides, flags in _parts(machine, codes):
        operands = ([each for each in side.split() if not each.startswith("implicit_")] for side in sides)
        implicit = (frozenset(map(str.lower, _IMPLICIT.findall(side))) for side in sides)
        yield Description(_effects(machine, operands), Effects(*implicit), frozenset(flags.split()))


def every_opcode(machine):
    """Machine code for each, in each encoding. As far as there is room, its operands do not overlap."""
    return list(map(bytes.fromhex, _run(machine, "list")))
