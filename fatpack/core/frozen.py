"""Immutable values that cost little to define and to make."""

from __future__ import annotations

from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

Value = TypeVar("Value")


@dataclass_transform(frozen_default=True)
def frozen(cls: type[Value]) -> type[Value]:
    """A dataclass that only the type checker keeps frozen, for what `inspect` imports and loops make.

    `dataclass(frozen=True)` compiles six methods for each class, which was a fifth of `inspect`'s time.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` works one out.
    made: Any = dataclass(cls, repr=False, eq=False)
    key = attrgetter(*(field.name for field in fields(made) if field.compare))
    made.__eq__ = lambda one, other: key(one) == key(other) if type(one) is type(other) else NotImplemented
    made.__hash__ = lambda one: hash(key(one))
    made.__repr__ = lambda one: f"{cls.__name__}{key(one)!r}"
    return cls
