"""LLVM's hazard pass as a judge of finished gfx10 and gfx11 machine code.

The code is turned back into MIR and given to the pass. Whatever the pass inserts, the code was missing.
"""

import itertools
import re
from dataclasses import dataclass

from tests.equipment.hazards import llvm, mir, program
from tests.equipment.hazards.llvm import Inexpressible

__all__ = ["Finding", "Inexpressible", "inserted"]

BODY = re.compile(r"^body: +\|\n(.*?)^\.\.\.$", re.MULTILINE | re.DOTALL)
STATEMENT = re.compile(r"^    (?!successors:)(\S.*)", re.MULTILINE)
DEPCTR = "S_WAITCNT_DEPCTR"
DEPCTR_FIELDS = {
    "sa_sdst": 0x0001,
    "va_vcc": 0x0002,
    "vm_vsrc": 0x001C,
    "va_ssrc": 0x0100,
    "va_sdst": 0x0E00,
    "va_vdst": 0xF000,
}


@dataclass(frozen=True)
class Finding:
    function: str
    inserted: str  # Such as "S_WAITCNT_DEPCTR va_vdst(0)".
    before: str  # The instruction that follows, disassembled.
    address: int  # Its address.


def inserted(code_object, processor=None):
    """What LLVM would add to the code on its own processor, or on `processor`. Raises Inexpressible."""
    built_for, functions = program.read(code_object)
    entries = {function.instructions[0].address for function in functions}
    findings = []
    for wave_size in sorted({function.wave_size for function in functions}):
        group = [function for function in functions if function.wave_size == wave_size]
        source = mir.write(group, entries, built_for, wave_size)
        result = llvm.llc(source, processor or built_for, wave_size, "-run-pass=post-RA-hazard-rec")
        if result.returncode:
            raise Inexpressible(_complaint(result.stderr, group))
        for function, body in zip(group, BODY.findall(result.stdout), strict=True):
            findings += _findings(function, STATEMENT.findall(body))
    return findings


def _complaint(stderr, functions):
    first = stderr[max(stderr.find("*** Bad machine code"), 0) :].partition("\n\n")[0]
    return re.sub(r"(?<=function:) +f(\d+)", lambda match: f" {functions[int(match[1])].name}", first)


def _findings(function, statements):
    additions = [place for place, statement in enumerate(statements) if mir.NUMBER not in statement]
    if not additions:
        return
    instructions = function.instructions
    indices = [_index(statement) for statement in statements]
    for place in additions:
        following = (indices[later] for later in range(place, len(indices)) if indices[later] is not None)
        index = next(following, len(instructions) - 1)
        description = statements[place].partition(", implicit")[0]
        if description.startswith(DEPCTR):
            unmet = _unmet(int(description.split()[1]), _waits_at(place, index, indices, instructions))
            if not unmet:
                continue
            description = " ".join([DEPCTR, *unmet])
        yield Finding(function.name, description, instructions[index].text, instructions[index].address)


def _index(statement):
    _, found, number = statement.partition(mir.NUMBER)
    return int(number) - 1 if found else None


def _waits_at(place, index, indices, instructions):
    """The code's own waits that do the job of one inserted before `index`.

    For the mask-write hazard LLVM adds a wait without looking at what comes next. It also deletes earlier
    waits and merges their fields into the new one.
    """
    waits = list(
        itertools.takewhile(_is_wait, (instructions[later] for later in range(index, len(instructions))))
    )
    kept = set(indices)
    earlier_additions = (earlier for earlier in range(place - 1, -1, -1) if indices[earlier] is None)
    previous = next(earlier_additions, 0)
    first = next((indices[later] for later in range(previous, place) if indices[later] is not None), index)
    waits += [instructions[deleted] for deleted in range(first, index) if deleted not in kept]
    return [int(wait.encoding, 16) for wait in waits if wait.text.startswith("s_waitcnt_depctr")]


def _is_wait(instruction):
    return instruction.text.startswith(("s_waitcnt_depctr", *mir.HINTS))


def _unmet(wanted, waits):
    """The fields in which `wanted` is stricter than all of `waits`. All ones waits for nothing."""
    return [
        f"{name}({(wanted & mask) // (mask & -mask)})"
        for name, mask in DEPCTR_FIELDS.items()
        if wanted & mask < min((wait & mask for wait in waits), default=mask)
    ]
