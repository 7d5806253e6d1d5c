"""A stand-in's functions, from the rows of the table."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from itertools import islice

from llvmlite import ir

from fatpack.recompile.standin import hip
from fatpack.recompile.standin.builder import INT, PTR, SIZE, VOID, Body, Copied, Type, Unit, Value, number
from fatpack.recompile.standin.table import Function, in_hip, table
from fatpack.recompile.standin.written import blas, errors, lifetime, registration

INITIALISER = "start"
_RESULTS = {"status": INT, "int": INT, "ptr": PTR, "void": VOID}
# As the System V ABI passes each kind. Any other is an int.
_TYPES = {"dim3": (SIZE, INT)} | dict.fromkeys(("size", "location", "instantiation"), (SIZE,))
_TYPES |= dict.fromkeys(("ptr", "stream", "symbol", "blas"), (PTR,))
_CONVERSIONS = {
    "stream": hip.stream,
    "location": hip.device_at,
    "symbol": registration.variable_at,
    "blas": blas.hip_handle,
}


def write(unit: Unit, prefix: str, lacking: Iterable[str], foreign: Iterable[str]) -> None:
    """The `lacking` functions are this library's and the `foreign` ones another's. All of them only fail."""
    unit.define(INITIALISER, ir.FunctionType(VOID, []), lifetime.start if _is_runtime(unit) else _nothing)
    for name, row in unit.library.exports(unit.major).items():
        _export(unit, prefix, name, signature(row), partial(_body, row), row)
    for names, body in ((lacking, _lacking), (foreign, _foreign)):
        for name in names:
            _export(unit, prefix, name, ir.FunctionType(INT, []), partial(body, name), Function(""))


def signature(row: Function) -> Type:
    return ir.FunctionType(_RESULTS[row.gives], [it for kind in row.takes.split() for it in _types(kind)])


def _types(kind: str) -> Sequence[Type]:
    record = table().records.get(kind)
    return (Copied(record.size),) if record else _TYPES.get(kind, (INT,))


def _is_runtime(unit: Unit) -> bool:
    return unit.library is table().libraries["cudart"]


def _nothing(f: Body) -> None:
    pass


def _export(
    unit: Unit, prefix: str, name: str, kind: Type, body: Callable[..., Value], row: Function
) -> None:
    def write(f: Body, *arguments: Value) -> Value:
        f.is_per_thread = bool(row.also and name.endswith(row.also))
        f.known_as = name.removesuffix(row.also or "")
        f.concludes = _conclude if row.gives == "status" else None
        return body(f, *arguments)

    unit.define(prefix + name, kind, write).linkage = ""


def _conclude(f: Body, name: Value, status: Value) -> None:
    """What only AMD's side cannot do is said aloud, since a program that worked may check no status."""
    with f.if_then(f.test(status, "==", number(f.unit.library.unsupported)), likely=False):
        f.say("%s failed, because what it was asked for is not supported on AMD GPUs", name)
    if _is_runtime(f.unit):
        errors.record(f, status)


def _body(row: Function, f: Body, *given: Value) -> Value:
    if row.declined:
        return _unsupported(f, f"{row.declined} is not supported in code that was ported from CUDA")
    remaining = iter(given)
    kinds = row.takes.split()
    arguments = [
        it for kind in kinds for it in _converted(f, kind, list(islice(remaining, len(_types(kind)))))
    ]
    if row.written:
        module, function = row.written.split(".")
        return getattr(import_module(f"{__package__}.written.{module}"), function)(f, *arguments)
    names = row.hip or (in_hip(f.known_as),)
    if f.is_per_thread and "stream" not in kinds:
        names = tuple(f"{each}_spt" for each in names)
    return hip.attempt(f, names, *arguments)


def _converted(f: Body, kind: str, values: list[Value]) -> list[Value]:
    if kind == "zero":
        f.require_known(f.is_unset(*values), *values)
        return []
    if kind in table().enums:
        return [hip.enum(kind, f, *values)]
    if kind in table().flags:
        return [hip.flags(kind, f, *values)]
    if kind in ("ptr", "int", "size", "dim3", *table().records):
        return values
    return [_CONVERSIONS[kind](f, *values)]


def _lacking(name: str, f: Body) -> int:
    status = _unsupported(f, f"the stand-in for {f.unit.library.title} on AMD GPUs does not have it")
    if re.fullmatch(f.unit.library.gives_no_status, name):
        f.c("abort", VOID)
    return status


def _unsupported(f: Body, reason: str) -> int:
    f.say(f"%s failed, because {reason}", f.known_as)
    f.concludes, status = None, number(f.unit.library.unsupported)
    if _is_runtime(f.unit):
        f.shared(errors.record, VOID, status)
    return status


def _foreign(name: str, f: Body) -> None:
    """What it should return is not known, so it cannot return."""
    f.say("the program called %s, whose library of NVIDIA's has no stand-in on AMD GPUs", name)
    f.c("abort", VOID)
