"""PTX's type names."""

import re
from functools import cache

SIGNED, UNSIGNED, UNTYPED = ("s16", "s32", "s64"), ("u16", "u32", "u64"), ("b16", "b32", "b64")
INTEGERS = SIGNED + UNSIGNED


def element(name):
    return name.removesuffix("x2")


@cache
def width(name):
    return 1 if name == "pred" else int(re.search(r"\d+", name)[0]) * (2 if name.endswith("x2") else 1)


def wrap(value, bits):
    return value & (1 << bits) - 1


def signed(value, bits):
    value = wrap(value, bits)
    return value - (value >> bits - 1 << bits)


def integer(name, value):
    """The number that the low bits of `value` stand for."""
    return (signed if name[0] == "s" else wrap)(value, width(name))


def clamp(name, value):
    low = -(1 << width(name) - 1) if name[0] == "s" else 0
    return min(max(value, low), low + (1 << width(name)) - 1)


def register(name):
    """The type of register that compilers keep such a value in."""
    return name if name in ("pred", "f32", "f64") else f"b{max(width(name), 16)}"
