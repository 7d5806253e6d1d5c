"""Arithmetic through the carry flag.

The manual calls the flag of a subtraction its borrow. To ptxas it is the carry of a + ~b + 1, which is set
when there is no borrow. The two differ only in a chain that mixes additions and subtractions.
"""

from tests.equipment.ptx_reference.case import Case, each_row, spellings
from tests.equipment.ptx_reference.families.integers import product
from tests.equipment.ptx_reference.types import integer, width, wrap

# Each makes the flag equal to a predicate.
SETTERS = {
    "add": "selp.u32 %t0, 1, 0, {0}; add.cc.u32 %t0, %t0, 0xffffffff;",
    "sub": "selp.u32 %t0, 2, 1, {0}; sub.cc.u32 %t0, %t0, 2;",
}
READERS = "addc.u32 %d1, 0, 0; subc.u32 %d2, 0, 0;"
WIDE_PRODUCT = """
mov.b64 {%t0, %t1}, %a; mov.b64 {%t2, %t3}, %b;
mul.lo.u32 %d0, %t0, %t2; mul.hi.u32 %d1, %t0, %t2;
mad.lo.cc.u32 %d1, %t1, %t2, %d1; madc.hi.u32 %d2, %t1, %t2, 0;
mad.lo.cc.u32 %d1, %t0, %t3, %d1; madc.hi.cc.u32 %d2, %t0, %t3, %d2; addc.u32 %d3, 0, 0;
mad.lo.cc.u32 %d2, %t1, %t3, %d2; madc.hi.u32 %d3, %t1, %t3, %d3;
"""
ACROSS_A_BRANCH = """
add.cc.u32 %d0, %a, %b;
@%c bra $join;
addc.cc.u32 %d0, %d0, %b;
$join:
@!%c add.u32 %d0, %d0, 1;
addc.u32 %d1, 0, 0;
"""
EITHER_KIND = """
add.cc.u32 %d0, %a, %b;
@%c sub.cc.u32 %d0, %a, %b;
addc.u32 %d1, 0, 0;
"""


def _step(form, setter):
    """The flag is set before and read after, so a form without `.cc` must keep it."""
    opcode, *modifiers, name = form.split(".")
    bits, subtracts, multiplies = width(name), opcode.startswith("sub"), opcode.startswith("mad")

    def meaning(*operands):
        *terms, flag = operands
        if multiplies:
            a, b, c = terms
            terms = wrap(product(modifiers[0], bits, integer(name, a), integer(name, b)), bits), c
        first, second = terms
        total = first + (wrap(~second, bits) if subtracts else second)
        total += flag if opcode.endswith("c") else subtracts
        flag = total >> bits if "cc" in modifiers else flag
        return total, flag, flag - 1

    before = SETTERS[setter].format("%e" if multiplies else "%c")
    body = f"{before} {form} %d0, %a, %b{', %c' * multiplies}; {READERS}"
    inputs = (*[name] * (2 + multiplies), "pred")
    return Case(f"{form} after {setter}", (form,), body, inputs, (name, "u32", "u32"), each_row(meaning), 128)


def _across_a_branch(a, b, skips):
    total = a + b
    if not skips:
        total = wrap(total, 32) + b + (total >> 32)
    return total + (not skips), total >> 32


def cases():
    types = "u32|s32|u64|s64"
    yield from (_step(form, "add") for form in spellings("add|sub|mad.lo|mad.hi", "cc", types))
    for setter in SETTERS:
        yield from (_step(form, setter) for form in spellings("addc|subc|madc.lo|madc.hi", "|cc", types))
    words = each_row(lambda a, b: tuple(a * b >> shift for shift in range(0, 128, 32)))
    yield Case("a 128-bit product", ("madc.hi.cc.u32",), WIDE_PRODUCT, ("b64",) * 2, ("b32",) * 4, words)
    inputs, expect = ("b32", "b32", "pred"), each_row(_across_a_branch)
    yield Case("a carry across a branch", ("addc.u32",), ACROSS_A_BRANCH, inputs, ("b32",) * 2, expect, 128)
    expect = each_row(lambda a, b, c: (a - b, int(a >= b)) if c else (a + b, a + b >> 32))
    yield Case("a carry of either kind", ("addc.u32",), EITHER_KIND, inputs, ("b32",) * 2, expect, 128)
