"""What the names in one function stand for, and what lowering it has asked of the GPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from fatpack.core.model import Problem
from fatpack.recompile.ptx.builder import Builder, Slot, Value
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.multipliers import Multiplier
from fatpack.recompile.ptx.syntax import (
    BranchTargets,
    Function,
    Instruction,
    Label,
    Module,
    Scope,
    Variable,
    unique_name,
)
from fatpack.recompile.ptx.types import GLOBAL, LOCAL, SPACES, TYPES, pointer_type

_LONGEST_NUMBER = 10
_COMPONENTS = {**dict(zip("xyzw", range(4), strict=True)), **dict(zip("rgba", range(4), strict=True))}


class NeedsDenormalsError(Exception):
    """The function cannot run with 32-bit denormals flushed."""


@dataclass(frozen=True)
class Setting:
    wave_size: int
    flushes: bool = False  # Whether the hardware flushes 32-bit denormals.
    loads_bypass_l1: bool = False  # ptxas was told to make that the default.
    multiplier: Multiplier = Multiplier.MULTIPLY_ADDS


class Memory(NamedTuple):
    pointer: Value
    space: int
    variable: Variable


@dataclass
class Register:
    bits: int
    slot: Slot | None = None


@dataclass
class Needs:
    """Of one function, without its callees."""

    inputs: set[str] = field(default_factory=set)  # As LLVM's `amdgpu-no-` attributes name them.
    variables: dict[Variable, None] = field(default_factory=dict)
    callees: dict[Function, None] = field(default_factory=dict)
    helpers: dict[str, None] = field(default_factory=dict)  # Definitions in IR.
    warnings: dict[Problem, None] = field(default_factory=dict)
    calls_through_pointer: bool = False
    services: set[str] = field(default_factory=set)  # Inputs that the runtime must set up.


class Vector(NamedTuple):
    registers: tuple[Register, ...]


Meaning = Register | Vector | Memory | Function | Label | BranchTargets


def symbol_of(variable: Variable) -> str:
    """Shared variables of different functions may have one name."""
    name = f"{variable.name}.{variable.at}" if variable.space == "shared" else unique_name(variable)
    return f'@"{name}"'


class Frame:
    def __init__(self, module: Module, function: Function, setting: Setting) -> None:
        self.module, self.function, self.setting = module, function, setting
        self.builder, self.needs = Builder(), Needs()
        self.carry = self.builder.slot("i1")
        # The lanes that were absent from a meeting, and those of them that came later: see `meetings`.
        self.missed, self.late = (self.builder.slot(f"i{setting.wave_size}") for _ in range(2))
        # The lanes that it left behind at a barrier, and those left before an access: see `stragglers`.
        self.left, self.overrun = (self.builder.slot(self.missed.type) for _ in range(2))
        self.has_meetings = False
        self.flushed: set[Value] = set()  # Floats that are known not to be denormal.
        self.meets_denormal_constant = False  # Whether the instruction being lowered may.
        self.sources = defaultdict[str, list[Instruction]](list)  # By the block that each begins in.
        self._scopes: list[tuple[dict[str, Meaning], dict[str, Variable]]] = [({}, {})]

    @contextmanager
    def entering(self, scope: Scope) -> Iterator[None]:
        """A label may be used before it stands."""
        self._scopes.append(({}, {}))
        for statement in scope.statements:
            if isinstance(statement, Label) and statement.name in self._scopes[-1][0]:
                raise MalformedError(f"{statement.name} is defined twice", statement.at)
            if isinstance(statement, Label | BranchTargets):
                self.bind(statement.name, statement)
        yield
        self._scopes.pop()

    def bind(self, name: str, meaning: Meaning) -> None:
        self._scopes[-1][0][name] = meaning

    def declare(self, variable: Variable) -> None:
        if variable.series is not None:
            self._scopes[-1][1][variable.name] = variable
        else:
            self.bind(variable.name, self._make(variable))

    def _make(self, variable: Variable) -> Meaning:
        if variable.type not in TYPES or variable.space == "tex":
            raise UnsupportedError("textures and surfaces have no translation", variable.at)
        if variable.space == "reg":
            if variable.elements is not None:
                raise MalformedError("a register cannot be an array", variable.at)
            type = TYPES[variable.type]
            if variable.lanes == 1:
                return Register(type.bits * type.lanes)
            return Vector(tuple(Register(type.bits * type.lanes) for _ in range(variable.lanes)))
        if variable.space in ("local", "param"):  # A parameter travels as whole words.
            pointer = self.builder.allocate(variable.size + -variable.size % 4, max(variable.alignment, 4))
            return Memory(pointer, LOCAL, variable)
        if variable.is_extern and variable.space != "shared":
            raise UnsupportedError(f"{variable.name} is defined in another module")
        space = SPACES.get(variable.space, GLOBAL)
        return Memory(Value(pointer_type(space), symbol_of(variable)), space, variable)

    def find(self, name: str) -> Meaning | None:
        for names, series in reversed(self._scopes):
            if (meaning := names.get(name)) is not None:
                break
            if series and (variable := _in_series(name, series)):
                meaning = names[name] = self._make(variable)
                break
        else:
            meaning = self._find_outside(name)
        if isinstance(meaning, Memory) and meaning.space != LOCAL:
            self.needs.variables[meaning.variable] = None
        return meaning

    def _find_outside(self, name: str) -> Meaning | None:
        vector, dot, component = name.partition(".")
        if dot:
            found, lane = self.find(vector), _COMPONENTS.get(component)
            registers = found.registers if isinstance(found, Vector) else ()
            return registers[lane] if lane is not None and lane < len(registers) else None
        variable = self.module.variables.get(name)
        if variable and variable.space in ("reg", "local", "param"):
            raise UnsupportedError(f"a .{variable.space} variable outside a function has no translation")
        return self._make(variable) if variable else self.module.functions.get(name)

    def ballot(self, condition: Value) -> Value:
        """The lanes that are here, and for which it holds."""
        return self.builder.intrinsic("amdgcn.ballot", f"i{self.setting.wave_size}", condition)

    def need_denormals(self) -> None:
        if self.setting.flushes:
            raise NeedsDenormalsError

    def need_warps(self) -> None:
        if self.setting.wave_size != 32:
            raise UnsupportedError("it works on a warp of 32 threads, and this GPU's waves have 64")


def _in_series(name: str, series: dict[str, Variable]) -> Variable | None:
    """The declaration, such as `%r<10>`, that it belongs to. A prefix may itself end in a digit."""
    for end in range(max(len(name.rstrip("0123456789")), len(name) - _LONGEST_NUMBER), len(name)):
        if (variable := series.get(name[:end])) and int(name[end:]) < (variable.series or 0):
            return variable if name[end] != "0" or end == len(name) - 1 else None
    return None
