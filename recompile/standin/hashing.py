"""Hash tables that only grow, so threads share them without a lock. A node's first word is the table's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from llvmlite import ir

from fatpack.recompile.standin.builder import PTR, SIZE, Body, Value

_SLOTS = 1021


def slot(f: Body, name: str, key: Value) -> Value:
    index = f.urem(f.ptrtoint(key, SIZE) if key.type == PTR else key, SIZE(_SLOTS))
    return f.at(f.unit.common(name, ir.ArrayType(SIZE, _SLOTS)), f.mul(index, SIZE(8)))


def read(f: Body, place: Value) -> Value:
    return f.load_atomic(place, "acquire", 8, typ=SIZE)


def add(f: Body, name: str, key: Value, node: Value) -> None:
    def lost_the_race(place: Value) -> Value:
        f.write(node, first := read(f, place))
        outcome = f.cmpxchg(place, first, f.ptrtoint(node, SIZE), "acq_rel", "acquire")
        return f.not_(f.extract_value(outcome, 1))

    with f.loop(slot(f, name, key), lost_the_race, lambda same: same):
        pass


def candidates(f: Body, name: str, key: Value) -> AbstractContextManager[Value]:
    """A loop over the nodes that may have this key."""
    return f.loop(f.inttoptr(read(f, slot(f, name, key)), PTR), f.is_set, lambda node: f.read(node, PTR))


@contextmanager
def each(f: Body, name: str) -> Iterator[Value]:
    with f.each_below(SIZE(_SLOTS)) as key, candidates(f, name, key) as node:
        yield node
