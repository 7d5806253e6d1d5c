"""Name the kernels that fatpack compiled wrongly in version 0.1.0."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from fatpack.recompile.collector import collector_paused
from fatpack.recompile.ptx import variables
from fatpack.recompile.ptx.constant_flow import ConstantFlow, Sought
from fatpack.recompile.ptx.constants import as_float
from fatpack.recompile.ptx.denormals import DENORMAL_CONSTANT, prefers_flushing
from fatpack.recompile.ptx.errors import PtxError
from fatpack.recompile.ptx.parser import parse
from fatpack.recompile.ptx.syntax import (
    BranchTargets,
    Float,
    Function,
    Instruction,
    Label,
    Module,
    Name,
    Scope,
    Variable,
)
from fatpack.recompile.ptx.tokens import Tokens

MIXED_CARRY = "it passes the carry flag between an addition and a subtraction, and the flag was inverted"
INFINITE_MINIMUM = "it may take the minimum of a number and a constant infinity, which gave infinity"
UNFLUSHED = "a .ftz instruction may meet a denormal that comes of constants, and it was not flushed"
_READ_CARRY, _ENDS = ("addc", "subc", "madc"), ("bra", "brx", "ret", "exit", "trap")
_INFINITIES = {16: (0x7C00, 0x7F80), 32: (0x7F80_0000,), 64: (0x7FF0 << 48,)}  # Without their sign.
_HUGE_BITS, _INFINITY_BITS = 0x7E80_0000, 0x7F80_0000  # Between them, a float's reciprocal is denormal.


def _is_infinite(literal: int | Float) -> bool:
    if isinstance(literal, Float):
        return abs(as_float(literal)) == float("inf")
    halves = [literal & 0xFFFF, literal >> 16 & 0xFFFF] if literal.bit_length() <= 32 else []
    fields = [(32, literal), (64, literal), *((16, it) for it in halves)]
    return any(bits % (1 << width - 1) in _INFINITIES[width] for width, bits in fields)


def _is_huge(literal: int | Float) -> bool:
    if isinstance(literal, Float):
        return 2.0**126 < abs(as_float(literal)) < 2.0**128
    return _HUGE_BITS < literal % (1 << 31) < _INFINITY_BITS


_INFINITE_BOUND = Sought(
    _is_infinite, lambda _: True, lambda it: bool(re.fullmatch(r"min(?!.*\.NaN).*\.b?f\d.*", it))
)
_HUGE_DIVISOR = Sought(_is_huge, lambda _: True, lambda it: {"div", "approx", "ftz"} <= set(it.split(".")))


def miscompiled_kernels(ptx: bytes) -> dict[str, str]:
    """Each with what was wrong. PTX that cannot be read gave no image, and so has none."""
    try:
        with collector_paused():
            return dict(_faults(parse(Tokens.of_image(ptx)).modules[0]))
    except PtxError:
        return {}


def _faults(module: Module) -> Iterator[tuple[str, str]]:
    mixes, named = cache(_mixes_carries), cache(lambda it: list(_named_by(module, it)))

    @cache
    def constants_met(function: Function) -> set[Sought]:
        assert function.body
        flow = ConstantFlow(function.body, guesses=False)
        return set(filter(flow.reached_by, (_INFINITE_BOUND, DENORMAL_CONSTANT, _HUGE_DIVISOR)))

    for kernel in dict.fromkeys(module.functions.values()):
        if not (kernel.is_kernel and kernel.body):
            continue
        reached, pending = set[Function | Variable](), list[Function | Variable]([kernel])
        while pending:
            if (item := pending.pop()) not in reached:
                reached.add(item)
                pending += named(item)
        functions = [it for it in reached if isinstance(it, Function) and it.body]
        met = set[Sought]().union(*map(constants_met, functions))
        if any(map(mixes, functions)):
            yield kernel.name, MIXED_CARRY
        elif _INFINITE_BOUND in met:
            yield kernel.name, INFINITE_MINIMUM
        elif _HUGE_DIVISOR in met or (met and prefers_flushing(kernel.body)):
            yield kernel.name, UNFLUSHED


def _named_by(module: Module, item: Function | Variable) -> Iterator[Function | Variable]:
    """A call through a pointer may reach any function."""
    if isinstance(item, Variable):
        yield from variables.pointees(module, item)
        return
    for statement in item.body.flattened() if item.body else ():
        if isinstance(statement, Instruction):
            names = [it.name for it in statement.operands if isinstance(it, Name)]
            found = (module.functions.get(it) or module.variables.get(it) for it in names)
            yield from (it for it in found if it and not (isinstance(it, Function) and it.is_kernel))
            if _opcode(statement) == "call" and names and names[0] not in module.functions:
                yield from (it for it in module.functions.values() if not it.is_kernel)


def _opcode(instruction: Instruction) -> str:
    return instruction.mnemonic.partition(".")[0]


def _mixes_carries(function: Function) -> bool:
    """Whether a flag that one kind of operation sets can be read by the other."""
    assert function.body
    code = [it for it in function.body.flattened() if isinstance(it, Instruction | Label)]
    setters = {
        at: _opcode(it).startswith("sub")
        for at, it in enumerate(code)
        if isinstance(it, Instruction) and "cc" in it.mnemonic.split(".")
    }
    if not setters:
        return False
    labels, seen = _labels(function.body, code), set[tuple[int, bool]]()
    pending = [(at + 1, subtracts) for at, subtracts in setters.items()]
    while pending:
        at, subtracts = state = pending.pop()
        if state in seen or at == len(code):
            continue
        seen.add(state)
        if isinstance(each := code[at], Instruction):
            opcode = _opcode(each)
            if opcode in _READ_CARRY and (opcode == "subc") != subtracts:
                return True
            if opcode in ("bra", "brx"):
                names = (it.name for it in each.operands if isinstance(it, Name))
                pending += ((to, subtracts) for name in names for to in labels[name])
            if not each.guard and (at in setters or opcode in _ENDS):
                continue
        pending.append((at + 1, subtracts))
    return False


def _labels(body: Scope, code: list[Instruction | Label]) -> dict[str, list[int]]:
    """Where in `code` each label, or list of labels, may lead. Inner scopes may use a name again."""
    places = defaultdict[str, list[int]](list)
    for at, each in enumerate(code):
        if isinstance(each, Label):
            places[each.name].append(at)
    for statement in body.flattened():
        if isinstance(statement, BranchTargets):
            places[statement.name] += [at for label in statement.labels for at in places[label]]
    return places
