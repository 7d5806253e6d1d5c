"""The constants that a cubin's kernels store, read from NVIDIA's disassembly.

Only copies of constants are followed. Whatever else an instruction writes is unknown, so a value that is
found was computed by ptxas and not here.
"""

import re
import subprocess
import tempfile
from typing import NamedTuple

from tests.equipment import judges
from tests.equipment.ptx_reference.types import wrap

_KERNEL = re.compile(r"^\.text\.(\w+):\n(.*?)(?=^//-|\Z)", re.MULTILINE | re.DOTALL)
_LINE = re.compile(r"^(\S+:)$|^\s+/\*[0-9a-f]+\*/\s+(@\S+ )?([\w.]+) ?(.*?) *; +/\* 0x(\w+)", re.MULTILINE)
_REGISTER = re.compile(r"(U?R)(\d+)")
_OFFSET = re.compile(r"\+(0x[0-9a-f]+)\]$")
_WIDE = re.compile(r"^(D[A-Z]+|CS2R)\b|\.(64|128|WIDE|[FSU]64)\b")
_STORED_BITS = {"STG.E.U16": 16, "STG.E": 32, "STG.E.64": 64}
# For each spelling of a copy, the operands that stand between its result and its source.
_COPIES = {"MOV": [], "UMOV": [], **{f"IMAD{it}": ["RZ", "RZ"] for it in (".MOV", ".MOV.U32", ".U32")}}


class _LowHalf(NamedTuple):
    """A register of which no more is known."""

    bits: int


def stored_constants(cubin, compute=None):
    """For each kernel, the constant that it stores at each offset from a pointer in a register.

    `compute` may tell what an instruction other than a copy writes.
    """
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        options = ["--print-code", "--print-instruction-encoding", "--no-dataflow"]
        command = [judges.nvidia_tool("nvdisasm"), *options, file.name]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name: stores_in(code, compute) for name, code in _KERNEL.findall(listing)}


def stores_in(code, compute=None):
    known, stores = {}, {}
    for label, guard, opcode, rest, encoding in _LINE.findall(code):
        operands = rest.replace(".reuse", "").split(", ")
        if label or opcode.startswith("CALL"):
            known.clear()
        elif opcode.startswith("STG"):
            if offset := _OFFSET.search(operands[0]):
                at = int(offset[1], 16)
                # A store that is one of several, or that may be skipped, does not say what is left there.
                stores[at] = None if guard or at in stores else _stored(known, opcode, operands[1])
        else:
            copied = {} if guard else _copied(known, opcode, operands, encoding)
            if compute and not (guard or copied):
                copied = compute(known, opcode, operands)
            for name in _written(opcode, operands):
                known.pop(name, None)
            known |= copied
    return {at: value for at, value in stores.items() if value is not None}


def _registers(first, count):
    if not (match := _REGISTER.fullmatch(first)):
        return [first] * count
    return [f"{match[1]}{int(match[2]) + index}" for index in range(count)]


def value_of(known, operand):
    if operand in ("RZ", "URZ"):
        return 0
    if re.fullmatch("-?0x[0-9a-f]+", operand):
        return wrap(int(operand, 16), 32)
    return value if isinstance(value := known.get(operand), int) else None


def _stored(known, opcode, source):
    if not (bits := _STORED_BITS.get(opcode)):
        return None
    if bits == 16 and isinstance(half := known.get(source), _LowHalf):
        return half.bits
    words = [value_of(known, name) for name in _registers(source, -(-bits // 32))]
    if None in words:
        return None
    return wrap(sum(word << 32 * at for at, word in enumerate(words)), bits)


def _written(opcode, operands):
    """At least the registers and predicates that it writes."""
    first = next((each for each in operands if not is_predicate(each)), "")
    count = 4 if ".128" in opcode else 2 if _WIDE.search(opcode) else 1
    return [*_registers(first, count), *filter(is_predicate, operands[:3])]


def is_predicate(operand):
    return re.fullmatch(r"U?P[T\d]", operand)


def _copied(known, opcode, operands, encoding):
    result, *sources = operands
    if _COPIES.get(opcode) == sources[:-1]:
        return {result: value_of(known, sources[-1])}
    if opcode == "CS2R" and sources == ["SRZ"]:
        return dict.fromkeys(_registers(result, 2), 0)
    if opcode == "HFMA2.MMA" and sources[:2] == ["-RZ", "RZ"] and len(sources) == 4:
        return {result: int(encoding, 16) >> 32}  # -0 plus two halves, whose text would hide a NaN's bits.
    if opcode == "PRMT" and sources[1] == "0x7610" and (low := value_of(known, sources[0])) is not None:
        return {result: _LowHalf(wrap(low, 16))}
    return {}
