"""Calls, and the passing of arguments as whole words."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib import resources

from fatpack.recompile.ptx.builder import Value
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.frame import Meaning, Memory, Register, Vector
from fatpack.recompile.ptx.lowering.control import abort
from fatpack.recompile.ptx.site import Site, bits_of_constant
from fatpack.recompile.ptx.symbols import direct_callee, result_type, words_type
from fatpack.recompile.ptx.syntax import Float, Function, Group, Name, Operand, Variable
from fatpack.recompile.ptx.types import PRED, TYPES, U64, Type

_ASSERTION_FAILURES = ("__assertfail", "__assert_fail")
_LARGEST_ARGUMENT = 1 << 12


def size_of(parameter: Variable) -> int:
    """In whole words."""
    if parameter.size > _LARGEST_ARGUMENT or parameter.elements == 0:
        raise UnsupportedError(f"a parameter such as {parameter.name} has no translation", parameter.at)
    return max(parameter.size + -parameter.size % 4, 4)


def _size_of_argument(site: Site, operand: Operand) -> int | None:
    """A constant has the size of its parameter."""
    meaning = site.frame.find(operand.name) if isinstance(operand, Name) else None
    if isinstance(meaning, Memory) and meaning.variable.space == "param":
        return size_of(meaning.variable)
    widths = _widths(meaning)
    return max(sum(widths) // 8, 4) if widths else None


def _widths(meaning: Meaning | None) -> list[int]:
    """In bits, of a register or of each element of a vector."""
    registers = meaning.registers if isinstance(meaning, Vector) else [meaning]
    return [it.bits for it in registers if isinstance(it, Register)]


def pack(site: Site, operand: Operand, size: int) -> Value:
    builder, type = site.builder, words_type(size)
    meaning = site.frame.find(operand.name) if isinstance(operand, Name) else None
    if isinstance(meaning, Memory) and meaning.variable.space == "param":
        return builder.make(type, f"load {type}, {meaning.pointer}, align 4")
    bits = (_widths(meaning) or [8 * size])[0]
    parts = site.read_all(site.elements(operand), PRED if bits == 1 else Type("b", bits))
    value = builder.resize(parts[0] if len(parts) == 1 else builder.join(parts), 8 * size)
    packed = Value(type, "poison")
    for at, word in enumerate(builder.split(value, size // 4)):
        packed = builder.make(type, f"insertvalue {packed}, {word}, {at}")
    return packed


def _as_integer(site: Site, words: Value, count: int) -> Value:
    return site.builder.join([site.builder.make("i32", f"extractvalue {words}, {at}") for at in range(count)])


def unpack(site: Site, operand: Operand, words: Value) -> None:
    builder, meaning = site.builder, site.frame.find(operand.name) if isinstance(operand, Name) else None
    if isinstance(meaning, Memory) and meaning.variable.space == "param":
        builder.do(f"store {words}, {meaning.pointer}, align 4")
    elif widths := _widths(meaning):
        whole = builder.resize(_as_integer(site, words, max(sum(widths) // 32, 1)), sum(widths))
        values = builder.split(whole, len(widths))
        for element, value in zip(site.elements(operand), values, strict=True):
            site.write(element, value)
    elif operand != Name("_"):
        raise MalformedError("a result goes to a parameter or a register")


def _sizes(site: Site, operands: Sequence[Operand], parameters: Sequence[Variable] | None) -> list[int]:
    """Without `parameters`, the call goes through a pointer."""
    sizes = [_size_of_argument(site, it) for it in operands]
    if parameters is None:
        if None in sizes:
            raise UnsupportedError("through a pointer, only parameters and registers can be passed")
        return [size or 0 for size in sizes]
    declared = list(map(size_of, parameters))
    if len(sizes) != len(declared) or any(a not in (None, b) for a, b in zip(sizes, declared, strict=True)):
        raise MalformedError("the call does not fit the function's parameters")
    return declared


def _converted(argument: Operand, parameter: Variable) -> Operand:
    """A constant such as 1.5 is a double, whatever the parameter is."""
    if isinstance(argument, Float) and (type := TYPES.get(parameter.type)) and type.is_float:
        return Float(bits_of_constant(argument, type), type.bits * type.lanes)
    return argument


@cache
def _printing() -> str:
    return resources.files(__package__).joinpath("printing.ll").read_text("utf-8")


def _print(site: Site, results: Sequence[Operand], arguments: Sequence[Operand]) -> None:
    builder, needs = site.builder, site.frame.needs
    if len(results) > 1 or [_size_of_argument(site, it) or 8 for it in arguments] != [8, 8]:
        raise MalformedError("vprintf takes two addresses")
    needs.services.add("hostcall-ptr")
    needs.helpers[_printing()] = None
    addresses = (_as_integer(site, pack(site, it, 8), 2) for it in arguments)
    pointers = ", ".join(str(builder.cast("inttoptr", it, "ptr")) for it in addresses)
    count = builder.make("i32", f"call i32 @printing.vprintf({pointers}) convergent")
    for result in results:
        unpack(site, result, builder.make(words_type(4), f"insertvalue {words_type(4)} poison, {count}, 0"))


def _call(site: Site) -> None:
    builder, frame, operands = site.builder, site.frame, list(site.operands(1, optional=3))
    site.take("uni")
    results = site.elements(operands.pop(0)) if isinstance(operands[0], Group) else ()
    if not operands or not isinstance(target := operands.pop(0), Name):
        raise MalformedError("expected a function")
    arguments = operands[0].items if operands and isinstance(operands[0], Group) else ()
    meaning = frame.find(target.name)
    function = meaning if isinstance(meaning, Function) else None
    if function and function.body is None and function.name in _ASSERTION_FAILURES:
        abort(builder)
        return
    if function and function.body is None and function.name == "vprintf":
        _print(site, results, arguments)
        return
    if function:
        callee = direct_callee(frame, function)
    else:
        frame.need_denormals()
        frame.needs.calls_through_pointer = True
        callee = builder.cast("inttoptr", site.read(target, U64), "ptr")
    if function and len(arguments) == len(function.parameters):
        arguments = tuple(map(_converted, arguments, function.parameters))
    passed = [
        pack(site, *it)
        for it in zip(
            arguments, _sizes(site, arguments, function.parameters if function else None), strict=True
        )
    ]
    sizes = _sizes(site, results, function.results if function else None)
    type, listed = result_type(frame, sizes), ", ".join(map(str, [builder.get(frame.missed), *passed]))
    returned = builder.make(type, f"call {type} {callee.text}({listed}) convergent")
    builder.put(frame.missed, builder.make(frame.missed.type, f"extractvalue {returned}, 0"))
    for at, (result, size) in enumerate(zip(results, sizes, strict=True), 1):
        unpack(site, result, builder.make(words_type(size), f"extractvalue {returned}, {at}"))


LOWERINGS = {"call": _call}
