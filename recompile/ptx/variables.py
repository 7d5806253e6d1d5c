"""Define a module's variables in the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.frame import symbol_of
from fatpack.recompile.ptx.site import bits_of_constant
from fatpack.recompile.ptx.symbols import function_symbol
from fatpack.recompile.ptx.syntax import Float, Function, Module, Pointer, Variable
from fatpack.recompile.ptx.types import SPACES, TYPES, pointer_type

_POINTER_SIZE = 8


def define_shared(variable: Variable) -> str:
    """An external one starts where the kernel's own end, and has the size that the launch gives."""
    if variable.is_extern:
        return f"{symbol_of(variable)} = external addrspace(3) global [0 x i8], align {variable.alignment}"
    type = f"[{max(variable.size, 1)} x i8]"  # LLVM takes an empty one for dynamic.
    return f"{symbol_of(variable)} = internal addrspace(3) global {type} undef, align {variable.alignment}"


def pointees(module: Module, variable: Variable) -> Iterator[Variable | Function]:
    for _, value in variable.initial:
        if isinstance(value, Pointer):
            if (found := module.variables.get(value.name) or module.functions.get(value.name)) is None:
                raise MalformedError(f"{value.name} is not declared", variable.at)
            yield found


def define_global(module: Module, variable: Variable, exists: Callable[[Variable | Function], bool]) -> str:
    """The host may find it by name and change it, even in .const. A pointer to nothing is null."""
    fields, end = [], 0
    for offset, content in _runs(variable):
        fields += [(f"[{offset - end} x i8]", "zeroinitializer")] * (offset > end)
        if isinstance(content, Pointer):
            target = module.variables.get(content.name) or module.functions[content.name]
            fields.append(_pointer_field(target, content.offset) if exists(target) else ("ptr", "null"))
            end = offset + _POINTER_SIZE
        else:
            fields.append((f"[{len(content)} x i8]", 'c"\\' + content.hex("\\") + '"'))
            end = offset + len(content)
    fields += [(f"[{max(variable.size, 1) - end} x i8]", "zeroinitializer")] * (max(variable.size, 1) > end)
    types, values = ", ".join(type for type, _ in fields), ", ".join(map(" ".join, fields))
    head = f"{symbol_of(variable)} = protected addrspace({SPACES[variable.space]}) externally_initialized"
    return f"{head} global <{{{types}}}> <{{{values}}}>, align {variable.alignment}"


def _pointer_field(target: Variable | Function, offset: int) -> tuple[str, str]:
    """A global or constant address is also the generic one."""
    if isinstance(target, Function):
        return "ptr", function_symbol(target, flushes=False)
    type = pointer_type(SPACES[target.space])
    return type, f"getelementptr (i8, {type} {symbol_of(target)}, i64 {offset})"


def _runs(variable: Variable) -> list[tuple[int, bytearray | Pointer]]:
    """What is initialised, by offset."""
    runs: list[tuple[int, bytearray | Pointer]] = []
    size, values = variable.element_size, iter(variable.initial)
    for number, value in values:
        if isinstance(value, Pointer):
            rest = [(number + at, value._replace(byte=at)) for at in range(1, _POINTER_SIZE)]
            is_whole = value.byte is None and size == _POINTER_SIZE
            if not (
                is_whole or ((size, value.byte) == (1, 0) and all(next(values, None) == it for it in rest))
            ):
                raise UnsupportedError(f"{variable.name} holds only part of an address", variable.at)
            runs.append((number * size, value))
            continue
        if TYPES[variable.type].is_float and isinstance(value, int) and value:
            raise MalformedError("expected a float, and found an integer", variable.at)
        bits = bits_of_constant(value, TYPES[variable.type]) if isinstance(value, Float) else value
        content = (bits % (1 << 8 * size)).to_bytes(size, "little")
        if runs and isinstance(last := runs[-1][1], bytearray) and runs[-1][0] + len(last) == number * size:
            last += content
        else:
            runs.append((number * size, bytearray(content)))
    return runs
