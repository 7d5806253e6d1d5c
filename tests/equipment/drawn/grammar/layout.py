"""A struct that the kernel and its judge both know: its C text, its size and its fields in bytes."""

from dataclasses import dataclass

import numpy as np

from tests.equipment.drawn.grammar.types import Type

_ALIGNMENT = 16


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    count: int | None  # None if it is no array.
    offset: int

    @property
    def end(self):
        return self.offset + self.type.size * (self.count or 1)


class Layout:
    def __init__(self, name):
        self.name, self.fields = name, {}

    def add(self, name, type, count=None):
        if name not in self.fields:
            self.fields[name] = Field(name, type, count, self._end + -self._end % type.alignment)
        return name

    @property
    def _end(self):
        return max((field.end for field in self.fields.values()), default=0)

    @property
    def size(self):
        return max(self._end + -self._end % _ALIGNMENT, _ALIGNMENT)

    def declaration(self):
        members = "".join(
            f"    {field.type} {field.name}{f'[{field.count}]' if field.count else ''};\n"
            for field in self.fields.values()
        )
        check = f"static_assert(sizeof({self.name}) == {self.size});"
        return f"struct alignas({_ALIGNMENT}) {self.name} {{\n{members}}};\n{check}"

    def filled(self, contents_of):
        data = bytearray(self.size)
        for field in self.fields.values():
            data[field.offset : field.end] = contents_of(field)
        return bytes(data)

    def difference(self, expected, actual, with_floats):
        """The first field in which two arrays of this struct differ. One NaN is as good as another."""
        arrays = [np.frombuffer(data, np.uint8).reshape(-1, self.size) for data in (expected, actual)]
        padding = np.ones(self.size, bool)
        for field in self.fields.values():
            padding[field.offset : field.end] = False
            type = field.type
            wanted, got = (array[:, field.offset : field.end].copy().view(type.dtype) for array in arrays)
            differs = wanted.view(f"u{type.dtype.itemsize}") != got.view(f"u{type.dtype.itemsize}")
            if type.is_float:
                differs &= ~(np.isnan(wanted) & np.isnan(got)) & with_floats
            if differs.any():
                at = tuple(np.argwhere(differs)[0])
                return (
                    f"{self.name}[{at[0]}].{field.name} ({type}, element {at[1]}) is {got[at]}, "
                    f"not {wanted[at]}; {differs.sum()} of {differs.size} differ"
                )
        return f"the padding of {self.name} differs" if (arrays[0] != arrays[1])[:, padding].any() else None
