"""A barrier waits until lanes that pass it by have ended. Their accesses come first, or the kernel aborts."""

import pytest

from fatpack import emulator
from fatpack.recompile.toolchain import llvm
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER, kernel, results

FUNCTIONS = """.func wait() { bar.sync 0; } .func wait_further_in() { call wait; }
    .func put(.reg .b32 at) { st.shared.u32 [at], 5; }
    .func put_further_in(.reg .b32 at) { call put, (at); }"""
# %r2 is a thread's own cell, which holds 9, and %r3 is that of its opposite. Threads from 20 on leave.
START = """.shared .u32 cells[32]; mov.u32 %r4, cells; mad.lo.u32 %r2, %r0, 4, %r4; xor.b32 %r3, %r0, 31;
    mad.lo.u32 %r3, %r3, 4, %r4; st.shared.u32 [%r2], 9; mov.u32 %r1, 0; bar.sync 0;
    setp.ge.u32 %p0, %r0, 20;"""
STORE, READ = "st.shared.u32 [%r2], 5;", "ld.shared.u32 %r1, [%r3];"
LONG = "mad.lo.u32 %r4, %r4, %r4, %r0;" * 251
SEEN = [5] * 12 + [9] * 8 + [0] * 12
SHAPES = {
    "its own way out": "@%p0 bra leave; bra stay; leave: {store} ret; stay: {barrier} {read}",
    "a shared way out": "@%p0 bra end; {barrier} {read} end: @!%p0 bra kept; {store} kept:",
    "guarded instructions": "@!%p0 {barrier} @!%p0 {read} @%p0 {store}",
    "out of a loop": """mov.u32 %r5, 0; again: setp.eq.and.u32 %p1, %r5, 1, %p0; @%p1 bra leave; {barrier}
        @!%p0 {read} add.u32 %r5, %r5, 1; setp.lt.u32 %p2, %r5, %ntid.x; @%p2 bra again; bra end;
        leave: {store} ret; end:""",
}


def computed(shape, store=STORE, barrier="bar.sync 0;", target="gfx1100"):
    body = START + shape.format(store=store, barrier=barrier, read=READ)
    source = HEADER + FUNCTIONS * ("call" in body) + kernel(body)
    return results(compile_ptx(source, target).image, threads=32)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_short_way_out_runs_first_and_a_long_one_aborts(shape):
    assert computed(shape) == computed(shape, barrier="bar.warp.sync -1;") == SEEN
    with pytest.raises(emulator.Trap):
        computed(shape, STORE + LONG)


def test_waves_of_64_and_llvmlite(monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: False)
    assert computed(SHAPES["out of a loop"], target="gfx90a") == SEEN


def test_the_store_and_the_barrier_may_be_in_functions():
    assert computed(SHAPES["its own way out"], "call put_further_in, (%r2);", "call wait_further_in;") == SEEN


def test_a_straggler_does_not_see_a_store_from_after_the_barrier():
    shape = "@%p0 bra leave; {barrier} {store} ret; leave: {read}"
    assert computed(shape) == [0] * 20 + [9] * 12


def test_an_access_between_two_barriers_that_are_passed_by_aborts():
    with pytest.raises(emulator.Trap):
        computed("@!%p0 {barrier} @!%p0 {read} {store} setp.gt.u32 %p1, %r0, 29; @%p1 ret; @!%p0 {barrier}")


def test_a_barrier_that_stragglers_hold_among_themselves_hands_their_store_on():
    """Threads 20 to 25 leave at once, after meeting those who stored before."""
    shape = """setp.ge.u32 %p1, %r0, 26; @!%p0 bra stay; @%p1 {store} bar.warp.sync 0xfff00000; ret;
        stay: bar.warp.sync 0x3ffffff; {read}"""
    with pytest.raises(emulator.Trap):
        computed(shape)


@pytest.mark.parametrize(
    "shape",
    [
        "@%p0 {store} @%p0 ret; {barrier} {read}",
        "@%p0 bra odd; bra stay; odd: {store} setp.gt.u32 %p1, %r0, 9; @%p1 ret; stay: {barrier} {read}",
        """mov.u32 %r5, 0; again: setp.gt.u32 %p1, %r5, %r0; @%p1 bra done; @%p0 {store} add.u32 %r5, %r5, 1;
            bra again; done: @%p0 ret; {barrier} {read}""",
        """mov.u32 %r5, 0; again: {barrier} add.u32 %r5, %r5, 1; setp.lt.u32 %p1, %r5, %ntid.x;
            @%p1 bra again; @%p0 {store} {barrier} @%p0 ret; {barrier} {read}""",
        """mov.u32 %r5, 0; again: {barrier} add.u32 %r5, %r5, 1; setp.lt.u32 %p1, %r5, %ntid.x;
            @%p1 bra again; @%p0 {store} @%p0 ret; {barrier} {read}""",
        "call wait; @%p0 {store} @%p0 ret; {barrier} {read}",
    ],
    ids=[
        "before the branch",
        "in a branch that may lead to it",
        "in a loop",
        "before another barrier",
        "after a loop that all leave together",
        "after a function's barrier",
    ],
)
def test_an_access_that_is_in_time_needs_no_copy(shape):
    assert computed(shape, STORE + LONG) == SEEN


@pytest.mark.parametrize(
    "dead_end",
    [
        "mov.u32 %r6, 0; spin: nanosleep.u32 1; setp.eq.u32 %p2, %r6, 0; @%p2 bra spin;",
        "mov.u64 %rd3, 0; st.u32 [%rd3], 1;",
    ],
    ids=["an endless loop", "a null pointer"],
)
def test_llvm_does_not_remove_the_way_by_which_an_access_is_in_time(dead_end):
    leaving = "@%p0 bra odd; bra stay; odd: {store} setp.lt.u32 %p1, %r0, %ntid.x; @%p1 ret;"
    assert computed(f"{leaving} {dead_end} stay: {{barrier}} {{read}}") == SEEN
