"""Finds how MIR spells a decoded instruction.

The hazard pass knows pseudo opcodes, with their results and implicit operands marked; the disassembler gives
encodings. No tool prints the table between the two, so it is guessed, corrected from llc's complaints, and
accepted only when llc lowers the guess to the encoding that it came from.
"""

import hashlib
import json
import os
import re
from dataclasses import astuple, dataclass, replace
from functools import cache
from pathlib import Path

from tests.equipment import judges
from tests.equipment.cache import cached_directory
from tests.equipment.hazards import llvm

GENERATION = re.compile(r"(_w32|_w64)?_gfx1\d$")
# Pseudo opcodes keep the names of the oldest generation that had the instruction.
RENAMES = [
    (r"^V_\w+?(?=V_[A-Z]{3})(?<!^V_DI)(?<!RE)(?<!MO)", ""),  # Some encodings are named for both: V_NEWV_OLD.
    (r"^V_ADD_CO_CI_", "V_ADDC_"),
    (r"^V_SUB(REV)?_CO_CI_", r"V_SUBB\1_"),
    (r"_NC_(?!U16)", "_"),
    (r"^V_CLS_I32", "V_FFBH_I32"),
    (r"^V_CLZ_I32_", "V_FFBH_"),
    (r"^V_CTZ_I32_", "V_FFBL_"),
    (r"^V_CVT_FLOOR_", "V_CVT_FLR_"),
    (r"^V_CVT_NEAREST_", "V_CVT_RPI_"),
    (r"^V_CVT_PK_(RTZ|NORM)", r"V_CVT_PK\1"),
    (r"_DX9_ZERO_", "_LEGACY_"),
    (r"^V_DOT2ACC_", "V_DOT2C_"),
    (r"^(V_CMPX?)_T_F", r"\1_TRU_F"),
    (r"^(V_CMPX_\w+?)_(e32|e64|sdwa)", r"\1_nosdst_\2"),
    (r"^(V_(READ|WRITE)LANE_B32)_e64", r"\1"),
    (r"^(S_(BUFFER_)?LOAD)_B32", r"\1_DWORD"),
    (r"^(S_(BUFFER_)?LOAD)_B(\d+)", lambda match: f"{match[1]}_DWORDX{int(match[3]) // 32}"),
    (r"_ATOMIC_F(MIN|MAX)_X2", r"_ATOMIC_\1_F64"),
]
NO_RESULT = re.compile(
    r"V_CMPX|V_CMP_\w+_e32|S_(BIT)?CMP|S_SET|S_WAIT|\w+_STORE|DS_WRITE|\w+_ATOMIC(?!\w+_RTN)"
)
TWO_RESULTS = re.compile(r"V_\w+_CO_\w*U32_(e64|gfx10)|V_MAD_[IU]64|V_DIV_SCALE|V_DUAL|V_SWAP")
MAX_RESULTS = 2
MODE = "implicit $mode"
SPARE = [MODE] * 6  # LLVM's verifier crashes on too few operands, but complains of these.


@dataclass(frozen=True)
class Shape:
    name: str
    results: int
    implicit: tuple[str, ...]
    # Last operands that the disassembler leaves out: true for the old value of the result, false for a flag.
    omitted: tuple[bool, ...] = ()

    def spell(self, operands, *suffix):
        results = ", ".join(operands[: self.results])
        if self.name.endswith("_dpp"):
            operands = operands[:-1]  # Pseudo opcodes have no fetch-inactive flag.
        omitted = (operands[0] if tied else "0" for tied in self.omitted)
        rest = ", ".join([*operands[self.results :], *omitted, *self.implicit, *suffix])
        return f"{results} = {self.name} {rest}" if results else f"{self.name} {rest}"


def shapes(samples, processor, wave_size):
    """The shape of each opcode in `samples`, which maps it to the operands of one use."""
    known = _known()
    if unknown := {opcode: operands for opcode, operands in samples.items() if opcode not in known}:
        learned = _learn(unknown, processor, wave_size)
        known |= _read_store() | learned
        staged = _store().with_suffix(f".{os.getpid()}")
        staged.write_text(json.dumps({opcode: astuple(shape) for opcode, shape in known.items()}))
        staged.replace(_store())
    return known


@cache
def _known():
    return _read_store()


@cache
def _store():
    digest = hashlib.sha256(Path(__file__).read_bytes() + judges.run("llc-22", "--version").encode())
    return cached_directory("mir-shapes", lambda directory: None) / f"{digest.hexdigest()[:12]}.json"


def _read_store():
    stored = json.loads(_store().read_text()) if _store().exists() else {}
    return {
        opcode: Shape(name, results, *map(tuple, rest)) for opcode, (name, results, *rest) in stored.items()
    }


class _Search:
    """The guesses that are left for one opcode, the likeliest first."""

    def __init__(self, opcode, operands):
        self.opcode, self.operands = opcode, operands
        counts = _result_counts(opcode, operands)
        self.guesses = [Shape(name, count, _implicit(opcode)) for name in _names(opcode) for count in counts]
        self.complaints = []

    def function(self, name):
        # Two blocks, so that a branch has somewhere to go.
        return llvm.function(
            name, ["  bb.0:", f"    {self.guesses[0].spell(self.operands, *SPARE)}", "  bb.1:"]
        )

    def correct(self, complaint):
        guess = self.guesses[0]
        missing = re.search(r"missing implicit register operand '(.*)'", complaint)
        if missing and missing[1] not in guess.implicit:
            self.guesses = [
                replace(other, implicit=(*other.implicit, missing[1])) if other.name == guess.name else other
                for other in self.guesses
            ]
            return
        omitted = _faulted_operands("Explicit operand marked as implicit", complaint)
        if omitted and not guess.omitted:
            tied = _faulted_operands("Operand should be tied", complaint)
            self.guesses[0] = replace(guess, omitted=tuple(place in tied for place in omitted))
            return
        summary = re.findall(r"Bad machine code: (.*) \*", complaint) or complaint
        self.complaints.append(f"{guess.spell(self.operands)}: {summary}")
        wrong_name = "marked as use" not in complaint and "marked as def" not in complaint
        self.guesses = [other for other in self.guesses[1:] if not (wrong_name and other.name == guess.name)]
        if not self.guesses:
            raise llvm.Inexpressible("\n".join([f"MIR has no spelling of {self.opcode}", *self.complaints]))


def _faulted_operands(fault, report):
    return re.findall(rf"{fault} \*\*\*\n(?:- .*\n)*?- operand (\d+)", report)


def _learn(samples, processor, wave_size):
    """All opcodes go to llc together; it stops at the first complaint, and that guess is corrected."""
    searches = [_Search(opcode, operands) for opcode, operands in samples.items()]
    while True:
        mir = "".join(search.function(f"f{index}") for index, search in enumerate(searches))
        result = llvm.llc(mir, processor, wave_size, "-start-after=branch-relaxation", "-asm-show-inst")
        complaints = (
            _failure(result.stderr, mir) if result.returncode else _mismatches(result.stdout, searches)
        )
        if not complaints:
            return {search.opcode: search.guesses[0] for search in searches}
        for index, complaint in complaints.items():
            searches[index].correct(complaint)


def _failure(stderr, mir):
    if match := re.search(r"<stdin>:(\d+):\d+: (.*)", stderr):
        return {mir.splitlines()[: int(match[1])].count("---") - 1: match[2]}
    if match := re.search(r"- function: +f(\d+)", stderr):
        return {int(match[1]): stderr}
    if match := re.search(r"on function '@f(\d+)'", stderr):
        return {int(match[1]): stderr.splitlines()[0]}
    raise llvm.Inexpressible(stderr)


def _mismatches(assembly, searches):
    complaints = {}
    for index, body in enumerate(re.split(r"^f\d+:", assembly, flags=re.MULTILINE)[1:]):
        lowered = re.findall(r"<MCInst #\d+ (\w+)", body)[:1]
        if [GENERATION.sub("", name) for name in lowered] != [GENERATION.sub("", searches[index].opcode)]:
            complaints[index] = f"lowered to {lowered}"
    return complaints


def _names(opcode):
    # Dual issue has no pseudo opcodes; those of V_MOVREL want to know which array is indexed.
    if opcode.startswith(("V_DUAL", "V_MOVREL")):
        return [opcode]
    name = GENERATION.sub("", opcode)
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    if name.startswith("DS_"):  # The plain ones read M0, which only gfx8 and older do.
        return [f"{name}_gfx9", name]
    if name.startswith(("V_PK_", "V_FMA_MIX")):
        return [name, f"{name}_e32"]
    if name.startswith("V_WMMA"):
        return [name.replace("twoaddr", "threeaddr") + GENERATION.search(opcode)[1]]
    if name.startswith("V_") and not re.search("_(e32|e64|sdwa|dpp)", name):
        return [f"{name}_e64", name, f"{name}_opsel_e64", f"{name}_gfx9_e64", f"{name}_e32"]
    return [name]


def _result_counts(opcode, operands):
    likeliest = 0 if NO_RESULT.match(opcode) else 2 if TWO_RESULTS.match(opcode) else 1
    possible = [
        count
        for count in range(min(MAX_RESULTS, len(operands)) + 1)
        if all(operand.startswith("$") for operand in operands[:count])
    ]
    return sorted(possible, key=lambda count: count != likeliest)


def _implicit(opcode):
    """A head start. llc accepts spare operands, so only MODE, which is in no hazard, may be one."""
    operands = [MODE]
    if not opcode.startswith(("S_", "V_READLANE", "V_WRITELANE")):
        operands.append("implicit $exec")
    if opcode.startswith("V_CMPX"):
        operands.append("implicit-def $exec")
    elif re.match(r"V_CMP_\w+_e32", opcode):
        operands.append("implicit-def $vcc")
    return tuple(operands)
