"""A code object as LLVM's own tools decode it: functions, instructions and operands."""

import bisect
import io
import re
import tempfile
from dataclasses import dataclass
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from tests.equipment import judges
from tests.equipment.hazards import llvm

KERNEL_CODE_PROPERTIES = slice(56, 58)
WAVEFRONT_SIZE_32 = 1 << 10
LISTING_LINE = re.compile(r"^\t([^/\n]*(?:/[^/\n]+)*)// ([0-9A-F]+): ([0-9A-F ]*[0-9A-F])", re.MULTILINE)
OPERAND = re.compile(r"<MCOperand (\w+):([^>]*)>")
REGISTER_VARIANT = re.compile(r"_(gfx11plus|gfxpre11|gfx9plus|vi|ci)(?=_|$)")


class Instruction(NamedTuple):
    address: int
    text: str
    encoding: str  # Its words, in hexadecimal.


class Decoded(NamedTuple):
    opcode: str  # LLVM's name for the encoding, such as V_ADD_NC_U32_e32_gfx11.
    operands: tuple[str, ...]  # As MIR spells them.


@dataclass(frozen=True)
class Function:
    name: str
    wave_size: int
    instructions: list[Instruction]


def read(code_object):
    """The target and the functions. Code without a symbol counts with the function before it."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(code_object)
        file.flush()
        header = judges.run("llvm-readelf-22", "--file-header", file.name)
        listing = judges.run("llvm-objdump-22", "--disassemble", "--disassemble-zeroes", file.name)
    processor = re.search(r"Flags:.*?(gfx[\w-]+)", header)[1] + ":xnack-" * ("xnack-" in header)
    instructions = [
        Instruction(int(at, 16), text.rstrip(), words) for text, at, words in LISTING_LINE.findall(listing)
    ]
    if not instructions:
        return processor, []
    names, wave_sizes = _symbols(ELFFile(io.BytesIO(code_object)))
    addresses = [instruction.address for instruction in instructions]
    names.setdefault(addresses[0], ".text")
    starts = sorted(names)
    bounds = [bisect.bisect_left(addresses, start) for start in starts]
    return processor, [
        Function(names[start], _wave_size(names[start], wave_sizes), instructions[first:end])
        for start, first, end in zip(starts, bounds, [*bounds[1:], len(addresses)], strict=True)
        if first < end
    ]


def _symbols(elf):
    """Function names by address, and wave sizes by kernel."""
    names, wave_sizes = {}, {}
    table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
    for symbol in table.iter_symbols():
        if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] != "SHN_UNDEF":
            names[symbol["st_value"]] = symbol.name
        elif symbol.name.endswith(".kd"):
            elf.stream.seek(next(elf.address_offsets(symbol["st_value"])))
            properties = int.from_bytes(elf.stream.read(symbol["st_size"])[KERNEL_CODE_PROPERTIES], "little")
            wave_sizes[symbol.name.removesuffix(".kd")] = 32 if properties & WAVEFRONT_SIZE_32 else 64
    return names, wave_sizes


def _wave_size(name, wave_sizes):
    """A called function runs at the size of the kernels around it."""
    sizes = {wave_sizes[name]} if name in wave_sizes else set(wave_sizes.values())
    if len(sizes) != 1:
        raise llvm.Inexpressible(f"{name}: no kernel descriptor settles its wave size")
    return sizes.pop()


def decode(encodings, processor, wave_size):
    """The opcode and operands of each encoding."""
    source = "".join(f"[{_byte_list(encoding)}]\n" for encoding in encodings)
    options = [f"-triple={llvm.TRIPLE}", *llvm.target_options(processor, wave_size)]
    output = judges.run("llvm-mc-22", "--disassemble", "--show-inst", *options, input=source)
    return [_decoded(description) for description in output.split("<MCInst ")[1:]]


def _byte_list(encoding):
    return " ".join(
        f"0x{bytes.fromhex(word)[::-1].hex(' ').replace(' ', ' 0x')}" for word in encoding.split()
    )


def _decoded(description):
    opcode = re.match(r"#\d+ (\w+)", description)[1]
    return Decoded(opcode, tuple(_operand(kind, value) for kind, value in OPERAND.findall(description)))


def _operand(kind, value):
    if kind == "Reg":
        return "$" + REGISTER_VARIANT.sub("", value).lower()
    if kind == "Expr":  # A literal that could have been an inline constant, as in lit(0x1).
        return str(int(value.rpartition("(")[2].rstrip(")"), 0))
    return value
