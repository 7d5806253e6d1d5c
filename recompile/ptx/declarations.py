"""Parse the declaration of a variable, with its initialiser."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from fatpack.recompile.ptx.constants import constant, integer, literal
from fatpack.recompile.ptx.syntax import Initial, Pointer, Variable
from fatpack.recompile.ptx.tokens import Tokens, is_name
from fatpack.recompile.ptx.types import TYPES

STATE_SPACES = (".reg", ".param", ".global", ".const", ".shared", ".local", ".tex")
LARGEST_VARIABLE = 1 << 30
_LARGEST_ALIGNMENT, _MOST_REGISTERS = 1 << 20, 1 << 31
_OPAQUE = ("texref", "samplerref", "surfref")
_VECTORS = {".v2": 2, ".v4": 4, ".v8": 8}


def variables(tokens: Tokens, linkage: str = "", is_parameter: bool = False) -> Iterator[Variable]:
    """Without the semicolon. A comma ends a parameter."""
    if tokens.next not in STATE_SPACES:
        raise tokens.unexpected("a state space")
    space = tokens.take()[1:]
    type_name, lanes, alignment = _qualifiers(tokens)
    element_size = TYPES[type_name].size if type_name in TYPES else 8
    while True:
        at, name, series = tokens.at, "_" if tokens.accept("_") else tokens.name(), None
        if tokens.accept("<"):
            series = literal(tokens, _MOST_REGISTERS)
            tokens.expect(">")
        shape, initial = _shape(tokens), []
        if tokens.accept("="):
            initial = list(_initialiser(tokens, [*shape, *[lanes] * (lanes > 1)], 0))
        if shape and not shape[0] and initial:
            shape[0] = initial[-1][0] // (prod(shape[1:]) * lanes) + 1
        elements, aligned = prod(shape) if shape else None, alignment or max(element_size * lanes, 1)
        variable = Variable(
            at,
            name,
            space,
            type_name,
            element_size,
            lanes,
            elements,
            aligned,
            series,
            linkage,
            tuple(initial),
        )
        if variable.size > LARGEST_VARIABLE:
            raise tokens.error(f"{name} has more than {LARGEST_VARIABLE} bytes")
        yield variable
        if is_parameter or not tokens.accept(","):
            return


def _qualifiers(tokens: Tokens) -> tuple[str, int, int]:
    type_name, lanes, alignment, describes_pointee = "", 1, 0, False
    while tokens.next.startswith("."):
        word = tokens.next
        if tokens.accept(".align"):
            value = literal(tokens, _LARGEST_ALIGNMENT)
            if value.bit_count() != 1:
                raise tokens.error("the alignment before this is no power of two")
            alignment = alignment if describes_pointee else value
        elif tokens.accept(".attribute"):
            skip_group(tokens, "(", ")")
        elif word in _VECTORS:
            lanes = _VECTORS[tokens.take()]
        elif not type_name and (word[1:] in TYPES or word[1:] in _OPAQUE):
            type_name = tokens.take()[1:]
        elif word == ".ptr" or (describes_pointee and word in STATE_SPACES):
            describes_pointee = bool(tokens.take())
        else:
            break
    if not type_name:
        raise tokens.unexpected("a type")
    return type_name, lanes, alignment


def skip_group(tokens: Tokens, opener: str, closer: str) -> None:
    tokens.expect(opener)
    depth = 1
    while depth:
        token = tokens.take()
        depth += (token == opener) - (token == closer)


def _shape(tokens: Tokens) -> list[int]:
    """A first dimension that is left out is 0."""
    shape: list[int] = []
    while tokens.accept("["):
        tokens.check_depth(len(shape) + 1)
        shape.append(0 if tokens.next == "]" and not shape else integer(tokens, LARGEST_VARIABLE))
        if not shape[-1] and len(shape) > 1:
            raise tokens.error("only an array's first dimension may be empty")
        tokens.expect("]")
    return shape


def _initialiser(tokens: Tokens, shape: Sequence[int], first: int) -> Iterator[tuple[int, Initial]]:
    if not shape:
        if tokens.next == "{":  # The fields of a texture or a sampler.
            skip_group(tokens, "{", "}")
        else:
            yield first, _scalar(tokens)
        return
    tokens.expect("{")
    count, stride = 0, prod(shape[1:])
    while not tokens.accept("}"):
        if count:
            tokens.expect(",")
        if count == shape[0] != 0:
            raise tokens.error(f"there is room for only {count} values")
        yield from _initialiser(tokens, shape[1:], first + count * stride)
        count += 1


def _scalar(tokens: Tokens) -> Initial:
    if is_name(tokens.next) and tokens.next != "WARP_SZ":
        return _pointer(tokens)
    if not (tokens.next[:2] in ("0x", "0X") and tokens.all[tokens.at + 1] == "("):
        return constant(tokens)
    mask = literal(tokens, 0xFF << 56)
    byte = (mask.bit_length() - 1) // 8
    if not mask or mask != 0xFF << 8 * byte:
        raise tokens.error("a mask must select one byte")
    tokens.expect("(")
    value: Initial = (
        _pointer(tokens)._replace(byte=byte)
        if is_name(tokens.next)
        else integer(tokens, signed=True) >> 8 * byte & 0xFF
    )
    tokens.expect(")")
    return value


def _pointer(tokens: Tokens) -> Pointer:
    name = tokens.name()
    is_generic = name == "generic" and tokens.accept("(")
    if is_generic:
        name = tokens.name()
        tokens.expect(")")
    return Pointer(name, integer(tokens, signed=True) if tokens.next in ("+", "-") else 0, is_generic)
