"""Calls, and the passing of arguments as whole words."""

from __future__ import annotations

from collections.abc import Sequence

from fatpack.recompile.ptx.builder import Value
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.frame import Memory, Register
from fatpack.recompile.ptx.lowering.control import abort
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.symbols import direct_callee, result_type, words_type
from fatpack.recompile.ptx.syntax import Function, Group, Name, Operand, Variable
from fatpack.recompile.ptx.types import PRED, U64, Type

_ASSERTION_FAILURES = ("__assertfail", "__assert_fail")
_LARGEST_ARGUMENT = 1 << 12


def size_of(parameter: Variable) -> int:
    """In whole words."""
    if (
        parameter.size > _LARGEST_ARGUMENT
        or parameter.elements == 0
        or (parameter.space == "reg" and parameter.lanes > 1)
    ):
        raise UnsupportedError(f"a parameter such as {parameter.name} has no translation", parameter.at)
    return max(parameter.size + -parameter.size % 4, 4)


def _size_of_argument(site: Site, operand: Operand) -> int | None:
    """A constant has the size of its parameter."""
    meaning = site.frame.find(operand.name) if isinstance(operand, Name) else None
    if isinstance(meaning, Memory) and meaning.variable.space == "param":
        return size_of(meaning.variable)
    return max(meaning.bits // 8, 4) if isinstance(meaning, Register) else None


def pack(site: Site, operand: Operand, size: int) -> Value:
    builder, type = site.builder, words_type(size)
    meaning = site.frame.find(operand.name) if isinstance(operand, Name) else None
    if isinstance(meaning, Memory) and meaning.variable.space == "param":
        return builder.make(type, f"load {type}, {meaning.pointer}, align 4")
    bits = meaning.bits if isinstance(meaning, Register) else 8 * size
    value = builder.resize(site.read(operand, PRED if bits == 1 else Type("b", bits)), 8 * size)
    packed = Value(type, "poison")
    for at, word in enumerate(builder.split(value, size // 4)):
        packed = builder.make(type, f"insertvalue {packed}, {word}, {at}")
    return packed


def unpack(site: Site, operand: Operand, words: Value) -> None:
    builder, meaning = site.builder, site.frame.find(operand.name) if isinstance(operand, Name) else None
    if isinstance(meaning, Memory) and meaning.variable.space == "param":
        builder.do(f"store {words}, {meaning.pointer}, align 4")
    elif isinstance(meaning, Register):
        parts = [
            builder.make("i32", f"extractvalue {words}, {at}") for at in range(max(meaning.bits // 32, 1))
        ]
        site.write(operand, builder.resize(builder.join(parts), meaning.bits))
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
    if function:
        callee = direct_callee(frame, function)
    else:
        frame.need_denormals()
        frame.needs.calls_through_pointer = True
        callee = builder.cast("inttoptr", site.read(target, U64), "ptr")
    passed = [
        pack(site, *it)
        for it in zip(
            arguments, _sizes(site, arguments, function.parameters if function else None), strict=True
        )
    ]
    sizes = _sizes(site, results, function.results if function else None)
    call = f"call {result_type(sizes)} {callee.text}({', '.join(map(str, passed))}) convergent"
    if not sizes:
        builder.do(call)
        return
    returned = builder.make(result_type(sizes), call)
    for at, (result, size) in enumerate(zip(results, sizes, strict=True)):
        unpack(site, result, builder.make(words_type(size), f"extractvalue {returned}, {at}"))


LOWERINGS = {"call": _call}
