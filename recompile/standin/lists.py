"""Lists that only grow, so that threads share them without a lock. A node's first word leads to the next."""

from __future__ import annotations

from contextlib import AbstractContextManager

from fatpack.recompile.standin.builder import PTR, SIZE, Body, Value


def _first(f: Body, name: str) -> Value:
    return f.load_atomic(f.unit.variable(name, SIZE), "acquire", 8, typ=SIZE)


def add(f: Body, name: str, node: Value) -> None:
    def lost_the_race(_: Value) -> Value:
        f.write(node, first := _first(f, name))
        outcome = f.cmpxchg(f.unit.variable(name, SIZE), first, f.ptrtoint(node, SIZE), "acq_rel", "acquire")
        return f.not_(f.extract_value(outcome, 1))

    with f.loop(node, lost_the_race, lambda same: same):
        pass


def each(f: Body, name: str) -> AbstractContextManager[Value]:
    """The newest comes first."""
    return f.loop(f.inttoptr(_first(f, name), PTR), f.is_set, lambda node: f.read(node, PTR))
