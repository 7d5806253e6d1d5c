"""Operand text to functions that read and write a wave's registers."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fatpack.emulator.disassembly import Instruction, is_vop3_or_vop3p, is_vop3p
from fatpack.emulator.errors import BadRegister, Unsupported
from fatpack.emulator.instructions import constants
from fatpack.emulator.machine import Machine
from fatpack.emulator.numbers import UNSIGNED, Lanes, Number, ScalarType
from fatpack.emulator.pseudocode import catalog
from fatpack.emulator.pseudocode.catalog import Format
from fatpack.emulator.pseudocode.compiler import Routine
from fatpack.emulator.registers import (
    AGPR,
    BOTH_HALVES,
    EXEC,
    FLAT_SCRATCH,
    HIGH_HALF,
    LOW_HALF,
    M0,
    NULL,
    TTMP,
    VCC,
    XNACK_MASK,
    sgpr_set,
    vgpr_set,
)
from fatpack.emulator.wave import Pause, Wave

Reader = Callable[[Wave], Number]
Writer = Callable[[Wave, Number, Lanes], None]  # One for a scalar register ignores the lanes.
Run = Callable[[Wave], Pause | None]
Binder = Callable[["Binding"], Run]

B32, B64 = Format("B32", 32), Format("B64", 64)
_REGISTER = re.compile(r"(v|a|s|ttmp)(?:(\d+)(?:\.([lh]))?|\[(\d+):(\d+)\])")
_NAMED = {"m0": (M0, 1), "null": (NULL, 1)}
for _name, _number in (
    ("vcc", VCC),
    ("exec", EXEC),
    ("flat_scratch", FLAT_SCRATCH),
    ("xnack_mask", XNACK_MASK),
):
    _NAMED |= {_name: (_number, 2), f"{_name}_lo": (_number, 1), f"{_name}_hi": (_number + 1, 1)}
CONDITIONS: dict[str, Reader] = {
    "src_scc": lambda wave: wave.scc,
    "src_vccz": lambda wave: wave.mask(VCC) == 0,
    "src_execz": lambda wave: wave.mask(EXEC) == 0,
}


@dataclass(frozen=True, slots=True)
class Step:
    """`run(wave)` executes the instruction, and returns a Pause if the wave must stop there."""

    run: Run
    registers: int  # Those that must be owned and not loading.
    size: int


@dataclass(frozen=True)
class Register:
    is_vector: bool
    number: int
    count: int = 1
    is_high: bool = False


def register_of(text: str) -> Register | None:
    """The register that an operand names."""
    if text in _NAMED:
        return Register(False, *_NAMED[text])
    match = _REGISTER.fullmatch(text)
    if not match:
        return None
    file, single, half, first, last = match.groups()
    number = int(single or first) + {"ttmp": TTMP, "a": AGPR}.get(file, 0)
    return Register(file in ("v", "a"), number, 1 if single else int(last) - int(first) + 1, half == "h")


def fixed(value: Number) -> Reader:
    return lambda _wave: value


def integer(text: str, _instruction: Instruction) -> int:
    return int(text, 0)


def _immediate(_text: str, instruction: Instruction) -> int:
    return instruction.immediate


class Binding:
    """One instruction while it is given its meaning: notes the registers and modifiers that get used."""

    def __init__(self, machine: Machine, instruction: Instruction) -> None:
        self.machine, self.instruction = machine, instruction
        self.operation = catalog.operation_of(instruction.mnemonic, machine)
        self.operands, self.modifiers = instruction.arguments()
        self.registers = 0

    @property
    def is_vop3(self) -> bool:
        return is_vop3_or_vop3p(self.machine, self.instruction.words[0]) and not self.is_vop3p

    @property
    def is_vop3p(self) -> bool:
        return is_vop3p(self.machine, self.instruction.words[0])

    def flag(self, name: str) -> bool:
        return self.modifiers.pop(name, None) is not None

    def number(self, name: str, default: int = 0) -> int:
        return int(self.modifiers.pop(name), 0) if name in self.modifiers else default

    def numbers(self, name: str, default: Sequence[int] = ()) -> Sequence[int]:
        if name not in self.modifiers:
            return default
        return [int(each) for each in self.modifiers.pop(name).strip("[]").split(",")]

    def offset(
        self, dtype: ScalarType, name: str = "offset", parse: Callable[[str, Instruction], int] = integer
    ) -> Reader:
        return self.instruction.constant(self.modifiers.pop(name, "0"), dtype, parse)

    def immediate(self) -> Reader:
        return self.instruction.constant("", np.uint16, _immediate)

    def register(self, text: str) -> Register:
        register = register_of(text)
        if register is None:
            raise Unsupported(f"{text} is not a known register")
        if text.startswith("a") and not self.machine.has_agprs:
            raise Unsupported(f"this GPU has no {text}")  # LLVM reads a reserved bit of gfx9 so.
        return register

    def use(self, register: Register, count: int = 1, halves: int = BOTH_HALVES) -> None:
        if register.is_vector:
            self.registers |= vgpr_set(register.number, count, halves)
        elif register.number != NULL:
            self.registers |= sgpr_set(register.number, count)

    def reader(self, text: str, format: Format = B32, halves: int = BOTH_HALVES) -> Reader:
        """Reads 64 bits for a format that wide, or else the whole 32."""
        width = max(format.width, 32)
        dtype, register = UNSIGNED[width], register_of(text)
        if text in CONDITIONS:
            self.use(Register(False, VCC if text == "src_vccz" else NULL), self.machine.lanes // 32)
            return lambda wave: CONDITIONS[text](wave).astype(dtype)
        if register is None or text == "null":
            return self.instruction.constant(
                text, dtype, functools.partial(constants.bits, self.machine, format)
            )
        self.use(register, width // 32, halves)
        n = register.number
        if not register.is_vector:
            return lambda wave: wave.sgpr(n, width)
        if width == 32:
            return lambda wave: wave.vgpr(n)
        return lambda wave: wave.vgpr(n + 1).astype(dtype) << 32 | wave.vgpr(n)

    def writer(self, text: str, width: int = 32) -> Writer:
        register = self.register(text)
        self.use(register, width // 32)
        n = register.number
        if text.startswith("flat_scratch") and self.machine.sets_up_scratch:
            raise BadRegister(f"{text} is read-only on {self.machine.target}")

        def forbid(_wave: Wave, _value: Number, _lanes: Lanes) -> None:
            raise BadRegister(f"only a trap handler may write {text}")

        def write_vgprs(wave: Wave, value: Number, lanes: Lanes) -> None:
            wave.set_vgpr(n, value.astype(np.uint32), lanes)
            if width == 64:
                wave.set_vgpr(n + 1, (value >> 32).astype(np.uint32), lanes)

        if text.startswith("ttmp"):
            return forbid  # Not an error until it runs: gfx11's abort sequence has one, behind a trap.
        if text == "null":
            return lambda _wave, _value, _lanes: None
        return (
            write_vgprs if register.is_vector else lambda wave, value, _lanes: wave.set_sgpr(n, value, width)
        )

    def half_writer(self, text: str, is_high: bool) -> Writer:
        register = self.register(text)
        self.use(register, halves=HIGH_HALF if is_high else LOW_HALF)
        return lambda wave, value, lanes: wave.set_half(register.number, is_high, value, lanes)

    def mask_reader(self, text: str) -> Reader:
        count = self.machine.lanes
        read = self.reader(text, Format(f"B{count}", count))
        return lambda wave: wave.lanes_of(read(wave))

    def mask_writer(self, text: str) -> Writer:
        """Lanes that are not enabled get a zero."""
        write = self.writer(text, self.machine.lanes)
        return lambda wave, value, lanes: write(wave, wave.mask_of(value & lanes), lanes)


class Connection:
    """A routine with its operands.

    The mappings hold functions that make a reader or a writer, so that only used operands count.
    """

    def __init__(
        self,
        routine: Routine,
        readers: Mapping[str, Callable[[], Reader]],
        writers: Mapping[str, Callable[[], Writer]],
    ) -> None:
        if missing := {*routine.inputs} - {*readers} | {*routine.outputs} - {*writers}:
            raise Unsupported(f"the operand {min(missing)} is not modelled")
        self._run = routine.run
        self._reads = [readers[name]() for name in routine.inputs]
        self._writes = [writers[name]() for name in routine.outputs]

    def step(self, enabled: Reader) -> Run:
        return lambda wave: self.commit(wave, self.compute(wave), enabled(wave))

    def compute(self, wave: Wave) -> Sequence[Number]:
        return self._run(wave.mode, *[read(wave) for read in self._reads])

    def commit(self, wave: Wave, results: Sequence[Number], lanes: Lanes) -> None:
        for write, value in zip(self._writes, results, strict=True):
            write(wave, value, lanes)
