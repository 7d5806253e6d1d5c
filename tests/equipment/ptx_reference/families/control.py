"""Branches, guards, and the ends of a thread."""

from tests.equipment.ptx_reference.case import UNWRITTEN, Case, each_row

LOOP = """
mov.b32 %d0, 0; mov.b32 %t0, %a;
$again: setp.eq.u32 %p0, %t0, 0; @%p0 bra $done;
and.b32 %t1, %t0, 3; add.u32 %d0, %d0, %t1; shr.u32 %t0, %t0, 2; bra $again;
$done:
"""
LOOP_WITH_TWO_ENTRIES = """
mov.b32 %d0, %a; and.b32 %t0, %b, 7; @%c bra $second;
$first: mul.lo.u32 %d0, %d0, 3;
$second: add.u32 %d0, %d0, 1; setp.ne.u32 %p0, %t0, 0; sub.u32 %t0, %t0, 1; @%p0 bra $first;
"""
UNIFORM = """
mov.b32 %d0, %a; mov.u32 %t0, %ctaid.x; setp.eq.u32 %p0, %t0, 0; @%p0 bra.uni $other;
add.u32 %d0, %d0, %b; bra.uni $done;
$other: sub.u32 %d0, %d0, %b;
$done:
"""
SWITCH = """
{index} mov.b32 %d0, %a;
$targets: .branchtargets $double, $flip, $double, $done, $less;
{form} %t0, $targets;
$double: shl.b32 %d0, %d0, 1;
$flip: not.b32 %d0, %d0; bra $done;
$less: sub.u32 %d0, %d0, 9;
$done:
"""
GUARDS = """
mov.b32 %d0, %a; @%c add.u32 %d0, %d0, %b; @!%c xor.b32 %d0, %d0, %b;
st.global.b32 [%cell], %a; @%c st.global.b32 [%cell], %b; ld.global.b32 %d1, [%cell];
selp.b64 %w0, %cell, 0, %c; mov.b32 %d2, 7; @%c ld.global.b32 %d2, [%w0];
mov.pred %d3, %c; @%d3 setp.lt.u32 %d3, %a, %b;
"""
SHADOWS = """
.reg .b32 x; mov.b32 x, %a;
{ .reg .b32 x; mov.b32 x, %b; bra over; mov.b32 x, 0; over: mov.b32 %d0, x; }
{ bra over; mov.b32 x, 0; over: mov.b32 %d1, x; }
"""


def _case(name, form, body, meaning, outputs=("b32",), **options):
    return Case(name, (form,), body, ("b32", "b32", "pred"), outputs, each_row(meaning), 128, **options)


def _by_block(name, form, body, meaning):
    def expect(rows):
        return [(meaning(index // 64, *row),) for index, row in enumerate(rows)]

    return Case(name, (form,), body, ("b32", "b32"), ("b32",), expect, 320)


def _two_entries(a, b, skips):
    for turn in range(b % 8 + 1):
        a = (a if skips and turn == 0 else 3 * a) + 1
    return a


def _switch(index, a):
    return (~(2 * a), ~a, ~(2 * a), a, a - 9)[index % 5]


FATAL = 1234567  # No table holds it.
TRAP = Case(
    "trap",
    ("trap",),
    f"setp.eq.u32 %p0, %a, {FATAL}; @%p0 trap; mov.b32 %d0, %a;",
    ("b32",),
    ("b32",),
    each_row(lambda a: a),
)


def cases():
    yield _case("a loop", "bra", LOOP, lambda a, b, c: sum(a >> shift & 3 for shift in range(0, 32, 2)))
    yield _case("a loop with two entries", "bra", LOOP_WITH_TWO_ENTRIES, _two_entries)
    yield _by_block("bra.uni", "bra.uni", UNIFORM, lambda block, a, b: a + b if block else a - b)
    body = SWITCH.format(form="brx.idx", index="rem.u32 %t0, %b, 5;")
    yield _case("brx.idx", "brx.idx", body, lambda a, b, c: _switch(b, a))
    body = SWITCH.format(form="brx.idx.uni", index="mov.u32 %t0, %ctaid.x; rem.u32 %t0, %t0, 5;")
    yield _by_block("brx.idx.uni", "brx.idx.uni", body, lambda block, a, b: _switch(block, a))
    outputs = ("b32", "b32", "b32", "pred")
    yield _case(
        "guards", "add.u32", GUARDS, lambda a, b, c: (a + b, b, b, a < b) if c else (a ^ b, a, 7, 0), outputs
    )
    yield _case("names in inner scopes", "bra", SHADOWS, lambda a, b, c: (b, a), ("b32",) * 2)
    for form in ("ret", "exit"):
        body = f"@%c {form}; mov.b32 %d0, %a;"
        yield _case(form, form, body, lambda a, b, c: UNWRITTEN if c else a, ends_threads=True)
    yield _case("nanosleep", "nanosleep.u32", "nanosleep.u32 20; mov.b32 %d0, %a;", lambda a, b, c: a)
    yield TRAP
