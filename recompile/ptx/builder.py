"""Write one function's LLVM IR as text, which is several times faster than building it of objects."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


class Value(NamedTuple):
    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def bits(self) -> int:
        return bits_of(self.type)


@dataclass(eq=False)
class Slot:
    """Where a register lives between blocks. One that is never loaded needs no memory."""

    name: str
    type: str
    is_loaded: bool = False


Operand = Value | int | float  # A number takes the type of the value beside it.


@cache
def bits_of(type: str) -> int:
    return _FLOAT_BITS.get(type) or int(type[1:])


def number(type: str, value: float) -> Value:
    """A float must be exact in the type."""
    if type in _FLOAT_BITS:
        return Value(type, f"0x{struct.pack('>d', value).hex()}")
    return Value(type, str(int(value) % (1 << bits_of(type))))


def _like(model: Value, operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else number(model.type, operand)


class Builder:
    def __init__(self) -> None:
        self._allocations: list[str] = []
        self._slots: list[Slot] = []
        self._lines: list[str | tuple[Slot, str]] = []
        self._count = 0
        self._known: dict[Slot, Value] = {}  # What each register holds at this point.
        self.block = "start"
        self.computed: dict[Hashable, tuple[Value, ...]] = {}  # What this block need not compute again.

    def fresh(self, prefix: str = "%t") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, line: str) -> None:
        self._lines.append(line)

    def make(self, type: str, line: str) -> Value:
        self._count += 1
        name = f"%t{self._count}"
        self._lines.append(f"{name} = {line}")
        return Value(type, name)

    def text(self) -> str:
        slots = (f"{it.name} = alloca {it.type}, addrspace(5)" for it in self._slots if it.is_loaded)
        lines = (
            it if isinstance(it, str) else it[1]
            for it in self._lines
            if isinstance(it, str) or it[0].is_loaded
        )
        return "\n".join(("start:", *self._allocations, *slots, *lines))

    @contextmanager
    def aside(self) -> Iterator[list[str]]:
        """Gives lines for a place in the finished text. They may use the slots that it has."""
        self._lines, self._known, lines = [], {}, list[str]()
        yield lines
        lines += (it if isinstance(it, str) else it[1] for it in self._lines)

    # Memory and registers.

    def allocate(self, size: int, alignment: int) -> Value:
        name = self.fresh("%m")
        self._allocations.append(f"{name} = alloca [{size} x i8], align {alignment}, addrspace(5)")
        return Value("ptr addrspace(5)", name)

    def slot(self, type: str) -> Slot:
        self._slots.append(Slot(self.fresh("%r"), type))
        return self._slots[-1]

    def get(self, slot: Slot) -> Value:
        if slot not in self._known:
            slot.is_loaded = True
            self._known[slot] = self.make(slot.type, f"load {slot.type}, ptr addrspace(5) {slot.name}")
        return self._known[slot]

    def put(self, slot: Slot, value: Value) -> None:
        self._known[slot] = value
        self._lines.append((slot, f"store {value}, ptr addrspace(5) {slot.name}"))

    def offset(self, pointer: Value, distance: int) -> Value:
        return (
            self.make(pointer.type, f"getelementptr i8, {pointer}, {number('i64', distance)}")
            if distance
            else pointer
        )

    # Control flow.

    def begin(self, block: str, may_be_entered_otherwise: bool = False) -> None:
        """The block before must have been ended."""
        self.block, self.computed = block, {}
        self._lines.append(f"{block}:")
        if may_be_entered_otherwise:
            self._known = {}

    def fall_into(self, block: str, may_be_entered_otherwise: bool = False) -> None:
        self.do(f"br label %{block}")
        self.begin(block, may_be_entered_otherwise)

    def leave(self, terminator: str) -> None:
        """What follows is dead, up to the next label."""
        self.do(terminator)
        self.begin(self.fresh("dead"), True)

    def branch_if(self, condition: Value, block: str) -> None:
        following = self.fresh("next")
        self.do(f"br {condition}, label %{block}, label %{following}")
        self.begin(following)

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        before, body, join = dict(self._known), self.fresh("then"), self.fresh("join")
        self.do(f"br {condition}, label %{body}, label %{join}")
        self.begin(body)
        yield
        self._known = dict(before.items() & self._known.items())
        self.fall_into(join)

    # Arithmetic.

    def binary(self, operation: str, left: Operand, right: Operand) -> Value:
        model = left if isinstance(left, Value) else right
        assert isinstance(model, Value)
        type = model.type
        return self.make(type, f"{operation} {type} {_like(model, left).text}, {_like(model, right).text}")

    def compare(self, predicate: str, left: Value, right: Operand) -> Value:
        kind = "fcmp" if left.type in _FLOAT_BITS else "icmp"
        other = _like(left, right)
        if (
            predicate == "ult" and left.text.isdigit() and other.text.isdigit()
        ):  # Most shift counts are constant.
            return number("i1", int(left.text) < int(other.text))
        return self.make("i1", f"{kind} {predicate} {left.type} {left.text}, {other.text}")

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        model = chosen if isinstance(chosen, Value) else otherwise
        assert isinstance(model, Value)
        if condition.text.isdigit():
            return _like(model, chosen if int(condition.text) else otherwise)
        return self.make(model.type, f"select {condition}, {_like(model, chosen)}, {_like(model, otherwise)}")

    def invert(self, value: Value) -> Value:
        return self.binary("xor", value, -1)

    def negate(self, value: Value) -> Value:
        return self.make(value.type, f"fneg {value}")

    def cast(self, operation: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.make(type, f"{operation} {value} to {type}")

    def as_integer(self, value: Value) -> Value:
        return self.cast("bitcast", value, f"i{value.bits}")

    def resize(self, value: Value, bits: int, is_signed: bool = False) -> Value:
        if value.type == f"i{bits}":
            return value
        if value.text.isdigit() and not is_signed:
            return number(f"i{bits}", int(value.text))
        operation = "trunc" if bits < value.bits else "sext" if is_signed else "zext"
        return self.cast(operation, self.as_integer(value), f"i{bits}")

    def split(self, value: Value, count: int) -> list[Value]:
        """Into integers, the lowest first."""
        whole, bits = self.as_integer(value), value.bits // count
        return [
            self.resize(self.binary("lshr", whole, bits * at) if at else whole, bits) for at in range(count)
        ]

    def vector(self, elements: list[Value]) -> Value:
        result = Value(f"<{len(elements)} x {elements[0].type}>", "poison")
        for at, element in enumerate(elements):
            result = self.make(result.type, f"insertelement {result}, {element}, i32 {at}")
        return result

    def join(self, parts: list[Value]) -> Value:
        whole = self.vector(list(map(self.as_integer, parts)))
        return self.cast("bitcast", whole, f"i{parts[0].bits * len(parts)}")

    def intrinsic(self, name: str, type: str, *arguments: Value) -> Value:
        """LLVM declares it, and finds the overload."""
        line = f"call {type} @llvm.{name}({', '.join(map(str, arguments))})"
        if type != "void":
            return self.make(type, line)
        self.do(line)
        return Value(type, "")

    def apply(self, name: str, first: Value, *others: Operand) -> Value:
        """An intrinsic whose result and operands have one type."""
        return self.intrinsic(name, first.type, first, *(_like(first, it) for it in others))
