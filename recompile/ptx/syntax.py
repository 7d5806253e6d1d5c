"""A PTX module, as it is written. Each `at` is the number of a token."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple


class Float(NamedTuple):
    """A constant, by its bits: a NaN keeps its payload."""

    bits: int
    width: int


class Name(NamedTuple):
    name: str  # With any component, as in %tid.x.
    offset: int = 0
    is_negated: bool = False


class Address(NamedTuple):
    base: str | None
    offset: int


class Group(NamedTuple):
    """A vector in braces, a list in parentheses, `p|q`, or a texture with its coordinates."""

    items: tuple[Operand, ...]


class Pointer(NamedTuple):
    """In an initialiser."""

    name: str
    offset: int
    is_generic: bool
    byte: int | None = None  # If only that byte of it is wanted.


Operand = int | Float | Name | Address | Group
Initial = int | Float | Pointer


class Instruction(NamedTuple):
    at: int
    mnemonic: str  # With its modifiers.
    operands: tuple[Operand, ...]
    guard: Name | None

    @property
    def is_call(self) -> bool:
        return self.mnemonic.startswith("call")

    @property
    def callee(self) -> str:
        """Of a call."""
        target = next((it for it in self.operands if not isinstance(it, Group)), None)
        return target.name if isinstance(target, Name) else ""


class Label(NamedTuple):
    at: int
    name: str


class BranchTargets(NamedTuple):
    name: str
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Variable:
    at: int
    name: str
    space: str
    type: str
    element_size: int
    lanes: int
    elements: int | None  # None unless it is an array.
    alignment: int
    series: int | None = None  # How many registers `%r<n>` declares.
    linkage: str = ""  # Such as "extern". Without any, no other module sees it.
    initial: tuple[tuple[int, Initial], ...] = ()  # With the number of each scalar.
    has_namesakes: bool = False  # Whether another function or module may use its name for something else.

    @property
    def is_extern(self) -> bool:
        return self.linkage == "extern"

    @property
    def size(self) -> int:
        return self.element_size * self.lanes * (1 if self.elements is None else self.elements)


class Scope(NamedTuple):
    statements: tuple[Statement, ...]

    def flattened(self) -> Iterator[Statement]:
        """With the statements of inner scopes in their place."""
        for statement in self.statements:
            if isinstance(statement, Scope):
                yield from statement.flattened()
            else:
                yield statement


Statement = Instruction | Label | BranchTargets | Variable | Scope


@dataclass(frozen=True, eq=False)
class Function:
    at: int
    name: str
    is_kernel: bool
    results: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    directives: dict[str, tuple[int, ...]]  # Such as maxntid.
    body: Scope | None
    linkage: str = ""
    has_namesakes: bool = False


def unique_name(item: Variable | Function) -> str:
    return f"{item.name}.{item.at}" if item.has_namesakes else item.name


@dataclass(frozen=True)
class Module:
    at: int
    address_size: int
    target_options: tuple[str, ...]
    variables: dict[str, Variable]  # With the .global and .const ones of its functions, by unique name.
    functions: dict[str, Function]  # An alias has the function that it stands for.
