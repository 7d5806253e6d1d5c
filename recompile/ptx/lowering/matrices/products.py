"""`mma` and `wmma.mma`.

For floats of fewer than 64 bits PTX leaves open the order of the sum, its rounding, and what becomes of
denormals. Here they are summed in 32 bits, and a 16-bit result is rounded once.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from fatpack.core.model import Problem
from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.errors import UnsupportedError
from fatpack.recompile.ptx.lowering.elementwise import ROUNDINGS
from fatpack.recompile.ptx.lowering.matrices import by_dots, by_wmma, lanes, shapes
from fatpack.recompile.ptx.lowering.matrices.shapes import F16, Element, Product, Shape
from fatpack.recompile.ptx.lowering.memory import vector_elements
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.syntax import Operand

_EMULATED = Problem(
    "matrix-emulated",
    "this GPU has no instruction for these matrix products, so they are emulated and will be slow",
)
_ROUNDING = Problem(
    "matrix-rounding",
    "float matrix products may differ in last bits and denormals: neither vendor specifies how they round",
)


def mma(site: Site) -> None:
    if sparse := site.take("sp", "sp::ordered_metadata"):
        raise UnsupportedError(f"sparse matrices (.{sparse}) have no translation")
    shape, (result, a, b, addend) = shapes.take_shape(site), shapes.take_elements(site, 4)
    shapes.check_factor(shape, a, shapes.MMA_SHAPES)
    if (site.need("row", "col"), site.need("row", "col")) != ("row", "col"):
        raise UnsupportedError("only .row.col has a translation")
    _multiply(site, shape, (a, b), addend, result)


def wmma(site: Site) -> None:
    """The layouts mattered when the fragments were loaded."""
    shape, (result, *factors, addend) = shapes.take_shape(site), shapes.take_elements(site, 2, 4)
    a, b = factors or (F16, F16)
    shapes.check_factor(shape, a, shapes.WMMA_SHAPES)
    for _ in "ab":
        site.need("row", "col")
    _multiply(site, shape, (a, b), addend, result)


def _multiply(
    site: Site, shape: Shape, factors: tuple[Element, Element], addend: Element, result: Element
) -> None:
    lanes.converge(site)
    builder, (a, b), (results, *operands, addends) = site.builder, factors, site.operands(4)
    is_alike = a == b if a.is_float else a.bits == b.bits
    if not (is_alike and addend.name in a.sums and result.name in a.sums):
        raise UnsupportedError("it has no translation for these types")
    long, short = (_read_factor(site, shape, *it) for it in zip("ab", factors, operands, strict=True))
    if shape.long_factor == "b":
        long, short, factors = short, long, (b, a)
    sums, method = _read_sums(site, shape, addend, addends), _take_method(site, a)
    saturates = a.bits in (4, 8) and bool(site.take("satfinite"))
    # Products alone cannot overflow. And WMMA is spared bringing a 16-bit addend into its layout.
    adds_last, totals = saturates or addend is F16, list[Value]()
    starts = iter([number(it.type, 0) for it in sums] if adds_last else sums)
    for short_band in short:
        for first in range(0, len(long), 2):
            band = long[first : first + 2]
            product = Product(band, short_band, factors, tuple(islice(starts, 2 * len(band))))
            totals += _band(site, product, method)
    if adds_last:
        totals = [_add(builder, *it) for it in zip(sums, totals, strict=True)]
    _write_sums(site, result, results, totals)
    # Free to move thousands of permutes, LLVM's scheduler takes quadratic time, and too many registers.
    builder.intrinsic("amdgcn.sched.barrier", "void", number("i32", 0))


def _take_method(site: Site, element: Element) -> str:
    """How two bits are combined, or how doubles are rounded."""
    if element.bits == 1:
        site.need("popc")
        return site.need("and", "xor")
    return (element.bits == 64 and site.take(*ROUNDINGS)) or "rn"


def _band(site: Site, product: Product, method: str) -> Sequence[Value]:
    frame, element = site.frame, product.elements[0]
    if element.is_float and element.bits < 64:
        frame.needs.warnings[_ROUNDING] = None
    if by_wmma.suits(frame.setting.multiplier, element):
        return by_wmma.multiply(frame, product)
    frame.needs.warnings[_EMULATED] = None
    return by_dots.multiply(frame, product, method)


def _add(builder: Builder, addend: Value, total: Value) -> Value:
    if addend.type == "float":
        return builder.binary("fadd", addend, total)
    return builder.apply("sadd.sat", addend, total)


def _read_factor(
    site: Site, shape: Shape, factor: str, element: Element, operand: Operand
) -> list[list[Value]]:
    """By tile across, and then along."""
    tiles = shape.factor_tiles(factor, element)
    count = shapes.wmma_register_count(element, len(tiles)) if site.opcode == "wmma" else len(tiles)
    bands: dict[int, list[Value]] = {}
    for (across, _), register in zip(tiles, vector_elements(site, operand, count), strict=False):
        bands.setdefault(across, []).append(site.read(register, element.register))
    return list(bands.values())


def _read_sums(site: Site, shape: Shape, element: Element, operand: Operand) -> list[Value]:
    registers = vector_elements(site, operand, 2 * len(shape.sum_tiles()) // element.in_register)
    if element is not F16:
        return site.read_all(registers, element.register)
    builder, words = site.builder, site.read_all(registers, element.register)
    return [by_dots.unpacked(builder, word, element, half) for word in words for half in range(2)]


def _write_sums(site: Site, element: Element, operand: Operand, sums: list[Value]) -> None:
    if element is F16:
        halves = [site.builder.cast("fptrunc", it, "half") for it in sums]
        sums = [site.builder.join(halves[at : at + 2]) for at in range(0, len(halves), 2)]
    for register, value in zip(vector_elements(site, operand, len(sums)), sums, strict=True):
        site.write(register, value)
