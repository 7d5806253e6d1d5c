"""A matrix product without WMMA. Each lane fetches the lines that its sums need, and multiplies them."""

from __future__ import annotations

from fatpack.recompile.ptx import rounding
from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.lowering.elementwise import TF32_BITS
from fatpack.recompile.ptx.lowering.matrices import lanes
from fatpack.recompile.ptx.lowering.matrices.lanes import QUARTERS
from fatpack.recompile.ptx.lowering.matrices.shapes import Element, Product
from fatpack.recompile.ptx.multipliers import Multiplier

_DOTS = {"f16": "fdot2", "s8": "sdot4", "u8": "udot4", "s4": "sdot8", "u4": "udot8"}
_UPPER_HALF = 0xFFFF_0000


def multiply(frame: Frame, product: Product, method: str) -> list[Value]:
    """All lanes add in the order of k, so equal lines give equal sums. Doubles must be added so."""
    builder, sums = frame.builder, list(product.addends)
    for step, short in enumerate(product.short):
        for quarter in range(QUARTERS):
            for column in range(2):
                source = lanes.scaled(
                    builder, lanes.quarter(builder), 2 * QUARTERS, QUARTERS * column + quarter
                )
                y = lanes.fetch(builder, short, source)
                for across, band in enumerate(product.long):
                    x, at = lanes.fetch_quarter(builder, band[step], quarter), 2 * across + column
                    sums[at] = _dot(frame, x, y, sums[at], product.elements, method)
    return sums


def _dot(
    frame: Frame, x: Value, y: Value, total: Value, elements: tuple[Element, Element], method: str
) -> Value:
    builder, (left, right) = frame.builder, elements
    if left.bits == 1:
        return builder.binary("add", total, builder.apply("ctpop", builder.binary(method, x, y)))
    if method != "rn":
        return rounding.multiply_add(frame, x, y, total, method)
    if frame.setting.multiplier is Multiplier.DOT_PRODUCTS and left == right and left.name in _DOTS:
        words = (_as_halves(builder, it) if left.is_float else it for it in (x, y))
        return builder.intrinsic(f"amdgcn.{_DOTS[left.name]}", total.type, *words, total, number("i1", 0))
    for at in range(left.in_register):
        a, b = unpacked(builder, x, left, at), unpacked(builder, y, right, at)
        if left.is_float:
            total = builder.apply("fma", a, b, total)
        else:
            total = builder.binary("add", builder.binary("mul", a, b), total)
    return total


@lanes.once_a_block
def _as_halves(builder: Builder, word: Value) -> Value:
    return builder.cast("bitcast", word, "<2 x half>")


@lanes.once_a_block
def unpacked(builder: Builder, word: Value, element: Element, at: int) -> Value:
    """One element of a register, in 32 bits or more."""
    if element.name == "f64":
        return word
    if element.name == "f16":
        half = builder.make("half", f"extractelement {_as_halves(builder, word)}, i32 {at}")
        return builder.cast("fpext", half, "float")
    on_top = builder.binary("shl", word, 32 - element.bits * (at + 1))
    if element.is_float:
        kept = builder.binary("and", on_top, TF32_BITS if element.name == "tf32" else _UPPER_HALF)
        return builder.cast("bitcast", kept, "float")
    return builder.binary("ashr" if element.is_signed else "lshr", on_top, 32 - element.bits)
