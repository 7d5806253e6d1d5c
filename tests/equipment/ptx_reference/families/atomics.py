"""`atom` and `red`: each thread on its own word, and a block on one word."""

import operator
from functools import reduce

from tests.equipment.ptx_reference import spaces
from tests.equipment.ptx_reference.case import Case, each_row, on_each_half, spellings
from tests.equipment.ptx_reference.families.bits import LOGIC
from tests.equipment.ptx_reference.families.floats import add, finish
from tests.equipment.ptx_reference.formats import FORMATS
from tests.equipment.ptx_reference.kernels import CELL
from tests.equipment.ptx_reference.spaces import GLOBAL, GLOBAL_OR_SHARED, SHARED
from tests.equipment.ptx_reference.types import element, integer, width

BLOCK = 64
OPERATIONS = LOGIC | {
    "add": operator.add,
    "min": min,
    "max": max,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: new if old == expected else old,
}
COMMUTING = "|".join(
    (
        *spellings("and|or|xor", "b32|b64"),
        *spellings("add", "u32|s32|u64"),
        *spellings("min|max", "u32|s32|u64|s64"),
    )
)
FLOATING = "|".join((*spellings("add", "f32|f64"), *spellings("add.noftz", "f16|f16x2|bf16|bf16x2")))
REDUCTIONS = f"{COMMUTING}|{FLOATING}|inc.u32|dec.u32"
EXCHANGES = "exch.b32|exch.b64|cas.b16|cas.b32|cas.b64"
NEIGHBOURS = 0x7C01_8001_7F81_0001  # Signalling NaNs and subnormals: adding zero to one would show.


def _update(form, is_global):
    *modifiers, name = form.split(".")
    if element(name) not in FORMATS:
        (operation,) = (OPERATIONS[each] for each in modifiers if each in OPERATIONS)
        return lambda *operands: operation(*(integer(name, each) for each in operands))
    number_format = FORMATS[element(name)]

    flush = name == "f32" and is_global

    def meaning(a, b):
        exact = add(number_format.decode(a, flush), number_format.decode(b, flush), "rn")
        return finish(number_format, exact, ["ftz"] * flush)

    return on_each_half(name, meaning)


def _alone(form, place):
    """The results are the old value, the new, and what is around it."""
    name, space = form.rpartition(".")[2], place.space
    bits, swaps, returns = width(name), ".cas." in form, form.startswith("atom")
    # GLOBAL_OR_SHARED is global in the even rows.
    updates = _update(form, place is not SHARED), _update(form, place is GLOBAL)
    body = f"""{place.point}
        mov.b64 %w2, {NEIGHBOURS}; st{space}.b64 [%w0], %w2; st{space}.b64 [%w0+8], %w2;
        and.b32 %t0, %row, 3; mad.wide.u32 %w1, %t0, {bits // 8 * (bits < 64)}, %w0;
        st{space}.b{bits} [%w1], %a;
        {form} {"%d0, " * returns}[%w1], %b{", %c" * swaps}; {"" if returns else f"mov.b{bits} %d0, %a;"}
        ld{space}.b{bits} %d1, [%w1]; st{space}.b{bits} [%w1], 0;
        ld{space}.b64 %d2, [%w0]; ld{space}.b64 %d3, [%w0+8];"""

    def expect(rows):
        for index, row in enumerate(rows):
            around = (NEIGHBOURS << 64 | NEIGHBOURS) & ~((1 << bits) - 1 << index % 4 * bits * (bits < 64))
            yield row[0], updates[index % 2](*row), around, around >> 64

    inputs, outputs = (name,) * (2 + swaps), (name, name, "b64", "b64")
    rows = 256 if element(name) in FORMATS else 128
    return Case(f"{form} in {place.name}", (form,), body, inputs, outputs, expect, rows, spaces.DECLARATIONS)


def _together(form, place, start, work, inputs, outputs, expect):
    """%w1 is the first cell of the block. It begins as `start`, and its end is %d0."""
    space = place.space
    body = f"""{place.point} mul.wide.u32 %w1, %thread, {CELL}; sub.u64 %w1, %w0, %w1;
        bar.sync 0; st{space}.b64 [%w0], {start}; st{space}.b32 [%w0+8], 0; bar.sync 0;
        {work}
        bar.sync 0; ld{space}.b{width(outputs[0])} %d0, [%w1];"""
    if len(outputs) > 1:
        body += f" ld{space}.b32 %d1, [%w0+8];"
    name = f"{form} contended in {place.name}"
    return Case(name, (form,), f"{body} bar.sync 0;", inputs, outputs, expect, BLOCK, spaces.DECLARATIONS)


def _combining(form, place):
    name, update = form.rpartition(".")[2], _update(form, False)
    start = -1 if ".and." in form else 5

    def expect(rows):
        for first in range(0, len(rows), BLOCK):
            yield from [(reduce(update, (a for (a,) in rows[first : first + BLOCK]), start),)] * BLOCK

    work = f"{form} {'%d0, ' * form.startswith('atom')}[%w1], %a;"
    return _together(form, place, start, work, (name,), (name,), expect)


def _counting(form, place):
    """A quarter of the threads add one: retries are slow to emulate. Halves of a word are shared out."""
    name = form.rpartition(".")[2]
    bits, number_format = width(name), FORMATS[element(name)]
    both = 0x10001 if name.endswith("x2") or bits == 16 else 1
    total = number_format.encode(BLOCK // 8 if bits == 16 else BLOCK // 4) * both
    work = f""".reg .b{bits} %v; mov.b{bits} %v, {number_format.one * (both if bits > 16 else 1)};
        and.b32 %t0, %thread, 1; mad.wide.u32 %w2, %t0, {2 * (bits == 16)}, %w1;
        and.b32 %t0, %thread, 6; setp.eq.u32 %p0, %t0, 0;
        @%p0 {form} {"%v, " * form.startswith("atom")}[%w2], %v;"""
    return _together(form, place, 0, work, (), (f"b{max(bits, 32)}",), each_row(lambda: total))


def _tickets(place):
    """Each thread marks the cell of the ticket that it drew, so all must differ."""
    space = place.space
    mark = f"mad.wide.u32 %w2, %t0, {CELL}, %w1; st{space}.b32 [%w2+8], 1;"
    retry = "mov.b32 %t1, 0; $retry: mov.b32 %t0, %t1; add.u32 %t2, %t0, 1; {} %t1, [%w1], %t0, %t2;"
    retry += " setp.ne.u32 %p0, %t0, %t1; @%p0 bra $retry;"
    for operation, draw in (
        ("add.u32", "{} %t0, [%w1], 1;"),
        ("inc.u32", "{} %t0, [%w1], 99;"),
        ("cas.b32", retry),
    ):
        form = f"atom{space}.{operation}"
        yield _together(
            form, place, 0, draw.format(form) + mark, (), ("b32",) * 2, each_row(lambda: (BLOCK, 1))
        )


def cases():
    for place in (GLOBAL, SHARED, GLOBAL_OR_SHARED):
        space = place.space[1:]
        forms = [
            *spellings("atom|red", space, REDUCTIONS),
            *spellings("atom", space, EXCHANGES),
            *spellings("atom", "relaxed|acquire|release|acq_rel", "|cta|gpu|sys", space, "cas.b32"),
            *spellings("atom", "cta|sys|acq_rel.gpu", space, "add.u32|add.f32|max.s64"),
            *spellings("red", "relaxed|release", "cta|gpu|sys", space, "add.u32"),
        ]
        yield from (_alone(form, place) for form in forms)
    for place in (GLOBAL, SHARED):
        yield from (_combining(form, place) for form in spellings("atom|red", place.space[1:], COMMUTING))
        yield _counting(f"red{place.space}.add.f32", place)
        yield from (_counting(form, place) for form in spellings("atom", place.space[1:], FLOATING))
        yield from _tickets(place)
    for place in spaces.GENERIC[:2]:
        yield from (_counting(form, place) for form in spellings("atom.add", "f32|noftz.f16|noftz.f16x2"))
        yield from _tickets(place)
