"""Machine code to mnemonics and operands, by LLVM's disassembler for the code's own target."""

import functools
import re
import struct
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


@dataclass(frozen=True)
class Machine:
    """What decides how bytes decode and behave."""

    target: str
    lanes: int

    def __post_init__(self):
        if not re.fullmatch(r"gfx1[01]\d\w", self.target):
            raise Unsupported(f"{self.target} is not modelled: only gfx10 and gfx11 are")

    @property
    def generation(self):
        return int(self.target[3:5])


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


@functools.lru_cache(maxsize=64)
def _listing(machine, code):
    with tempfile.NamedTemporaryFile() as file:
        file.write(_object_file(code))
        file.flush()
        options = (
            "--triple=amdgcn-amd-amdhsa",
            f"--mcpu={machine.target}",
            f"--mattr=+wavefrontsize{machine.lanes}",
        )
        output = judges.run("llvm-objdump-22", "--disassemble", "--disassemble-zeroes", *options, file.name)
    return {int(offset, 16): (text, words) for text, offset, words in _LINE.findall(output)}


def _instruction(text, words):
    return Instruction(text, tuple(int(word, 16) for word in words.split()))


def disassemble(machine, code):
    """Every instruction in some bytes of code."""
    return [_instruction(*line) for line in _listing(machine, bytes(code)).values()]


class Code:
    """Fetches instructions from memory, disassembling a window at a time."""

    def __init__(self, machine, memory):
        self.machine, self._memory = machine, memory
        self._windows = {}

    def at(self, address):
        region = self._memory.region_at(address)
        if not region.executable or address % 4:
            raise OutOfBounds(f"{address:#x} is not the address of executable code")
        # A window that opens inside an instruction may stay out of step up to this address.
        for start in (address - (address - region.address) % _WINDOW, address):
            if start not in self._windows:
                size = min(_WINDOW + _LONGEST_INSTRUCTION, region.end - start)
                self._windows[start] = _listing(self.machine, self._memory.read(start, size))
            if line := self._windows[start].get(address - start):
                return _instruction(*line)
        raise Unsupported(f"the bytes at {address:#x} are no instruction")
