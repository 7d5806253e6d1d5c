"""`ldmatrix`, `stmatrix` and `movmatrix`, which move tiles of 16-bit elements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fatpack.recompile.ptx.builder import Builder, Value
from fatpack.recompile.ptx.errors import MalformedError
from fatpack.recompile.ptx.lowering.barriers import synchronise_warp
from fatpack.recompile.ptx.lowering.matrices import lanes
from fatpack.recompile.ptx.lowering.matrices.lanes import LINES, QUARTERS
from fatpack.recompile.ptx.lowering.memory import vector_elements
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.syntax import Address, Name, Operand
from fatpack.recompile.ptx.types import SHARED, U32, pointer_type


def _take_tile(site: Site) -> None:
    lanes.converge(site)
    site.need("m8n8")
    site.type("b", (16,))


def _places(builder: Builder, is_transposed: bool) -> Iterator[tuple[Value, Value]]:
    """The row in memory, and the bytes into it, of a lane's register or else of each of its halves."""
    if not is_transposed:
        yield lanes.line(builder), lanes.scaled(builder, lanes.quarter(builder), 4)
        return
    for half in range(2):
        yield (
            lanes.scaled(builder, lanes.quarter(builder), 2, half),
            lanes.scaled(builder, lanes.line(builder), 2),
        )


@lanes.once_a_block
def _pointer(builder: Builder, rows: Value, row: Value, distance: Value) -> Value:
    address = builder.binary("add", lanes.fetch(builder, rows, row), distance)
    return builder.cast("inttoptr", address, pointer_type(SHARED))


def _accesses(site: Site, registers: Operand, address: Operand) -> Iterator[tuple[Operand, Sequence[Value]]]:
    """Each register, with its pointers. Lanes 8 * i to 8 * i + 7 give the rows of tile i.

    A generic address must lie in shared memory too, and its low word is then the offset there.
    """
    _take_tile(site)
    site.take("shared", "shared::cta")
    builder, count, is_transposed = (
        site.builder,
        int(site.need("x1", "x2", "x4")[1]),
        bool(site.take("trans")),
    )
    if not isinstance(address, Address):
        raise MalformedError("expected an address in brackets")
    rows = site.read(Name(address.base) if address.base else 0, U32)
    for tile, register in enumerate(vector_elements(site, registers, count)):
        pointers = (
            _pointer(builder, rows, lanes.scaled(builder, row, 1, LINES * tile), distance)
            for row, distance in _places(builder, is_transposed)
        )
        yield register, [builder.offset(it, address.offset) for it in pointers]


def load(site: Site) -> None:
    builder = site.builder
    for register, pointers in _accesses(site, *site.operands(2)):
        type, size = f"i{32 // len(pointers)}", 4 // len(pointers)
        parts = [builder.make(type, f"load {type}, {it}, align {size}") for it in pointers]
        site.write_halves(register, parts)


def store(site: Site) -> None:
    builder, (address, registers) = site.builder, site.operands(2)
    synchronise_warp(site)
    for register, pointers in _accesses(site, registers, address):
        for part, pointer in zip(
            builder.split(site.read(register, U32), len(pointers)), pointers, strict=True
        ):
            builder.do(f"store {part}, {pointer}, align {part.bits // 8}")
    synchronise_warp(site)


def transpose(site: Site) -> None:
    _take_tile(site)
    site.need("trans")
    builder, (result, source) = site.builder, site.operands(2)
    value, is_upper = site.read(source, U32), lanes.lane_has(builder, 2)
    first = lanes.scaled(builder, lanes.quarter(builder), 2 * QUARTERS, lanes.lane_bits(builder, 3, 2))
    words = (lanes.fetch(builder, value, lanes.scaled(builder, first, 1, it)) for it in (0, QUARTERS))
    site.write_halves(result, [builder.select(is_upper, *builder.split(it, 2)[::-1]) for it in words])
