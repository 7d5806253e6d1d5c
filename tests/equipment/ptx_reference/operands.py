"""Operand tables: edge values in their combinations, then seeded ones.

An operand's kind is a PTX type, CLUSTERED, or one of SPECIAL.
"""

import itertools
import math
import random
from functools import cache

from tests.equipment.ptx_reference.formats import BF16, F16, F32, FORMATS
from tests.equipment.ptx_reference.types import element, width, wrap

CLUSTERED = "clustered"  # Doublewords on which many lanes of a warp agree.
SPECIAL = {
    "count": [0, 32, 31, 1, 64, 63, 16, 33, 255, 15, 17, 65, 8, 24, 256, 257, 1 << 31, 2**32 - 1],
    # The manual restricts the position and the length of a field to a byte.
    "field": [0, 32, 31, 1, 64, 63, 255, 33, 8, 16, 5, 24, 40, 65, 128],
    "lane": [0, 31, 1, 16, 15, 7, 30, 2, 9, 20],
    "step": [0, 1, wrap(-1, 32), 2, wrap(-2, 32), 5, wrap(-7, 32), 16, 32, wrap(-32, 32), 33],
    "pred": [0, 1],
}


def type_of(kind):
    if kind == CLUSTERED:
        return "b64"
    return "u32" if kind in SPECIAL and kind != "pred" else kind


def canonical(kind):
    """Kinds that have the same values share a table, and so a kernel."""
    return kind if kind in (*SPECIAL, CLUSTERED) or element(kind) in FORMATS else f"b{max(width(kind), 16)}"


@cache
def edges(kind):
    """The most telling come first."""
    if kind in SPECIAL:
        return SPECIAL[kind]
    values = _float_edges(FORMATS[kind]) if kind in FORMATS else _integer_edges(width(kind))
    return list(dict.fromkeys(values))


def _integer_edges(bits):
    top = 1 << bits - 1
    values = [0, -1, top, top - 1, 1, 2, -2, top + 1, 3, 1 << bits // 2, (1 << bits // 2) - 1, -7]
    for power in (7, 8, 15, 16, 23, 24, 31, 32):
        values += [(1 << power) - 1, 1 << power, -(1 << power), -(1 << power) - 1]
    # Ties of each float format, and neighbours that rounding twice takes for ties.
    for precision, length in itertools.product((8, 11, 24, 53), (15, 31, 32, 63, 64)):
        if precision + 1 < length <= bits:
            tie = (1 << length - 1) + (1 << length - 1 - precision)
            values += [tie, tie + 1, -tie - 1, tie + (1 << length - precision) - 1]
    return [wrap(value, bits) for value in (*values, 65504, 65519, 65520, -65520)]


def _float_edges(form):
    sign, infinity, normal, one = form.sign, form.infinity, form.least_normal, form.one
    values = [0, sign, infinity, infinity | normal >> 1, sign | one, 1, infinity - 1, sign | infinity]
    values += [one, sign | normal - 1, normal, infinity | 1, sign | infinity - 1, one - 1]
    magnitudes = [1, normal >> 1, normal - 1, normal, normal + 1, one - 1, one + 1, sign - 1]
    magnitudes += [infinity - 2 * normal, infinity - 2 * normal + 1]
    magnitudes += map(form.encode, (0.5, 1.5, 2, 2.5, 3, 127.5, 128.5, 255.5, 32767.5, 65535.5, math.pi))
    magnitudes += [form.encode(0.5) - 1, form.encode(2**form.fraction_bits) - 1]
    for power in (31, 32, 63, 64):
        magnitudes += [form.encode(2**power), form.encode(2**power) - 1]
    values += [*magnitudes, *(sign | each for each in magnitudes)]
    for narrow in (F16, BF16, F32):
        if narrow.width < form.width:
            values += _ties(form, narrow)
    return values


def _ties(form, narrow):
    for index, below in enumerate(
        (0, narrow.least_normal - 1, narrow.one, narrow.one + 1, narrow.infinity - 1)
    ):
        value = narrow.decode(below)
        tie = form.encode(value + float(narrow.ulp(value)) / 2) | form.sign * (index % 2)
        yield from (tie - 1, tie, tie + 1)


def _draw(kind, generator):
    if kind in SPECIAL or generator.random() < 0.2:
        return generator.choice(edges(kind))
    if kind not in FORMATS:
        bits = width(kind)
        length = generator.choice((bits, generator.randint(1, bits)))
        return wrap(generator.getrandbits(length) * generator.choice((1, -1)), bits)
    form = FORMATS[kind]
    reach = min(generator.choice((2, 8, 64, form.bias)), form.bias)
    exponent = form.bias + generator.randint(-reach, reach)
    if generator.random() < 0.15:
        exponent = generator.choice((0, 0, 1, 2, form.bias // 2, 2 * form.bias))
    # Short fractions give exact results and ties.
    unused = generator.choice((0, 0, generator.randrange(form.fraction_bits)))
    fraction = generator.getrandbits(form.fraction_bits) >> unused << unused
    return form.sign * generator.getrandbits(1) | exponent << form.fraction_bits | fraction


def _relate(kind, row, generator):
    """Operands that nearly cancel, or nearly tie: chance finds few."""
    nudge = generator.choice((-1, 0, 0, 1))
    if kind not in FORMATS:
        return (row[0], wrap(row[0] + nudge, width(kind)), *row[2:])
    form = FORMATS[kind]
    if len(row) == 2:
        return row[0], wrap((row[0] ^ form.sign * generator.getrandbits(1)) + nudge, form.width)
    if generator.random() < 0.25:  # The product vanishes beside the least number of all.
        a, b, c = (1 | form.sign * generator.getrandbits(1) for _ in range(3))
        return a, b, c, *row[3:]
    if generator.getrandbits(1):
        product = form.encode(-form.decode(row[0]) * form.decode(row[1]))
        return row[0], row[1], wrap(product + nudge, form.width), *row[3:]
    odd = form.encode(64) | generator.getrandbits(form.fraction_bits - 2) | 1
    tiny = generator.choice((1, form.least_normal)) | form.sign * (nudge < 0)
    return odd, form.encode(1.5), tiny, *row[3:]


def _cluster(warp, generator):
    even = generator.getrandbits(63) * 2
    odd, far = even + 1, even ^ 1 << 63
    patterns = (
        [even] * 32,
        [odd] * 32,
        [even] * 16 + [odd] * 16,
        [odd] * 31 + [even],
        [odd] + [even] * 31,
        generator.choices((even, far), k=32),
        generator.choices((even, odd, far, 0), k=32),
        [_draw("b64", generator) for _ in range(32)],
    )
    return patterns[warp % len(patterns)]


@cache
def table(kinds, size, seed=0):
    """`size` rows, with the bits of one operand for each kind."""
    if any(kind.endswith("x2") for kind in kinds):
        rows = table(tuple(map(element, kinds)), 2 * size, seed)
        rows = random.Random(seed).sample(rows, len(rows))
        return [
            tuple(
                a | b << 16 if kind.endswith("x2") else a for kind, a, b in zip(kinds, low, high, strict=True)
            )
            for low, high in zip(rows[:size], rows[size:], strict=True)
        ]
    if not kinds:
        return [()] * size
    generator = random.Random(f"{kinds} {seed}")
    if kinds == (CLUSTERED,):
        return [(value,) for warp in range(size // 32) for value in _cluster(warp, generator)]
    room, depth = size * 3 // 4 if len(kinds) == 1 else size * 3 // 5, size
    while math.prod(min(depth, len(edges(kind))) for kind in kinds) > room:
        depth -= 1
    rows = list(itertools.product(*(edges(kind)[:depth] for kind in kinds)))
    are_alike = len(kinds) > 1 and kinds[0] == kinds[1] and kinds[0] not in SPECIAL
    while len(rows) < size:
        row = tuple(_draw(kind, generator) for kind in kinds)
        is_related = are_alike and len(rows) % 4 == 0 and (kinds[0] not in FORMATS or len(set(kinds)) == 1)
        rows.append(_relate(kinds[0], row, generator) if is_related else row)
    return rows
