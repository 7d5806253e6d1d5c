"""Parse and evaluate constant expressions, which are C's on 64-bit integers and on doubles."""

from __future__ import annotations

import operator
import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from fatpack.recompile.ptx.syntax import Float
from fatpack.recompile.ptx.tokens import Tokens

WARP_SIZE = 32
_INTEGER = re.compile(r"(?:0[xX]([0-9a-fA-F]{1,64})|0[bB]([01]{1,64})|(0[0-7]{0,64})|([1-9]\d{0,19}))(U?)")
_FLOAT_BITS = re.compile(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})")
_DECIMAL = re.compile(r"(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")
_WORD = 1 << 64
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE = {"|": operator.or_, "^": operator.xor, "&": operator.and_}


class _Integer(NamedTuple):
    value: int
    is_unsigned: bool


def _wrap(value: int, is_unsigned: bool = False) -> _Integer:
    return _Integer(value % _WORD if is_unsigned else (value + _WORD // 2) % _WORD - _WORD // 2, is_unsigned)


def as_float(constant: Float) -> float:
    (value,) = struct.unpack(
        "<f" if constant.width == 32 else "<d", constant.bits.to_bytes(constant.width // 8, "little")
    )
    return float(value)


def _double(value: float) -> Float:
    return Float(int.from_bytes(struct.pack("<d", value), "little"), 64)


def constant(tokens: Tokens) -> int | Float:
    value = _conditional(tokens, 0)
    return value if isinstance(value, Float) else value.value


def integer(tokens: Tokens, largest: int = _WORD, signed: bool = False) -> int:
    start, value = tokens.at, constant(tokens)
    if isinstance(value, Float) or value > largest or (value < 0 and not signed):
        tokens.at = start
        raise tokens.unexpected("an integer" if signed else f"an integer from 0 to {largest}")
    return value


def literal(tokens: Tokens, largest: int) -> int:
    """A count, where an operator could not be told from what follows."""
    value = _literal(tokens)
    if isinstance(value, Float) or value.value > largest:
        tokens.at -= 1
        raise tokens.unexpected(f"an integer from 0 to {largest}")
    return value.value


def _conditional(tokens: Tokens, depth: int) -> _Integer | Float:
    condition = _binary(tokens, 0, depth)
    if not tokens.accept("?"):
        return condition
    chosen = _conditional(tokens, depth + 1)
    tokens.expect(":")
    otherwise = _conditional(tokens, depth + 1)
    return chosen if _integral(tokens, condition).value else otherwise


def _binary(tokens: Tokens, lowest: int, depth: int) -> _Integer | Float:
    left = _unary(tokens, depth)
    while (level := _PRECEDENCE.get(tokens.next, -1)) >= lowest:
        symbol = tokens.take()
        left = _apply(tokens, symbol, left, _binary(tokens, level + 1, depth + 1))
    return left


def _unary(tokens: Tokens, depth: int) -> _Integer | Float:
    tokens.check_depth(depth)
    if tokens.accept("("):
        if tokens.next in (".s64", ".u64"):
            is_unsigned = tokens.take() == ".u64"
            tokens.expect(")")
            return _wrap(_integral(tokens, _unary(tokens, depth + 1)).value, is_unsigned)
        inner = _conditional(tokens, depth + 1)
        tokens.expect(")")
        return inner
    if tokens.next not in ("+", "-", "!", "~"):
        return _literal(tokens)
    symbol, value = tokens.take(), _unary(tokens, depth + 1)
    if isinstance(value, Float) and symbol in "+-":
        return Float(value.bits ^ (symbol == "-") << value.width - 1, value.width)
    number, is_unsigned = _integral(tokens, value)
    if symbol in "+-":
        return _wrap(-number if symbol == "-" else number, is_unsigned)
    return _wrap(not number) if symbol == "!" else _wrap(~number, True)


def _literal(tokens: Tokens) -> _Integer | Float:
    token = tokens.next
    if match := _INTEGER.fullmatch(token):
        value = next(
            int(digits, base) for digits, base in zip(match.groups(), (16, 2, 8, 10), strict=False) if digits
        )
        if value >= _WORD:
            raise tokens.error("this number has more than 64 bits")
        result: _Integer | Float = _Integer(value, bool(match[5]) or value >= _WORD // 2)
    elif match := _FLOAT_BITS.fullmatch(token):
        result = Float(int(match[1] or match[2], 16), 32 if match[1] else 64)
    elif _DECIMAL.fullmatch(token):
        result = _double(float(token))
    elif token == "WARP_SZ":
        result = _wrap(WARP_SIZE)
    else:
        raise tokens.unexpected("a value")
    tokens.take()
    return result


def _integral(tokens: Tokens, value: _Integer | Float) -> _Integer:
    if isinstance(value, Float):
        raise tokens.error("the operator before this takes integers")
    return value


def _apply(tokens: Tokens, symbol: str, left: _Integer | Float, right: _Integer | Float) -> _Integer | Float:
    if isinstance(left, Float) and isinstance(right, Float):
        x, y = as_float(left), as_float(right)
        if symbol in _COMPARISONS:
            return _wrap(_COMPARISONS[symbol](x, y))
        if symbol in _ARITHMETIC or (symbol == "/" and y):
            return _double(_ARITHMETIC.get(symbol, operator.truediv)(x, y))
    left, right = _integral(tokens, left), _integral(tokens, right)
    if symbol in ("<<", ">>"):
        count = min(right.value % (1 << 32), 64)
        return _wrap(left.value << count if symbol == "<<" else left.value >> count, left.is_unsigned)
    is_unsigned = left.is_unsigned or right.is_unsigned or symbol == "%"
    a, b = (_wrap(it.value, is_unsigned).value for it in (left, right))
    if symbol in ("/", "%"):
        if not b:
            raise tokens.error("the expression before this divides by zero")
        return _wrap(
            a % b if symbol == "%" else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1), is_unsigned
        )
    if symbol in ("&&", "||"):
        return _wrap(bool(a and b if symbol == "&&" else a or b))
    if symbol in _COMPARISONS:
        return _wrap(_COMPARISONS[symbol](a, b))
    # Here and for `%`, a result's sign is as in ptxas, which departs from the manual.
    return _wrap((_BITWISE | _ARITHMETIC)[symbol](a, b), is_unsigned)
