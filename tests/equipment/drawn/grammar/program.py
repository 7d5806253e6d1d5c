"""A whole program, while it is drawn and when it is finished."""

import itertools
import math
from dataclasses import dataclass

from tests.equipment.drawn.grammar import types
from tests.equipment.drawn.grammar.layout import Layout

INPUT_LENGTH = 512  # Of each array of inputs.
_LDS_SIZE = 48 << 10


@dataclass(frozen=True)
class Shape:
    grid: tuple[int, int, int]
    workgroup: tuple[int, int, int]

    @property
    def group_size(self):
        return math.prod(self.workgroup)

    @property
    def item_count(self):
        return math.prod(self.grid) * self.group_size


@dataclass(frozen=True)
class Program:
    """The output is one `common`, and then a `record` for each work-item."""

    text: str
    shape: Shape
    inputs: bytes
    arguments: bytes
    initial_output: bytes
    common: Layout
    record: Layout

    def difference(self, expected, actual, with_floats=True):
        """In words, or None if two outputs agree."""
        parts = (self.record, slice(self.common.size, None)), (self.common, slice(self.common.size))
        found = (layout.difference(expected[part], actual[part], with_floats) for layout, part in parts)
        return next(filter(None, found), None)


def _draw_shape(random, wave_size, needs_whole_waves):
    """Few waves, since the emulator's time goes with their number."""
    waves, groups = random.choice([(1, 1), (1, 2), (2, 1), (2, 1), (2, 1), (2, 2)])
    size = waves * wave_size - (0 if needs_whole_waves else random.choice([0, 0, 8, 20]))
    y, z = random.choice([(1, 1), (1, 1), (4, 1), (2, 2), (1, 2)])
    return Shape(tuple(random.sample([groups, 1, 1], 3)), (size // (y * z), y, z))


class Draft:
    """What the functions of one program share."""

    def __init__(self, random, build, statements, size, needs_whole_waves):
        self.random, self.build, self.statements, self.statements_left = random, build, statements, size
        self.shape = _draw_shape(random, build.wave_size, needs_whole_waves)
        pool = (
            (*types.INTEGERS, types.named("i32")) * 2
            + types.FLOATS * 3
            + types.INTEGER_VECTORS
            + types.FLOAT_VECTORS * 2
        )
        self.palette = [types.U32, *random.sample(pool, random.randint(2, 4))]
        if not build.has_exact_floats:
            self.palette += [types.F32, random.choice(types.FLOATS + types.FLOAT_VECTORS)]
        self.uniform_share = random.choice([0.1, 0.25, 0.6])
        if (
            build.has_scalar_floats and random.random() < 0.6
        ):  # Few sources have them, so those use them much.
            self.palette, self.uniform_share = (
                [*self.palette[:2], types.F32, types.F32, types.named("f16")],
                0.7,
            )
        self.inputs, self.arguments = Layout("Inputs"), Layout("Arguments")
        self.common, self.record = Layout("Common"), Layout("Record")
        self.structs, self.definitions = [], []
        self._numbers, self._lds_left = itertools.count(), _LDS_SIZE

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def input(self, type):
        return "in->" + self.inputs.add(f"{type}s", type, INPUT_LENGTH)

    def shared(self, type, count):
        """A new array in LDS, or None if there is no room."""
        if type.size * count > self._lds_left:
            return None
        self._lds_left -= type.size * count
        name = self.name("shared")
        self.definitions.append(f"SHARED {type} {name}[{count}];")
        return name

    def _values(self, field):
        is_loose = not self.build.has_exact_floats
        return types.draw_values(self.random, field.type, field.count or 1, with_signalling_nans=is_loose)

    def _initial_values(self, field):
        """Floats start at zero, so that sums of small integers are exact in any order."""
        return bytes(field.end - field.offset) if field.type.is_float else self._values(field)

    def _settings(self):
        build, shape = self.build, self.shape
        return {
            "GENERATION": build.generation,
            "WAVE": build.wave_size,
            **dict(zip(("SIZE_X", "SIZE_Y", "SIZE_Z"), shape.workgroup, strict=True)),
            **dict(zip(("GROUPS_X", "GROUPS_Y", "GROUPS_Z"), shape.grid, strict=True)),
            "LAUNCH_BOUND": self.random.choice([shape.group_size, 256, 256, 1024]),
            "TABLE_VALUES": ", ".join(hex(types.draw_integer(self.random, 32)) for _ in range(8)),
        }

    def finish(self, body):
        restrict = self.random.choice(["", "__restrict "])
        parts = [
            *(f"#define {name} {value}" for name, value in self._settings().items()),
            '#include "drawn.h"',
            *self.structs,
            *(layout.declaration() for layout in (self.inputs, self.arguments, self.common, self.record)),
            "struct Output {\n    Common common;\n    Record records[ITEMS];\n};",
            *self.definitions,
            f"KERNEL void drawn(const Inputs *{restrict}in, Output *{restrict}out, Arguments arguments) {{",
            "    const u32 t = ITEM;",
            "    Record *const mine = &out->records[GROUP * GROUP_SIZE + t];",
            *body,
            "}",
            '#include "main.h"\n',
        ]
        inputs, arguments = self.inputs.filled(self._values), self.arguments.filled(self._values)
        output = self.common.filled(self._initial_values)
        output += self.record.filled(self._initial_values) * self.shape.item_count
        return Program("\n".join(parts), self.shape, inputs, arguments, output, self.common, self.record)
