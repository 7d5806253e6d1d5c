"""Lanes that fail to meet abort their kernel. Lanes that have ended are not waited for."""

import pytest

from fatpack import emulator
from fatpack.recompile.toolchain import llvm
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER, kernel, results

FUNCTIONS = """.func (.reg .b32 y) swap(.reg .b32 x) { shfl.sync.bfly.b32 y, x, 1, 31, -1; }
    .func split(.reg .b32 x) { .reg .pred p; setp.eq.u32 p, x, 0; @p bar.warp.sync -1; }
    .func both(.reg .b32 x) { .reg .b32 y; xor.b32 y, x, 1; call split, (x); call split, (y); }"""
ODD = "mov.u32 %r1, %r0; and.b32 %r2, %r0, 1; setp.ne.u32 %p0, %r2, 0;"
MEETINGS = {
    "shuffle": "shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1;",
    "mask in a register": "shr.u32 %r3, %r0, 8; not.b32 %r3, %r3; shfl.sync.bfly.b32 %r1, %r1, 1, 31, %r3;",
    "vote": "vote.sync.ballot.b32 %r1, %p0, -1;",
    "warp barrier": "bar.warp.sync -1;",
    "block barrier": "barrier.sync 0;",
    "matrix": "movmatrix.sync.aligned.m8n8.trans.b16 %r1, %r1;",
    "call": "call (%r1), swap, (%r1);",
}


def computed(body, threads=32, target="gfx1100"):
    functions = FUNCTIONS * ("call" in body)
    return results(compile_ptx(HEADER + functions + kernel(ODD + body), target).image, threads=threads)


def in_both_branches(meeting):
    return f"""@%p0 bra odd; add.u32 %r1, %r1, 100; {meeting} mul.lo.u32 %r1, %r1, 3; bra end;
        odd: xor.b32 %r1, %r1, 64; {meeting} add.u32 %r1, %r1, 7; end:"""


@pytest.mark.parametrize("meeting", MEETINGS.values(), ids=MEETINGS)
def test_a_copy_in_each_branch_aborts(meeting):
    assert len(computed(meeting)) == 32
    with pytest.raises(emulator.Trap):
        computed(in_both_branches(meeting))


def test_llvmlite_keeps_the_check(monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: False)
    with pytest.raises(emulator.Trap):
        computed(in_both_branches(MEETINGS["shuffle"]))


@pytest.mark.parametrize(
    "body",
    [
        # Odd lanes meet in rounds 0 and 2, and even ones in rounds 1 and 3.
        f"""mov.u32 %r4, 0; again: xor.b32 %r5, %r4, %r0; and.b32 %r5, %r5, 1; setp.ne.u32 %p1, %r5, 0;
            @%p1 {MEETINGS["shuffle"]} add.u32 %r4, %r4, 1; setp.lt.u32 %p2, %r4, 4; @%p2 bra again;""",
        # The even lanes' only meeting pairs with the odd ones' first, so they never miss anyone.
        f"@%p0 {MEETINGS['shuffle']} {MEETINGS['shuffle']}",
        f"@%p0 {MEETINGS['shuffle']} {MEETINGS['call']}",
        "bar.warp.sync -1; call split, (%r2); bar.warp.sync -1;",
        "call both, (%r2);",
    ],
    ids=["in turns", "one ahead", "then in a function", "first in a function", "only in a function"],
)
def test_lanes_that_are_out_of_step_abort(body):
    with pytest.raises(emulator.Trap):
        computed(body)


def test_two_warps_in_one_wave_abort_if_each_has_its_own_barrier():
    body = "setp.lt.u32 %p0, %r0, 32;" + in_both_branches("bar.sync 0;")
    assert computed(body, 64) == [(it ^ 64) + 7 if it < 32 else (it + 100) * 3 for it in range(64)]
    with pytest.raises(emulator.Trap):
        computed(body, 64, "gfx90a")


@pytest.mark.parametrize("threads", [5, 32, 45])
def test_lanes_may_end_one_after_another(threads):
    body = """mov.u32 %r1, 0; mov.u32 %r4, 0; again: vote.sync.ballot.b32 %r5, %p0, -1; popc.b32 %r5, %r5;
        add.u32 %r1, %r1, %r5; add.u32 %r4, %r4, 1; setp.le.u32 %p1, %r4, %r0; @%p1 bra again;"""

    def odd_lanes_left(thread, round):
        first = thread - thread % 32
        return sum(it % 2 for it in range(max(first, round), min(first + 32, threads)))

    assert computed(body, threads) == [
        sum(odd_lanes_left(it, round) for round in range(it + 1)) for it in range(threads)
    ]


@pytest.mark.parametrize("meeting", ["vote.sync.ballot.b32 %r1, %p0, %r3;", "bar.warp.sync %r3;"])
def test_lanes_that_name_each_other_must_give_one_mask(meeting):
    quads = "and.b32 %r3, %r0, 28; shl.b32 %r3, 15, %r3;"
    ballots = [0b1010 << it // 4 * 4 for it in range(32)]
    assert computed(quads + meeting) == (ballots if "vote" in meeting else [*range(32)])
    for lane, mask in ((0, 1), (31, 1 << 31), (5, -1)):
        with pytest.raises(emulator.Trap):
            computed(f"{quads} setp.eq.u32 %p1, %r0, {lane}; @%p1 mov.u32 %r3, {mask}; {meeting}")


def test_each_branch_may_meet_by_itself():
    body = """@%p0 bra odd; shfl.sync.bfly.b32 %r1, %r1, 2, 31, 0x55555555; bra end;
        odd: shfl.sync.bfly.b32 %r1, %r1, 4, 31, 0xaaaaaaaa; end: shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1;"""
    assert computed(body) == [it ^ 1 ^ (2 if it % 2 else 4) for it in range(32)]
