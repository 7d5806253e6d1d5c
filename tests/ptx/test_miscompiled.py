"""The kernels that the released version compiled wrongly are named from their PTX."""

import pytest

from fatpack.recompile.ptx.miscompiled import INFINITE_MINIMUM, MIXED_CARRY, UNFLUSHED, miscompiled_kernels
from tests.equipment.ptx import compile_as_released, compile_ptx
from tests.ptx.samples import HEADER, SQUARES, kernel, results

ONE, INFINITY = 0x3F800000, 0x7F800000
FLOAT = "cvt.rn.f32.u32 %r2, %r0;"
FUNCTIONS = """
.func (.reg .b32 %f) flag(.reg .b32 %x) { sub.cc.u32 %f, %x, 1; addc.u32 %f, 0, 0; ret; }
.func (.reg .b32 %f) outer(.reg .b32 %x) { call (%f), flag, (%x); ret; }
"""
# Each kernel's body, what threads 0 and 1 compute, and what the released version got wrong in it.
KERNELS = {
    "borrow": ("sub.cc.u32 %r2, %r0, 1; addc.u32 %r1, 0, 0;", [0, 1], MIXED_CARRY),
    "product": ("mad.lo.cc.u32 %r2, %r0, 1, -1; subc.u32 %r1, 5, 0;", [4, 5], MIXED_CARRY),
    "guarded": (
        "setp.eq.u32 %p0, %r0, 9; sub.cc.u32 %r2, %r0, 1; @%p0 add.cc.u32 %r2, 1, 1; addc.u32 %r1, 0, 0;",
        [0, 1],
        MIXED_CARRY,
    ),
    "loop": (
        """add.cc.u32 %r3, 0, 0; again: addc.u32 %r1, 0, 0; sub.cc.u32 %r2, %r0, 1;
        add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, 2; @%p0 bra again;""",
        [0, 1],
        MIXED_CARRY,
    ),
    "table": (
        """sub.cc.u32 %r2, %r0, 1; to: .branchtargets far, far; brx.idx %r0, to;
        add.cc.u32 %r2, 0, 0; far: addc.u32 %r1, 0, 0;""",
        [0, 1],
        MIXED_CARRY,
    ),
    "caller": ("call (%r1), outer, (%r0);", [0, 1], MIXED_CARRY),
    "two_chains": (
        "sub.cc.u32 %r2, %r0, 1; subc.u32 %r3, 5, 0; add.cc.u32 %r2, %r0, -1; addc.u32 %r1, %r3, 0;",
        [4, 6],
        None,
    ),
    "two_branches": (
        """setp.eq.u32 %p0, %r0, 0; add.cc.u32 %r2, %r0, -1; @%p0 bra sum;
        sub.cc.u32 %r2, %r0, 2; subc.u32 %r1, 5, 0; bra done; sum: addc.u32 %r1, 7, 0; done:""",
        [7, 4],
        None,
    ),
    "least": (f"{FLOAT} mov.b32 %r3, {INFINITY}; min.f32 %r1, %r3, %r2;", [0, ONE], INFINITE_MINIMUM),
    "least_double": (
        "cvt.rn.f64.u32 %rd1, %r0; min.f64 %rd1, %rd1, 0d7FF0000000000000; cvt.rn.f32.f64 %r1, %rd1;",
        [0, ONE],
        INFINITE_MINIMUM,
    ),
    "greatest": (f"{FLOAT} max.f32 %r1, %r2, 0fFF800000;", [0, ONE], None),
    "bounded": (f"{FLOAT} min.f32 %r1, %r2, 0f40000000;", [0, ONE], None),
    "denormal": ("mov.f32 %r2, 0f00000400; sqrt.rn.ftz.f32 %r1, %r2;", [0, 0], UNFLUSHED),
    "huge": ("div.approx.ftz.f32 %r1, 0f7F000000, 0f7F000000;", [0, 0], UNFLUSHED),
    "chosen": (
        f"{FLOAT} setp.eq.u32 %p0, 1, 1; selp.f32 %r3, %r2, 0f00000000, %p0; sqrt.rn.ftz.f32 %r1, %r3;",
        [0, ONE],
        None,
    ),
    "counter": (f"{FLOAT} mov.u32 %r3, 1; add.u32 %r3, %r3, %r0; sqrt.rn.ftz.f32 %r1, %r2;", [0, ONE], None),
}
MODULE = HEADER + FUNCTIONS + "".join(kernel(body, name) for name, (body, _, _) in KERNELS.items())


def wrong_in(image):
    return {name for name, (_, right, _) in KERNELS.items() if results(image, name, 2) != right}


def test_exactly_the_kernels_that_were_wrong_are_named():
    named = miscompiled_kernels(MODULE.encode() + b"\0")
    assert named == {name: fault for name, (_, _, fault) in KERNELS.items() if fault}
    assert wrong_in(compile_as_released(MODULE)) == named.keys()


def test_they_are_right_now_and_the_image_says_so():
    product = compile_ptx(MODULE)
    assert not wrong_in(product.image) and "ptxas-meanings" in product.checks


def test_a_call_through_a_pointer_may_reach_any_function():
    call = "shape: .callprototype (.reg .b32 _) _ (.reg .b32 _); call (%r1), %rd1, (%r0), shape;"
    assert miscompiled_kernels((HEADER + FUNCTIONS + kernel(call)).encode()) == {"k": MIXED_CARRY}


@pytest.mark.parametrize("text", [b"", b"\xff\xfe{", SQUARES.encode()[:-9], SQUARES.encode()])
def test_other_text_names_none(text):
    assert not miscompiled_kernels(text)
