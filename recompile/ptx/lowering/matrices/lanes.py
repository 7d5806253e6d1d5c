"""A lane's place in a tile, and the registers of other lanes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import wraps
from typing import ParamSpec

from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.site import Site

LINES, QUARTERS = 8, 4  # Of a tile.
_EVERY_ROW = _EVERY_BANK = 0xF
_IN_ALL_FOUR_PLACES = 0b01_01_01_01  # Of DPP's permutation of four lanes.
P = ParamSpec("P")


def once_a_block(compute: Callable[P, Value]) -> Callable[P, Value]:
    """For a function of a builder and values. Products share much work, and LLVM is slow to see it."""

    @wraps(compute)
    def recall(*arguments: P.args, **_: P.kwargs) -> Value:
        builder = arguments[0]
        assert isinstance(builder, Builder)
        key: Hashable = (compute, *arguments)
        if key not in builder.computed:
            builder.computed[key] = (compute(*arguments, **_),)
        return builder.computed[key][0]

    return recall


def converge(site: Site) -> None:
    """Early PTX leaves `.aligned` out, and means it all the same."""
    site.frame.need_warps()
    site.need("sync")
    site.take("aligned")


@once_a_block
def lane_bits(builder: Builder, first: int, count: int) -> Value:
    own = builder.intrinsic("amdgcn.mbcnt.lo", "i32", number("i32", -1), number("i32", 0))
    return builder.binary("and", builder.binary("lshr", own, first), (1 << count) - 1)


@once_a_block
def lane_has(builder: Builder, bit: int) -> Value:
    return builder.compare("ne", lane_bits(builder, bit, 1), 0)


def line(builder: Builder) -> Value:
    return lane_bits(builder, 2, 3)


def quarter(builder: Builder) -> Value:
    return lane_bits(builder, 0, 2)


@once_a_block
def scaled(builder: Builder, value: Value, factor: int, addend: Value | int = 0) -> Value:
    return builder.binary("add", builder.binary("mul", value, factor), addend)


@once_a_block
def choose(builder: Builder, condition: Value, chosen: Value, otherwise: Value) -> Value:
    return chosen if chosen == otherwise else builder.select(condition, chosen, otherwise)


def _by_words(builder: Builder, value: Value, move: Callable[[Value], Value]) -> Value:
    if not value.text.startswith("%"):  # All lanes have the same constant.
        return value
    whole = builder.as_integer(value)
    moved = move(whole) if value.bits == 32 else builder.join(list(map(move, builder.split(whole, 2))))
    return builder.cast("bitcast", moved, value.type)


@once_a_block
def fetch(builder: Builder, value: Value, source: Value) -> Value:
    """As the lane numbered `source` has it."""
    address = scaled(builder, source, 4)
    return _by_words(builder, value, lambda word: builder.apply("amdgcn.ds.bpermute", address, word))


@once_a_block
def fetch_quarter(builder: Builder, value: Value, which: int) -> Value:
    """From a lane of the same line. DPP needs no trip through the LDS's crossbar."""
    control = [number("i32", it) for it in (which * _IN_ALL_FOUR_PLACES, _EVERY_ROW, _EVERY_BANK)]
    return _by_words(
        builder,
        value,
        lambda word: builder.apply(
            "amdgcn.update.dpp", Value("i32", "poison"), word, *control, number("i1", 1)
        ),
    )
