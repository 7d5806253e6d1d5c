"""Machine code to mnemonics and operands, by LLVM's disassembler for the code's own target."""

import functools
import itertools
import os
import re
import struct
import subprocess
import tempfile
from dataclasses import dataclass

from tests.equipment import judges
from tests.equipment.emulator.errors import OutOfBounds, Unsupported

_WINDOW = 1 << 16
_LONGEST_INSTRUCTION = 20
_LINE = re.compile(r"^\t(.*?) *// ([0-9A-F]+):((?: [0-9A-F]{8})+)", re.MULTILINE)
_TOKEN = re.compile(r"(, )?((?:[^\s,()\[\]]|\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\])+)")
_ELF_HEADER, _SECTION_HEADER = struct.Struct("<16sHHIQQQIHHHHHH"), struct.Struct("<IIQQQQIIQQ")
_IDENTITY = b"\x7fELF\2\1\1\x40\3"  # 64 bits, little-endian, for HSA.
_ET_REL, _EM_AMDGPU, _SHT_PROGBITS, _SHT_STRTAB, _SHF_CODE = 1, 224, 1, 3, 6
# The upper halves of the first words of v_permlane16_b32 and v_permlanex16_b32, by generation.
_PERMLANE16 = {10: (0xD777, 0xD778), 11: (0xD65B, 0xD65C)}
# For their FI and BOUND_CTRL, LLVM 15 also sets two operands' ABS and NEG, and the result's OP_SEL.
_STRAY_PERMLANE16_BITS = 0b11 << 8 | 1 << 14 | 0b11 << 61


@dataclass(frozen=True)
class Instruction:
    text: str
    words: tuple[int, ...]

    @property
    def size(self):
        return 4 * len(self.words)

    @property
    def mnemonic(self):
        return self.text.partition(" ")[0]

    @property
    def immediate(self):
        """The low 16 bits, where SOPP, SOPK and DS keep their constant."""
        return self.words[0] & 0xFFFF

    def arguments(self):
        """The operands, which commas separate, and the modifiers after them by name."""
        operands, modifiers = [], {}
        for comma, token in _TOKEN.findall(self.text.partition(" ")[2]):
            if comma or not operands:
                operands.append(token)
            else:
                name, _, value = token.partition(":")
                modifiers[name] = value
        return operands, modifiers


def _object_file(code):
    names = b"\0.text\0.shstrtab\0"
    start = _ELF_HEADER.size + 3 * _SECTION_HEADER.size
    sizes = _ELF_HEADER.size, 0, 0, _SECTION_HEADER.size, 3, 2
    return b"".join(
        [
            _ELF_HEADER.pack(_IDENTITY, _ET_REL, _EM_AMDGPU, 1, 0, 0, _ELF_HEADER.size, 0, *sizes),
            bytes(_SECTION_HEADER.size),
            _SECTION_HEADER.pack(
                names.index(b".text"), _SHT_PROGBITS, _SHF_CODE, 0, start, len(code), 0, 0, 4, 0
            ),
            _SECTION_HEADER.pack(
                names.index(b".sh"), _SHT_STRTAB, 0, 0, start + len(code), len(names), 0, 0, 1, 0
            ),
            code,
            names,
        ]
    )


def llvm_features(machine):
    return f"+wavefrontsize{machine.lanes}" + ",+real-true16" * (machine.generation >= 11)


def llvm_options(machine):
    return ["--triple=amdgcn-amd-amdhsa", f"--mcpu={machine.target}", f"--mattr={llvm_features(machine)}"]


@functools.lru_cache(maxsize=256)
def _listing(machine, code):
    """Instructions by offset. LLVM can crash on bytes that are not code, which cuts the listing short."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(_object_file(code))
        file.flush()
        command = [judges.tool("llvm-objdump-22"), "--disassemble", "--disassemble-zeroes", file.name]
        command += llvm_options(machine)
        environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
        output = subprocess.run(command, capture_output=True, text=True, env=environment, check=False).stdout
    lines = _LINE.findall(output[: output.rfind("\n")])
    listing = {int(offset, 16): (text, words) for text, offset, words in lines}
    cleaned = _without_stray_bits(machine, code, listing)
    return listing if cleaned == code else _listing(machine, cleaned)


def _without_stray_bits(machine, code, listing):
    """LLVM 22 cannot read an old v_permlane16. The modifiers are taken to do nothing, as LLVM 15 assumed."""
    cleaned = bytearray(code)
    for offset, (text, words) in listing.items():
        if text.startswith(".long") and int(words[:5], 16) in _PERMLANE16.get(machine.generation, ()):
            encoding = code[offset : offset + 8]
            bits = int.from_bytes(encoding, "little") & ~_STRAY_PERMLANE16_BITS
            cleaned[offset : offset + 8] = bits.to_bytes(len(encoding), "little")
    return bytes(cleaned)


@functools.lru_cache(maxsize=1 << 16)
def _instruction(text, words):
    return Instruction(text, tuple(int(word, 16) for word in words.split()))


def disassemble(machine, code):
    """Every instruction in bytes that hold nothing else."""
    listing = _listing if len(code) <= _WINDOW else _listing.__wrapped__  # A library is too large to keep.
    instructions = list(itertools.starmap(_instruction, listing(machine, bytes(code)).values()))
    if sum(instruction.size for instruction in instructions) != len(code):
        raise Unsupported("LLVM could not disassemble all of the code")
    return instructions


class Code:
    """Fetches instructions from memory, disassembling a window at a time."""

    def __init__(self, machine, memory):
        self.machine, self._memory = machine, memory
        self._windows = []  # (start, length, listing)

    def _known(self, address):
        for start, length, listing in self._windows:
            if address - start < length and address - start in listing:
                return _instruction(*listing[address - start])
        return None

    def at(self, address):
        if instruction := self._known(address):
            return instruction
        region = self._memory.region_at(address)
        if not region.executable or address % 4:
            raise OutOfBounds(f"{address:#x} is not the address of executable code")
        # Kernels share the aligned window. It can miss this address by opening in data or mid-instruction.
        aligned = address - (address - region.address) % _WINDOW
        for start, length in ((aligned, _WINDOW), (address, _WINDOW), (address, _WINDOW // 64), (address, 4)):
            code = self._memory.read(start, min(length + _LONGEST_INSTRUCTION, region.end - start))
            self._windows.append((start, length, _listing(self.machine, code)))
            if instruction := self._known(address):
                return instruction
        raise Unsupported(f"the bytes at {address:#x} are no instruction")
