"""Registers keep their values across calls."""

import pytest

from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER, kernel, results

SWAPPING = """.func (.reg .b32 y, .reg .b32 n) inner(.reg .b32 x, .reg .b32 m) {
        .reg .b32 a, b; shr.u32 a, x, 3; shl.b32 b, m, 2; xor.b32 n, m, a; xor.b32 y, x, b; add.u32 y, y, a; }
    .func (.reg .b32 y, .reg .b32 n) outer(.reg .b32 a, .reg .b32 b, .reg .b32 c, .reg .b32 d, .reg .b32 e) {
        .reg .b32 m, k; .reg .pred p; call (y, m), inner, (a, e);
        and.b32 k, c, 2; setp.eq.u32 p, k, 0; @p bra other; activemask.b32 k; membar.cta; bra end;
        other: setp.eq.u32 p, y, 0; vote.ballot.b32 k, p; mad.lo.u32 y, y, 3, k; end: xor.b32 n, m, k; }"""


@pytest.mark.xfail(strict=True, reason="LLVM 22 makes one v_swap_b32 of moves before and after a call")
def test_a_result_is_not_taken_for_the_argument_that_was_in_its_register():
    body = """shl.b32 %r2, %r0, 3; mad.lo.u32 %r3, %r0, 4, 2; add.u32 %r4, %r0, 100;
        call (%r5, %r1), outer, (%r2, %r0, %r3, %r0, %r4);"""
    image = compile_ptx(HEADER + SWAPPING + kernel(body), "gfx1030").image
    assert results(image) == [(it + 100) ^ it ^ 0b1111 for it in range(4)]
