"""One instruction as it is being lowered: its modifiers, and the reading and writing of its operands."""

from __future__ import annotations

import struct
from collections.abc import Collection, Sequence
from functools import lru_cache
from math import copysign, inf

from fatpack.recompile.ptx.builder import Value, number
from fatpack.recompile.ptx.constants import as_float
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.frame import Frame, Memory, Register, Vector
from fatpack.recompile.ptx.special import special_register
from fatpack.recompile.ptx.symbols import function_pointer
from fatpack.recompile.ptx.syntax import Address, Float, Function, Group, Instruction, Name, Operand
from fatpack.recompile.ptx.types import GENERIC, PRED, TYPES, Type, address_type, pointer_type

_SINK = Name("_")


@lru_cache(maxsize=1 << 12)
def _parts(mnemonic: str) -> tuple[str, tuple[str, ...], tuple[Type, ...]]:
    opcode, *words = mnemonic.split(".")
    return (
        opcode,
        tuple(it for it in words if it not in TYPES),
        tuple(TYPES[it] for it in words if it in TYPES),
    )


def bits_of_constant(constant: Float, type: Type) -> int:
    """A float of another width is converted."""
    width = type.bits * type.lanes
    if constant.width == width:
        return constant.bits
    if type.kind != "f" or type.bits == 16:
        raise MalformedError(f"a float of {constant.width} bits cannot stand here")
    value, format = as_float(constant), "<f" if width == 32 else "<d"
    try:
        return int.from_bytes(struct.pack(format, value), "little")
    except OverflowError:
        return int.from_bytes(struct.pack(format, copysign(inf, value)), "little")


class Site:
    def __init__(self, frame: Frame, instruction: Instruction) -> None:
        self.frame, self.builder, self.instruction = frame, frame.builder, instruction
        self.opcode, modifiers, self._types = _parts(instruction.mnemonic)
        self.modifiers = list(modifiers)  # Those that nothing has taken yet.

    def take(self, *options: str) -> str:
        """The first modifier that is one of these, or nothing."""
        for modifier in self.modifiers:
            if modifier in options:
                self.modifiers.remove(modifier)
                return modifier
        return ""

    def need(self, *options: str) -> str:
        if found := self.take(*options):
            return found
        raise UnsupportedError(f"only its forms with .{' or .'.join(options)} have a translation")

    def types(self, count: int) -> tuple[Type, ...]:
        if len(self._types) != count:
            if self.modifiers:
                raise UnsupportedError(f".{self.modifiers[-1]} has no translation")
            raise MalformedError(f"{self.opcode} takes {count} type{'s' * (count != 1)}")
        return self._types

    @property
    def is_on_floats(self) -> bool:
        return bool(self._types) and self._types[-1].is_float

    def type(
        self, kinds: Collection[str] = (), widths: Collection[int] = (), may_be_packed: bool = False
    ) -> Type:
        (type,) = self.types(1)
        is_allowed = (not kinds or type.kind in kinds) and (not widths or type.bits in widths)
        if not is_allowed or (type.lanes > 1 and kinds and not may_be_packed):
            raise UnsupportedError("it has no translation for this type")
        return type

    def operands(self, count: int, optional: int = 0) -> tuple[Operand, ...]:
        operands = self.instruction.operands
        if not count <= len(operands) <= count + optional:
            raise MalformedError(f"{self.instruction.mnemonic} cannot have {len(operands)} operands")
        return operands

    def read(self, operand: Operand, type: Type) -> Value:
        """A wider register gives its low bits."""
        builder, bits = self.builder, type.bits * type.lanes
        if isinstance(operand, Name):
            value = self._value_of(operand, type)
            if value.type == type.ir:
                return value
            if (value.bits == 1) != (bits == 1):
                raise MalformedError(f"{operand.name} is {'no' if bits == 1 else 'a'} predicate")
            return builder.cast(
                "bitcast", value if value.bits == bits else builder.resize(value, bits), type.ir
            )
        if isinstance(operand, Float):
            return builder.cast("bitcast", number(f"i{bits}", bits_of_constant(operand, type)), type.ir)
        if not isinstance(operand, int):
            raise MalformedError("expected a register or a constant")
        if type.is_float:
            raise MalformedError("expected a float, and found an integer")
        return number(type.ir, bool(operand) if type is PRED else operand)

    def read_all(self, operands: Sequence[Operand], type: Type) -> list[Value]:
        return [self.read(operand, type) for operand in operands]

    def _value_of(self, operand: Name, type: Type) -> Value:
        builder, meaning = self.builder, self.frame.find(operand.name)
        if isinstance(meaning, Register):
            if meaning.bits < type.bits * type.lanes and meaning.bits > 1:
                raise MalformedError(f"{operand.name} has only {meaning.bits} bits")
            value = self.get(meaning, type)
        elif isinstance(meaning, Memory):
            value = builder.cast("ptrtoint", meaning.pointer, address_type(meaning.space))
        elif isinstance(meaning, Function):
            value = builder.cast("ptrtoint", function_pointer(self.frame, meaning), "i64")
        elif meaning is None:
            value = special_register(self.frame, operand.name)
        else:
            raise MalformedError(f"{operand.name} has no value")
        if operand.is_negated and value.type != "i1":
            raise MalformedError(f"{operand.name} is no predicate")
        if operand.offset:
            return builder.binary("add", builder.as_integer(value), operand.offset)
        return builder.invert(value) if operand.is_negated else value

    def get(self, register: Register, likely: Type) -> Value:
        if register.slot is None:
            register.slot = self.builder.slot(
                likely.ir if likely.size * 8 == register.bits else f"i{register.bits}"
            )
        return self.builder.get(register.slot)

    def write(self, operand: Operand, value: Value, is_signed: bool = False) -> None:
        """A wider register gets the value extended."""
        if operand == _SINK:
            return
        is_plain = isinstance(operand, Name) and not (operand.offset or operand.is_negated)
        register = self.frame.find(operand.name) if isinstance(operand, Name) and is_plain else None
        if not isinstance(register, Register):
            what = operand.name if isinstance(operand, Name) else "the result"
            raise MalformedError(f"{what} is no declared register")
        if register.bits != value.bits:
            if register.bits < value.bits or value.bits == 1:
                raise MalformedError(
                    f"a register of {register.bits} bits cannot take a result of {value.bits}"
                )
            value = self.builder.resize(value, register.bits, is_signed)
        register.slot = register.slot or self.builder.slot(value.type)
        self.builder.put(register.slot, value)

    def elements(self, operand: Operand) -> Sequence[Operand]:
        """Of a vector. Anything else is its own only element."""
        if isinstance(operand, Group):
            return operand.items
        if isinstance(operand, Name) and isinstance(vector := self.frame.find(operand.name), Vector):
            return [Name(f"{operand.name}.{component}") for component in "xyzw"[: len(vector.registers)]]
        return (operand,)

    def halves(self, operand: Operand, type: Type) -> list[Value]:
        """The elements of a packed pair, or the one value."""
        value = self.read(operand, type)
        if type.lanes == 1:
            return [value]
        return [self.builder.cast("bitcast", half, type.element.ir) for half in self.builder.split(value, 2)]

    def write_halves(self, operand: Operand, halves: list[Value]) -> None:
        self.write(operand, halves[0] if len(halves) == 1 else self.builder.join(halves))

    def pointer(self, operand: Operand, space: int) -> tuple[Value, int]:
        """And the space that it points into: a variable's own, where the access is generic."""
        if not isinstance(operand, Address):
            raise MalformedError("expected an address in brackets")
        builder, meaning = self.builder, operand.base and self.frame.find(operand.base)
        if isinstance(meaning, Memory):
            if space not in (GENERIC, meaning.space) and meaning.variable.space != "param":
                raise MalformedError(f"{operand.base} is in .{meaning.variable.space}")
            return builder.offset(meaning.pointer, operand.offset), meaning.space
        if operand.base is None:
            base = number("i64", 0)
        elif isinstance(meaning, Register) and meaning.bits > 1:
            base = self.get(meaning, Type("u", meaning.bits))
        else:
            raise MalformedError(f"{operand.base} is no declared register or variable")
        base = builder.resize(base, int(address_type(space)[1:]))
        return builder.offset(builder.cast("inttoptr", base, pointer_type(space)), operand.offset), space
