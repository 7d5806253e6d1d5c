"""`mma` and `wmma.mma`. Each warp gets matrices of another character, from a table in the module."""

import itertools
import math
import zlib
from dataclasses import replace
from functools import cache

import numpy as np

from tests.equipment.ptx_reference import fragments
from tests.equipment.ptx_reference.case import WARP, Case, spellings
from tests.equipment.ptx_reference.expectations import AnyNan, Near, Pair
from tests.equipment.ptx_reference.families import floats
from tests.equipment.ptx_reference.formats import FORMATS
from tests.equipment.ptx_reference.fragments import vector
from tests.equipment.ptx_reference.types import clamp, integer, width, wrap

CHARACTERS = ("ordinary", "extreme", "tiny", "sparse")
ROWS = WARP * len(CHARACTERS)
_ELEMENTS = ("f16", "bf16", "tf32", "f32", "f64", "s32", "s8", "u8", "s4", "u4", "b1")


def _format(element):
    return FORMATS.get(element.removeprefix("t"))


def _floats(random, size, element, matrix, character):
    values = random.standard_normal(size)
    if character == "extreme":  # Few enough that most sums stay finite, or are infinite and no NaN.
        values.flat[random.choice(values.size, 3, replace=False)] = math.inf, -math.inf, math.nan
    elif (
        character == "tiny" and matrix != "b"
    ):  # Denormal in f16. The manual leaves them open; GPUs keep them.
        values *= 2.0**-17
    elif character == "sparse" and matrix == "a":  # With one product in a sum, its order cannot matter.
        values *= np.arange(size[1]) == random.integers(size[1], size=(size[0], 1))
    return np.vectorize(_format(element).encode, [object])(values)


def _integers(random, size, element, character):
    bits = width(element)
    if character == "ordinary":
        return random.integers(1 << bits, size=size)
    if character == "extreme" or bits < 32:
        top = 1 << bits - 1
        edges = [top, top - 1, 2 * top - 1] + [0, 1] * (character != "extreme")
        return random.choice(edges, size)
    return (1 << 31) + random.integers(-300, 300, size)  # Small sums cross the limit, or stop short of it.


@cache
def _matrices(matrix, shape, element):
    """The bits of its elements, by warp."""
    m, n, k = shape
    size = {"a": (m, k), "b": (k, n), "c": (m, n)}[matrix]
    random = np.random.default_rng(zlib.crc32(f"{matrix} {shape} {element}".encode()))
    if _format(element):
        return [_floats(random, size, element, matrix, character) for character in CHARACTERS]
    return [_integers(random, size, element, character) for character in CHARACTERS]


def _numbers(bits, element):
    """A tf32 factor's low 13 bits are ignored."""
    if form := _format(element):
        return np.vectorize(form.decode)(bits >> 13 << 13 if element == "tf32" else bits)
    return np.vectorize(lambda each: integer(element, int(each)))(bits)


def _integer_sum(row, column, addend, modifiers):
    total = int(addend) + int((row ^ column if "xor" in modifiers else row * column).sum())
    return clamp("s32", total) if "satfinite" in modifiers else wrap(total, 32)


def _float_sum(row, column, addend, modifiers, result):
    form = FORMATS[result]
    with np.errstate(invalid="ignore"):
        terms = np.append(row * column, addend)
        total = float(terms.sum())
    if not math.isfinite(total):
        return AnyNan(form) if math.isnan(total) else form.encode(total)
    if result == "f64" and np.count_nonzero(row) == 1:
        product = floats.multiply(row[row != 0][0], column[row != 0][0])
        return floats.finish(form, floats.add(product, addend, floats.rounding_of(modifiers)), modifiers)
    # Any order, and any rounding at each step. No GPU needs all that f16 allows.
    steps = 2 if result == "f16" else 2 * len(terms)
    return Near(form, total, steps * form.ulp(float(abs(terms).sum())))


def _sums(a, b, c, modifiers, result):
    def entry(i, j):
        if result == "s32":
            return _integer_sum(a[i], b[:, j], c[i, j], modifiers)
        return _float_sum(a[i], b[:, j], c[i, j], modifiers, result)

    return {place: entry(*place) for place in np.ndindex(c.shape)}


def _loading(layout, matrix, shape, element):
    """A table's declaration, PTX that loads a lane's registers from it, and their vector."""
    name, size = f"{layout.__name__}_{matrix}_{'_'.join(map(str, shape))}_{element}", max(width(element), 32)
    registers = [
        fragments.to_registers(bits[tuple(places.T)], element)
        for bits in _matrices(matrix, shape, element)
        for places in layout(matrix, shape, element)
    ]
    count, words = len(registers[0]), ", ".join(hex(each) for lane in registers for each in lane)
    loads = (f"ld.global.b{size} %{matrix}_{at}, [%w0+{at * size // 8}];" for at in range(count))
    return (
        f".global .align 8 .b{size} {name}[{ROWS * count}] = {{{words}}};",
        f""".reg .b{size} %{matrix}_<{count}>;
        mov.u64 %w0, {name}; mad.wide.u32 %w0, %row, {count * size // 8}, %w0; {" ".join(loads)}""",
        vector(f"%{matrix}_", count),
    )


def product(form, times=1):
    """It is added to its own result, if it is done several times."""
    modifiers, shape = form.split("."), fragments.shape_of(form)
    layout = getattr(fragments, modifiers[0])
    result, *factors, addend = (each for each in modifiers if each in _ELEMENTS)
    elements = dict(zip("abc", (*(factors or ["f16"] * 2), addend), strict=True))
    tables, loads, (a, b, c) = zip(*(_loading(layout, it, shape, elements[it]) for it in "abc"), strict=True)
    places = layout("c", shape, result)
    count = places.shape[1] // fragments.in_register(result)
    steps = (
        f"{form} {vector('%d', count)}, {a}, {b}, {vector('%d', count) if at else c};" for at in range(times)
    )

    def expect(_):
        for warp in range(len(CHARACTERS)):
            a, b, c = (_numbers(_matrices(it, shape, elements[it])[warp], elements[it]) for it in "abc")
            sums = _sums(np.hstack([a] * times), np.vstack([b] * times), c, modifiers, result)
            for lane in places:
                own = [sums[tuple(place)] for place in lane]
                yield tuple(map(Pair, own[::2], own[1::2], itertools.repeat(16)) if result == "f16" else own)

    outputs = ("b32" if result == "f16" else result,) * count
    body = "\n".join((*loads, *steps))
    case = Case(form, (form,), body, (), outputs, expect, ROWS, needs_warps=True, tables=tables)
    return replace(case, name=f"{form} {times} times") if times > 1 else case


def _mma_forms():
    def forms(shapes, *rest):
        return spellings("mma.sync.aligned", shapes, "row.col", *rest)

    yield from forms("m16n8k8|m16n8k16", "f32.f16.f16.f32|f16.f16.f16.f16|f32.bf16.bf16.f32")
    yield from forms("m16n8k4|m16n8k8", "f32.tf32.tf32.f32")
    yield from forms("m8n8k4|m16n8k4|m16n8k8|m16n8k16", "f64.f64.f64.f64")
    yield from forms("m8n8k4", "rn|rz|rm|rp", "f64.f64.f64.f64")
    yield from forms("m8n8k16|m16n8k16|m16n8k32", "|satfinite", "s32", "s8|u8", "s8|u8", "s32")
    yield from forms("m8n8k32|m16n8k32|m16n8k64", "s32.s4.s4|s32.u4.u4|satfinite.s32.s4.u4|s32.u4.s4", "s32")
    yield from forms("m8n8k128|m16n8k128|m16n8k256", "s32.b1.b1.s32", "xor|and", "popc")


def _wmma_forms():
    shapes, layouts = "m16n16k16|m32n8k16|m8n32k16", itertools.cycle(spellings("row|col", "col|row"))
    for rest in (
        *spellings(shapes, "f16|f32", "f16|f32"),
        *spellings(shapes, "f32.bf16.bf16.f32|s32.s8.s8.s32|s32.u8.u8.s32.satfinite"),
        "m16n16k8.f32.tf32.tf32.f32",
        *spellings("m8n8k4", "|rz", "f64.f64.f64.f64"),
    ):
        yield f"wmma.mma.sync.aligned.{next(layouts)}.{rest}"
    yield from spellings("wmma.mma.sync.aligned.row.col.m8n8k32.s32", "s4.s4.s32|u4.u4.s32.satfinite")
    yield from spellings("wmma.mma", "xor|and", "popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32")


def cases():
    yield from map(product, (*_mma_forms(), *_wmma_forms()))
    for form in (
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32",
        "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32",
        "wmma.mma.sync.aligned.row.col.m8n32k16.f32.bf16.bf16.f32",
    ):
        yield product(form, times=3)
