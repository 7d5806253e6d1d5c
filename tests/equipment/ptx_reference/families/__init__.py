"""Every case, by family."""

from functools import cache
from importlib import import_module

NAMES = (
    "integers",
    "carries",
    "bits",
    "comparisons",
    "floats",
    "approximations",
    "conversions",
    "sequences",
    "moves",
    "memory",
    "atomics",
    "barriers",
    "warps",
    "matrix_moves",
    "matrix_products",
    "async_copies",
    "control",
    "calls",
    "variables",
    "special_registers",
)


@cache
def cases(name):
    return tuple(import_module(f"{__name__}.{name}").cases())


def all_forms():
    return {form for name in NAMES for case in cases(name) for form in case.forms}
