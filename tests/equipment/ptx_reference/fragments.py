"""Which element of a matrix each lane holds, as (row, column) by lane and then by element.

Those of `mma` are the manual's formulas. The manual gives none for `wmma`, whose fragments are here made of
the operands of the `mma.m16n8` instructions that compute its product.
"""

import re
from functools import cache

import numpy as np

from tests.equipment.ptx_reference.case import WARP
from tests.equipment.ptx_reference.types import width


def shape_of(form):
    return tuple(map(int, re.search(r"m(\d+)n(\d+)k(\d+)", form).groups()))


def in_register(element):
    return max(32 // width(element), 1)


def _table(count, place):
    """`place` takes the manual's groupID, threadID_in_group and i."""
    return np.array([[place(lane >> 2, lane % 4, i) for i in range(count)] for lane in range(WARP)])


@cache
def mma(matrix, shape, element):
    m, n, k = shape
    run = in_register(element)
    if matrix == "c":
        return _table(m * n // WARP, lambda group, thread, i: (group + 8 * (i >= 2), thread * 2 + (i & 1)))
    if matrix == "b":
        return _table(
            k * n // WARP, lambda group, thread, i: (thread * run + i % run + i // run * 4 * run, group)
        )

    def place(group, thread, i):
        further, lower = divmod(i // run, 2)
        return group + 8 * lower, thread * run + i % run + further * 4 * run

    return _table(m * k // WARP, place)


@cache
def wmma(matrix, shape, element):
    m, n, k = shape
    if n > m:
        return wmma({"a": "b", "b": "a", "c": "c"}[matrix], (n, m, k), element)[..., ::-1]
    piece = mma(matrix, (min(m, 16), 8, k), element)
    rows, columns = range(0, m if matrix != "b" else 1, 16), range(0, n if matrix != "a" else 1, 8)
    whole = np.hstack([piece + np.array([row, column]) for column in columns for row in rows])
    copies = 16 // whole.shape[1] if element == "f16" and matrix != "c" else 1
    return np.hstack([whole] * copies)


def to_registers(elements, element):
    """From the bits of a lane's elements."""
    run, bits = in_register(element), width(element)
    return [
        sum(int(each) << bits * at for at, each in enumerate(elements[first : first + run]))
        for first in range(0, len(elements), run)
    ]


def vector(prefix, count):
    return f"{{{', '.join(f'{prefix}{index}' for index in range(count))}}}"
