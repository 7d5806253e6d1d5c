"""Parse PTX modules, by recursive descent. Names are resolved later."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from fatpack.recompile.ptx.constants import constant, integer, literal
from fatpack.recompile.ptx.declarations import LARGEST_VARIABLE, STATE_SPACES, skip_group, variables
from fatpack.recompile.ptx.errors import MalformedError
from fatpack.recompile.ptx.linking import Program, link
from fatpack.recompile.ptx.syntax import (
    Address,
    BranchTargets,
    Function,
    Group,
    Instruction,
    Label,
    Module,
    Name,
    Operand,
    Pointer,
    Scope,
    Statement,
    Variable,
    unique_name,
)
from fatpack.recompile.ptx.tokens import END, NEXT_MODULE, Tokens, is_name

T = TypeVar("T")
_LINKAGES = (".visible", ".extern", ".weak", ".common")
_STATIC = (".global", ".const")
_LARGEST_DIRECTIVE = 1 << 31
_NOT_DIRECTIVES = (*STATE_SPACES, *_LINKAGES, ".entry", ".func")


def parse(tokens: Tokens) -> Program:
    modules = [_module(tokens)]
    while tokens.accept(NEXT_MODULE):
        modules.append(_module(tokens))
    program = link(modules)
    initialised = [it for it in program.variables if it.initial]
    if sum(it.size for it in initialised) > LARGEST_VARIABLE:
        raise MalformedError(
            f"the initialised variables have more than {LARGEST_VARIABLE} bytes", initialised[-1].at
        )
    return program


def _module(tokens: Tokens) -> Module:
    start = tokens.at
    tokens.expect(".version")
    if not re.fullmatch(r"\d+\.\d+", tokens.next):
        raise tokens.unexpected("a version")
    tokens.take()
    tokens.expect(".target")
    options = _separated(tokens, tokens.name)
    address_size = literal(tokens, 64) if tokens.accept(".address_size") else 32
    module, aliases = Module(start, address_size, tuple(options), {}, {}), []
    while tokens.next not in (END, NEXT_MODULE):
        if tokens.accept(".alias"):
            aliases.append((tokens.at, _separated(tokens, tokens.name)))
            tokens.expect(";")
        elif not _skip_annotation(tokens):
            _definition(tokens, module)
    for at, names in aliases:
        if len(names) != 2 or names[1] not in module.functions:
            raise MalformedError("an alias needs a function to stand for", at)
        module.functions[names[0]] = module.functions[names[1]]
    return module


def _separated(tokens: Tokens, item: Callable[[], T]) -> list[T]:
    items = [item()]
    while tokens.accept(","):
        items.append(item())
    return items


def _linkage(tokens: Tokens) -> str:
    return tokens.take()[1:] if tokens.next in _LINKAGES else ""


def _definition(tokens: Tokens, module: Module) -> None:
    linkage = _linkage(tokens)
    if tokens.next in (".entry", ".func"):
        function = _head(tokens, linkage)
        if tokens.next == "{":
            function = replace(function, body=_scope(tokens, 1, module, {}))
        elif tokens.next not in _NOT_DIRECTIVES:
            tokens.expect(";")
        _add_function(module, function)
        return
    if tokens.next not in STATE_SPACES:
        raise tokens.unexpected("a variable or a function")
    for variable in variables(tokens, linkage):
        declared, is_extern = module.variables.get(variable.name), variable.is_extern
        if variable.name in module.functions or (declared and not (declared.is_extern or is_extern)):
            raise MalformedError(f"{variable.name} is defined twice", variable.at)
        if not (declared and is_extern):
            module.variables[variable.name] = variable
    tokens.expect(";")


def _add_function(module: Module, function: Function) -> None:
    """A definition need not repeat the linkage of its declaration."""
    earlier = module.functions.get(function.name)
    if function.name in module.variables or (earlier and earlier.body and function.body):
        raise MalformedError(f"{function.name} is defined twice", function.at)
    if earlier and earlier.linkage != "extern" and not function.linkage:
        function = replace(function, linkage=earlier.linkage)
    if function.body or not earlier:
        module.functions[function.name] = function


def _skip_annotation(tokens: Tokens) -> bool:
    """Debug information and hints."""
    if tokens.accept(".pragma"):
        _separated(tokens, tokens.take)
        tokens.expect(";")
    elif tokens.accept(".section"):
        tokens.take()
        skip_group(tokens, "{", "}")
    elif tokens.accept(".file"):
        literal(tokens, _LARGEST_DIRECTIVE)
        _separated(tokens, tokens.take)
    elif tokens.accept(".loc"):
        _skip_position(tokens)
        while tokens.accept(","):
            if tokens.name() == "inlined_at":
                _skip_position(tokens)
            elif tokens.take() and tokens.accept("+"):
                literal(tokens, _LARGEST_DIRECTIVE)
    else:
        return False
    return True


def _skip_position(tokens: Tokens) -> None:
    for _ in ("file", "line", "column"):
        literal(tokens, _LARGEST_DIRECTIVE)


def _head(tokens: Tokens, linkage: str) -> Function:
    is_kernel = tokens.take() == ".entry"
    if tokens.accept(".attribute"):
        skip_group(tokens, "(", ")")
    results = () if is_kernel else _parameters(tokens)
    at, name, parameters = tokens.at, tokens.name(), _parameters(tokens)
    directives = {}
    while tokens.next.startswith(".") and tokens.next not in _NOT_DIRECTIVES:
        if not _skip_annotation(tokens):
            directive, has_values = tokens.take()[1:], tokens.next[:1].isdigit()
            values = _separated(tokens, lambda: literal(tokens, _LARGEST_DIRECTIVE)) if has_values else []
            directives[directive] = tuple(values)
    return Function(at, name, is_kernel, results, parameters, directives, None, linkage)


def _parameters(tokens: Tokens) -> tuple[Variable, ...]:
    if not tokens.accept("(") or tokens.accept(")"):
        return ()
    found = _separated(tokens, lambda: next(variables(tokens, is_parameter=True)))
    tokens.expect(")")
    for parameter in found:
        if parameter.space not in ("param", "reg") or parameter.series is not None:
            raise MalformedError("a parameter is one variable in .param or .reg", parameter.at)
    return tuple(found)


def _scope(tokens: Tokens, depth: int, module: Module, statics: dict[str, str]) -> Scope:
    """`statics` has the unique names of the function's .global and .const variables that are in sight."""
    tokens.check_depth(depth)
    tokens.expect("{")
    statements: list[Statement] = []
    while not tokens.accept("}"):
        token = tokens.next
        if token == "{":
            statements.append(_scope(tokens, depth + 1, module, dict(statics)))
        elif token in STATE_SPACES:
            statements += (
                _static(it, module, statics) if token in _STATIC else it for it in variables(tokens)
            )
            tokens.expect(";")
        elif token == ".func" or (token in _LINKAGES and tokens.all[tokens.at + 1] == ".func"):
            _add_function(module, _head(tokens, _linkage(tokens)))
            tokens.expect(";")
        elif token.startswith("."):
            if not _skip_annotation(tokens):
                raise tokens.unexpected("a statement")
        elif token != END and tokens.all[tokens.at + 1] == ":":
            statements += _labelled(tokens)
        elif not tokens.accept(";"):
            statements.append(_instruction(tokens))
    return Scope(tuple(statements))


def _static(variable: Variable, module: Module, statics: dict[str, str]) -> Variable:
    """It lives as long as the module's own, and only its name is the function's."""
    variable = replace(variable, has_namesakes=True)
    statics[variable.name] = unique_name(variable)
    initial = tuple(
        (number, it._replace(name=statics.get(it.name, it.name)) if isinstance(it, Pointer) else it)
        for number, it in variable.initial
    )
    variable = module.variables[unique_name(variable)] = replace(variable, initial=initial)
    return variable


def _labelled(tokens: Tokens) -> Iterator[Statement]:
    at, name = tokens.at, tokens.name()
    tokens.expect(":")
    if tokens.accept(".branchtargets"):
        yield BranchTargets(name, tuple(_separated(tokens, tokens.name)))
        tokens.expect(";")
    elif tokens.next in (".callprototype", ".calltargets"):  # A call's own arguments say as much.
        while tokens.take() != ";":
            pass
    else:
        yield Label(at, name)


def _instruction(tokens: Tokens) -> Instruction:
    guard = None
    if tokens.accept("@"):
        is_negated = tokens.accept("!")
        guard = Name(tokens.name(), is_negated=is_negated)
    if not tokens.next[:1].isalpha() or not is_name(tokens.next):
        raise tokens.unexpected("an instruction")
    at, mnemonic = tokens.at, tokens.take()
    while tokens.next.startswith(".") and not tokens.next[1:2].isdigit():
        mnemonic += tokens.take()
    return Instruction(at, mnemonic, _operands(tokens, mnemonic.partition(".")[0] == "call"), guard)


def _operands(tokens: Tokens, is_call: bool) -> tuple[Operand, ...]:
    """With the semicolon. In a call, parentheses hold a list and not an expression."""
    operands: list[Operand] = []
    every, ending = tokens.all, ";" if tokens.accept(";") else ","
    while ending == ",":
        at = tokens.at
        # Nearly every operand is one token, which has been met before.
        if (operand := _single(every[at])) is not None and (ending := every[at + 1]) in (",", ";"):
            tokens.at += 2
        else:
            operand = _operand(tokens, 0, is_call)
            if (ending := tokens.next) not in (",", ";"):
                raise tokens.unexpected("`,` or `;`")
            tokens.at += 1
        operands.append(operand)
    return tuple(operands)


@lru_cache(maxsize=1 << 16)
def _single(token: str) -> Operand | None:
    if _starts_name(token):
        return Name(token)
    with suppress(MalformedError):
        return constant(Tokens(token)) if token[:1].isdigit() else None
    return None


def _operand(tokens: Tokens, depth: int, is_call: bool = False) -> Operand:
    token = tokens.next
    if _starts_name(token):
        name = Name(tokens.take(), _offset(tokens))
        return Group((name, Name(tokens.take()))) if tokens.accept("|") else name
    following = tokens.all[tokens.at + 1] if token != END else END
    if token == "!" and _starts_name(following):
        tokens.take()
        return Name(tokens.take(), is_negated=True)
    if token == "[":
        return _address(tokens, depth)
    if token == "{" or (token == "(" and is_call):
        tokens.check_depth(depth + 1)
        closer = "}" if tokens.take() == "{" else ")"
        items = [] if tokens.next == closer else _separated(tokens, lambda: _operand(tokens, depth + 1))
        tokens.expect(closer)
        return Group(tuple(items))
    return constant(tokens)


def _starts_name(token: str) -> bool:
    return (is_name(token) and token != "WARP_SZ") or token == "_"


def _offset(tokens: Tokens) -> int:
    return integer(tokens, signed=True) if tokens.next in ("+", "-") else 0


def _address(tokens: Tokens, depth: int) -> Operand:
    tokens.expect("[")
    base = tokens.take() if _starts_name(tokens.next) else None
    address: Operand = Address(base, _offset(tokens) if base else integer(tokens, signed=True))
    if tokens.accept(","):
        tokens.check_depth(depth + 1)
        address = Group((address, *_separated(tokens, lambda: _operand(tokens, depth + 1))))
    tokens.expect("]")
    return address
