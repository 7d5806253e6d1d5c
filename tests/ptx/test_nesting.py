"""Lanes that part in an inner loop meet again after it, even if the outer loop begins at the same label."""

import pytest

from fatpack.recompile.toolchain import llvm
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER, kernel, results

LANES, ALL = range(32), (1 << 32) - 1
START = """.shared .u32 cells[32]; mov.u32 %r1, 0; mov.u32 %r2, 0; mov.u32 %r3, 0;
    and.b32 %r4, %r0, 3; add.u32 %r4, %r4, 1; shr.u32 %r8, %r0, 8; not.b32 %r8, %r8;"""
# After round n, %r2 is n * (lane % 4 + 1).
INNER = "again: add.u32 %r2, %r2, 1; rem.u32 %r5, %r2, %r4; setp.ne.u32 %p0, %r5, 0; @%p0 bra again;"
OUTER = "add.u32 %r1, %r1, %r5; add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 3; @%p1 bra again;"
FUNCTION = ".func (.reg .b32 y) swap(.reg .b32 x, .reg .b32 mask) { shfl.sync.bfly.b32 y, x, 1, 31, mask; }"
SWAPS = {
    "constant": "shfl.sync.bfly.b32 %r5, %r2, 1, 31, -1;",
    "as nvcc": "mov.u32 %r6, -1; shfl.sync.bfly.b32 %r5, %r2, 1, 31, %r6;",
    "earlier mask": "shfl.sync.bfly.b32 %r5, %r2, 1, 31, %r8;",
    "called": "call (%r5), swap, (%r2, %r8);",
    **{
        barrier: f"""mov.u32 %r6, cells; mad.lo.u32 %r7, %r0, 4, %r6; st.shared.u32 [%r7], %r2; {barrier};
            xor.b32 %r7, %r0, 1; mad.lo.u32 %r7, %r7, 4, %r6; ld.shared.u32 %r5, [%r7]; {barrier};"""
        for barrier in ("bar.sync 0", "bar.warp.sync %r8")
    },
}


def computed(body):
    return results(compile_ptx(HEADER + FUNCTION + kernel(START + body)).image, threads=len(LANES))


@pytest.mark.parametrize("has_amds_llvm", [True, False])
@pytest.mark.parametrize("swap", SWAPS.values(), ids=SWAPS)
def test_a_lane_gets_its_neighbours_value_of_the_same_round(swap, has_amds_llvm, monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: has_amds_llvm)
    assert computed(INNER + swap + OUTER) == [(1 + 2 + 3) * ((lane ^ 1) % 4 + 1) for lane in LANES]


def test_a_lane_that_skips_the_rest_of_a_round_stays_in_step():
    body = """again: add.u32 %r2, %r2, 1; setp.gt.u32 %p1, %r2, 5; @%p1 bra end;
        vote.sync.ballot.b32 %r5, !%p1, -1; and.b32 %r8, %r8, %r5;
        rem.u32 %r5, %r2, %r4; setp.ne.u32 %p0, %r5, 0; @%p0 bra again;
        st.shared.u32 [cells], %r2; bra again; end: mov.u32 %r1, %r8;"""
    assert computed(body) == [ALL] * len(LANES)


def test_a_mask_of_one_round_waits_for_no_lane_of_another():
    body = """again: add.u32 %r2, %r2, 1; setp.gt.u32 %p1, %r2, 3; @%p1 bra end;
        setp.ge.u32 %p0, %r0, %r2; @%p0 bra again;
        bfi.b32 %r6, -1, 0, 0, %r2; shfl.sync.idx.b32 %r5, %r2, 0, 31, %r6; add.u32 %r1, %r1, %r5;
        bra again; end:"""
    assert computed(body)[:4] == [1 + 2 + 3, 2 + 3, 3, 0]


@pytest.mark.parametrize(
    "narrowing",
    [
        "vote.sync.ballot.b32 %r8, %p1, %r8;",
        "vote.sync.ballot.b32 %r7, !%p1, %r8; not.b32 %r7, %r7; and.b32 %r8, %r8, %r7;",
    ],
    ids=["by a vote", "by logic"],
)
@pytest.mark.parametrize(
    "then",
    ["", "vote.sync.all.pred %p2, %p1, -1; setp.eq.u32 %p2, %r0, 99; @%p2 bra again;"],
    ids=["two loops", "three loops"],
)
def test_a_mask_that_is_handed_from_round_to_round_is_waited_for(narrowing, then):
    body = f"""{INNER} shfl.sync.bfly.b32 %r5, %r2, 1, 31, %r8; add.u32 %r1, %r1, %r5; add.u32 %r3, %r3, 1;
        shr.u32 %r6, %r0, 3; setp.le.u32 %p1, %r3, %r6; {narrowing} @%p1 bra again; {then}"""
    assert computed(body) == [sum(range(lane // 8 + 2)) * ((lane ^ 1) % 4 + 1) for lane in LANES]
