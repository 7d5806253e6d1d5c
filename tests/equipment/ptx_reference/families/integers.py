"""Integer arithmetic."""

import operator

from tests.equipment.ptx_reference.case import instruction, on_each_half, spellings, with_constant
from tests.equipment.ptx_reference.expectations import Unspecified
from tests.equipment.ptx_reference.types import INTEGERS, SIGNED, clamp, element, integer, signed, width, wrap


def quotient(a, b):
    """The manual leaves the direction open. CUDA compiles C's `/` to `div`, so it is toward zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def product(mode, bits, a, b):
    return a * b >> bits if mode == "hi" else a * b


def _arithmetic(form, inputs, meaning, output=None):
    """`meaning` takes numbers, not bits."""
    name = form.rpartition(".")[2]

    def on_bits(*operands):
        return meaning(*(integer(element(kind), bits) for kind, bits in zip(inputs, operands, strict=True)))

    return instruction(form, output or name, inputs, on_each_half(name, on_bits))


def _division(opcode, name):
    def meaning(a, b):
        if b == 0 or clamp(name, quotient(a, b)) != quotient(a, b):
            return Unspecified()
        return quotient(a, b) if opcode == "div" else a - b * quotient(a, b)

    return _arithmetic(f"{opcode}.{name}", [name] * 2, meaning)


def _multiplications(mode, name):
    bits = width(name)
    result = f"{name[0]}{2 * bits}" if mode == "wide" else name
    yield _arithmetic(f"mul.{mode}.{name}", [name] * 2, lambda a, b: product(mode, bits, a, b), result)
    yield _arithmetic(
        f"mad.{mode}.{name}", [name, name, result], lambda a, b, c: product(mode, bits, a, b) + c, result
    )


def _narrow_multiplication(form):
    opcode, mode, *_, name = form.split(".")
    narrow = signed if name == "s32" else wrap

    def meaning(a, b, c=0):
        total = product(mode, 16, narrow(a, 24), narrow(b, 24)) + c
        return clamp(name, total) if ".sat" in form else total

    return _arithmetic(form, [name] * (2 if opcode == "mul24" else 3), meaning)


def _dot_product(form):
    *_, left, right = form.split(".")
    count, first = (4, 0) if form.startswith("dp4a") else (2, 2 * (".hi" in form))
    bits = 32 // count

    def meaning(a, b, c):
        return c + sum(
            integer(f"{left[0]}{bits}", a >> bits * index) * integer(f"{right[0]}8", b >> 8 * (first + index))
            for index in range(count)
        )

    return instruction(form, "b32", ["b32"] * 3, meaning)


def cases():
    for name in (*INTEGERS, "s16x2", "u16x2"):
        for opcode, meaning in (("add", operator.add), ("min", min), ("max", max)):
            yield _arithmetic(f"{opcode}.{name}", [name] * 2, meaning)
    for name in ("s32", "s16x2"):
        yield _arithmetic(f"min.relu.{name}", [name] * 2, lambda a, b: max(min(a, b), 0))
        yield _arithmetic(f"max.relu.{name}", [name] * 2, lambda a, b: max(a, b, 0))
    for name in INTEGERS:
        yield _arithmetic(f"sub.{name}", [name] * 2, operator.sub)
        yield _arithmetic(f"sad.{name}", [name] * 3, lambda a, b, c: abs(a - b) + c)
        for opcode in ("div", "rem"):
            yield _division(opcode, name)
            yield with_constant(_division(opcode, name), 1, wrap(-7, width(name)))
        for mode in ("lo", "hi", "wide")[: 2 if width(name) == 64 else 3]:
            yield from _multiplications(mode, name)
    for name in SIGNED:
        yield _arithmetic(f"abs.{name}", [name], abs)
        yield _arithmetic(f"neg.{name}", [name], operator.neg)
    yield _arithmetic("add.sat.s32", ["s32"] * 2, lambda a, b: clamp("s32", a + b))
    yield _arithmetic("sub.sat.s32", ["s32"] * 2, lambda a, b: clamp("s32", a - b))
    yield _arithmetic("mad.hi.sat.s32", ["s32"] * 3, lambda a, b, c: clamp("s32", (a * b >> 32) + c))
    yield from map(
        _narrow_multiplication, [*spellings("mul24|mad24", "lo|hi", "u32|s32"), "mad24.hi.sat.s32"]
    )
    yield from map(_dot_product, spellings("dp4a|dp2a.lo|dp2a.hi", "u32|s32", "u32|s32"))
