"""`wmma.load` and `wmma.store`.

PTX does not say which lane holds which element of a fragment. But libraries rely on it, so the tiles lie as
they do on sm_75 and later: as the operands of the `mma` instructions that make up the product.
"""

from __future__ import annotations

from typing import NamedTuple

from fatpack.recompile.ptx.builder import Value, number
from fatpack.recompile.ptx.errors import UnsupportedError
from fatpack.recompile.ptx.lowering.barriers import synchronise_warp
from fatpack.recompile.ptx.lowering.matrices import lanes, shapes
from fatpack.recompile.ptx.lowering.matrices.lanes import LINES, QUARTERS
from fatpack.recompile.ptx.lowering.memory import check_writable, state_space, vector_elements
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.syntax import Operand
from fatpack.recompile.ptx.types import U32, Type, address_type


class _Fragment(NamedTuple):
    pieces: list[list[Value]]  # For each register, pointers to its equal parts.
    type: Type  # Of a register.
    registers: int  # With the copies.

    @property
    def part(self) -> Type:
        return Type("b", self.type.bits // len(self.pieces[0]))


def _fragment(site: Site, matrix: str, address: Operand, stride: Operand | None) -> _Fragment:
    lanes.converge(site)
    builder, shape, (element,) = site.builder, shapes.take_shape(site), shapes.take_elements(site, 1)
    is_factor = matrix in "ab"
    if is_factor:
        shapes.check_factor(shape, element, shapes.WMMA_SHAPES)
    elif element.name not in shapes.wmma_sums(shape):
        raise UnsupportedError(f"the shape .{shape} has no translation for .{element.name}")
    tiles = shape.factor_tiles(matrix, element) if is_factor else shape.sum_tiles()
    in_quarter = element.in_register if is_factor else 2
    lines = "row" if (matrix if is_factor else shape.long_factor) == "a" else "col"
    is_in_lines = site.need("row", "col") == lines  # Whether a line's elements are neighbours in memory.
    if element.bits < 8 and not is_in_lines:
        raise UnsupportedError(f"only .{lines} has a translation for .{element.name}")

    pointer, space = site.pointer(address, state_space(site))
    if matrix == "d":
        check_writable(space)
    across, along = (max(it) + 1 for it in zip(*tiles, strict=True))
    dense = along * QUARTERS * in_quarter if is_in_lines else across * LINES
    width = int(address_type(space)[1:])
    pitch = builder.resize(site.read(dense if stride is None else stride, U32), width)

    def moved(start: Value, down: Value, on: Value) -> Value:
        """By so many lines, and so many elements along them."""
        major, minor = (builder.resize(it, width) for it in ((down, on) if is_in_lines else (on, down)))
        elements = builder.binary("add", builder.binary("mul", major, pitch), minor)
        if element.bits < 8:
            elements = builder.binary("udiv", elements, 8 // element.bits)
        return builder.make(start.type, f"getelementptr i{max(element.bits, 8)}, {start}, {elements}")

    own = moved(pointer, lanes.line(builder), lanes.scaled(builder, lanes.quarter(builder), in_quarter))
    pieces = [
        [
            moved(own, number("i32", LINES * down), number("i32", on * QUARTERS * in_quarter + first + it))
            for it in range(1 if is_in_lines else element.in_register)
        ]
        for down, on in tiles
        for first in range(0, in_quarter, element.in_register)
    ]
    count = shapes.wmma_register_count(element, len(pieces)) if is_factor else len(pieces)
    return _Fragment(pieces, element.register, count)


def load(site: Site) -> None:
    builder, (registers, address, *stride) = site.builder, site.operands(2, optional=1)
    fragment = _fragment(site, site.need("a", "b", "c"), address, stride[0] if stride else None)
    part, values = fragment.part, []
    synchronise_warp(site)
    for pointers in fragment.pieces:
        parts = [builder.make(part.ir, f"load {part.ir}, {it}, align {part.size}") for it in pointers]
        values.append(
            builder.cast("bitcast", builder.join(parts) if parts[1:] else parts[0], fragment.type.ir)
        )
    synchronise_warp(site)
    for at, register in enumerate(vector_elements(site, registers, fragment.registers)):
        site.write(register, values[at % len(values)])


def store(site: Site) -> None:
    builder, (address, registers, *stride) = site.builder, site.operands(2, optional=1)
    fragment = _fragment(site, site.need("d"), address, stride[0] if stride else None)
    values = site.read_all(vector_elements(site, registers, fragment.registers), fragment.type)
    synchronise_warp(site)
    for value, pointers in zip(values, fragment.pieces, strict=True):
        for part, pointer in zip(builder.split(value, len(pointers)), pointers, strict=True):
            builder.do(f"store {part}, {pointer}, align {fragment.part.size}")
    synchronise_warp(site)
