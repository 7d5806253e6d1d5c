"""A matrix product on AMD's WMMA, which multiplies 16 lines by 16.

WMMA wants a line in one lane, where a tile has it in four. A permute takes only one register from each lane,
so the two tiles across are moved together, in two *turns*: in turn r, a lane whose number ends in the bit t
offers tile t ^ r. WMMA's line 2 * g + m, which is line g of tile m, thereby gets its quarters swapped in
pairs if m is 1. That is not undone. The short factor, whose 8 lines would leave half of WMMA idle, is given
twice instead: once in each order. Of the four blocks of the result, the two in matching orders are kept.

The short factor goes first, so lane 16 * h + 2 * g + m gets sums of line g of tile m. Its register 4 * c + i
has the sum with line 4 * h + i of the short factor's copy c. The sums return in two turns as well.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.lowering.matrices import lanes
from fatpack.recompile.ptx.lowering.matrices.shapes import Element, Product
from fatpack.recompile.ptx.multipliers import Multiplier

_TURNS = (0, 1)
# For each bit of a source lane's number, from the lowest, the bit of the fetching lane's that it equals.
_Order = tuple[int, ...]
_ZERO = 5  # No lane's number has this bit.
_TO_SUMS: _Order = (0, 4, 1, 2, 3)
_FROM_SUMS: _Order = (0, 2, 3, 4, 1)


class _Wmma(NamedTuple):
    long: _Order
    short: _Order  # It follows from where the GPU puts the rows of a result.
    halves: int  # Of a line, in one lane. Lanes 16 to 31 have the other half, or else a copy of both.
    depth_of_nibbles: int


_GPUS = {
    Multiplier.WMMA_GFX11: _Wmma((0, _ZERO, 1, 2, 3), (3, _ZERO, 1, 2, 0), 2, 16),
    Multiplier.WMMA_GFX12: _Wmma((0, 4, 1, 2, 3), (2, 4, 0, 1, 3), 1, 32),
}


def suits(multiplier: Multiplier, element: Element) -> bool:
    return multiplier in _GPUS and element.bits in (4, 8, 16)


def multiply(frame: Frame, product: Product) -> Sequence[Value]:
    builder, gpu, element = frame.builder, _GPUS[frame.setting.multiplier], product.elements[0]
    long = [_offers(builder, *it) for it in zip(product.long[0], product.long[-1], strict=True)]
    factors = (
        _words(builder, gpu, gpu.short, [(it, it) for it in product.short]),
        _words(builder, gpu, gpu.long, long),
    )
    # A sum that the last product left need not be brought back.
    (sums,) = builder.computed.get(product.addends) or (_sums_for_wmma(builder, product.addends),)
    depth = gpu.depth_of_nibbles if element.bits == 4 else 16
    count = depth // element.in_register * gpu.halves // 2
    for first in range(0, len(factors[0]), count):
        a, b = (_operand(builder, tuple(it[first : first + count]), count, element) for it in factors)
        sums = _wmma(builder, product.elements[::-1], depth, a, b, sums)
    results = _sums_for_tiles(builder, sums, len(product.long))
    builder.computed[results] = (sums,)
    return results


def _offers(builder: Builder, first: Value, second: Value) -> tuple[Value, Value]:
    """For each turn."""
    is_odd = lanes.lane_has(builder, 0)
    return lanes.choose(builder, is_odd, second, first), lanes.choose(builder, is_odd, first, second)


@lanes.once_a_block
def _source(builder: Builder, order: _Order, flipped: int) -> Value:
    total = number("i32", 0)
    for bit in reversed(order):
        total = lanes.scaled(builder, total, 2, 0 if bit == _ZERO else lanes.lane_bits(builder, bit, 1))
    return builder.binary("xor", total, flipped)


def _words(builder: Builder, gpu: _Wmma, order: _Order, offers: Sequence[tuple[Value, Value]]) -> list[Value]:
    return [
        lanes.fetch(builder, tile[turn], _source(builder, order, 2 * half + turn))
        for tile in offers
        for half in range(gpu.halves)
        for turn in _TURNS
    ]


@lanes.once_a_block
def _operand(builder: Builder, words: tuple[Value, ...], count: int, element: Element) -> Value:
    """Both factors are filled up with zeros, so none meets an infinity."""
    vector = builder.vector([*words, *[number("i32", 0)] * (count - len(words))])
    if element.bits < 16:
        return vector
    return builder.cast("bitcast", vector, f"<{2 * count} x {'half' if element.name == 'f16' else 'i16'}>")


def _wmma(
    builder: Builder, elements: Sequence[Element], depth: int, a: Value, b: Value, sums: Value
) -> Value:
    if elements[0].is_float:
        return builder.intrinsic(f"amdgcn.wmma.f32.16x16x16.{elements[0].name}", sums.type, a, b, sums)
    a_sign, b_sign = (number("i1", it.is_signed) for it in elements)
    name = f"amdgcn.wmma.i32.16x16x{depth}.iu{elements[0].bits}"
    return builder.intrinsic(name, sums.type, a_sign, a, b_sign, b, sums, number("i1", 0))


def _sums_for_wmma(builder: Builder, addends: Sequence[Value]) -> Value:
    offers = [_offers(builder, *it) for it in zip(addends[:2], addends[-2:], strict=True)]
    # A lone tile stands for both, and one turn moves all of it.
    turns = _TURNS if len(addends) > 2 else (0, 0)
    first, second = (
        [lanes.fetch(builder, it[turn], _source(builder, _TO_SUMS, turn)) for it in offers] for turn in turns
    )
    return builder.vector([*first, *second, *second, *first])


def _sums_for_tiles(builder: Builder, sums: Value, tiles: int) -> tuple[Value, ...]:
    type, is_odd = sums.type.split()[-1][:-1], lanes.lane_has(builder, 0)

    def fetched(turn: int, column: int) -> Value:
        first, second = (
            builder.make(type, f"extractelement {sums}, i32 {4 * copy + 2 * (copy ^ turn) + column}")
            for copy in range(2)
        )
        return lanes.fetch(builder, builder.select(is_odd, second, first), _source(builder, _FROM_SUMS, turn))

    if tiles == 1:
        return fetched(0, 0), fetched(0, 1)
    columns = [_offers(builder, *(fetched(turn, column) for turn in _TURNS)) for column in range(2)]
    return tuple(it[tile] for tile in range(2) for it in columns)
