"""Barriers and fences. A result here cannot show that a fence orders memory."""

from tests.equipment.ptx_reference import spaces
from tests.equipment.ptx_reference.case import UNWRITTEN, Case, spellings
from tests.equipment.ptx_reference.kernels import CELL
from tests.equipment.ptx_reference.operands import CLUSTERED

BLOCK = 128  # Two waves of 64.
DECLARATIONS = spaces.DECLARATIONS
REDUCTIONS = {"popc": sum, "and": all, "or": any}
# Votes that are all true, all false, or all the same but for one thread, by block.
VOTE = f"""
mov.u32 %t0, %ctaid.x; and.b32 %t1, %t0, 1; setp.ne.u32 %p0, %t1, 0;
and.b32 %t1, %t0, 2; setp.ne.u32 %p1, %t1, 0; setp.eq.and.u32 %p1, %thread, {BLOCK - 3}, %p1;
xor.pred %p0, %p0, %p1;
setp.ge.u32 %p1, %t0, 4; and.b64 %w0, %a, 1; @%p1 setp.ne.u64 %p0, %w0, 0;
"""


def _vote(row, a):
    block, thread = divmod(row, BLOCK)
    return a & 1 if block >= 4 else block & 1 ^ (bool(block & 2) and thread == BLOCK - 3)


def _case(name, form, body, outputs, expect, **options):
    return Case(
        name, (form,), body, (CLUSTERED,), outputs, expect, 6 * BLOCK, DECLARATIONS, (BLOCK, 1, 1), **options
    )


def _exchange(form, wait, place, distance=BLOCK - 1, **options):
    """Each thread reads what another wrote. The key differs between cases, so no stale value passes."""
    key = sum(map(ord, wait + place.name))
    body = f"""{place.point} xor.b64 %w2, %a, {key}; st{place.space}.b64 [%w0], %w2; {wait}
        xor.b32 %t0, %thread, {distance}; sub.s32 %t0, %t0, %thread; mad.wide.s32 %w0, %t0, {CELL}, %w0;
        ld{place.space}.b64 %d0, [%w0]; {wait}"""

    def expect(rows):
        return [(rows[index ^ distance][0] ^ key,) for index in range(len(rows))]

    return _case(f"{wait} on {place.name}", form, body, ("b64",), expect, **options)


def _reduction(form):
    operation = REDUCTIONS[form.partition("red.")[2].partition(".")[0]]

    def expect(rows):
        votes = [_vote(index, a) for index, (a,) in enumerate(rows)]
        for first in range(0, len(rows), BLOCK):
            block = votes[first : first + BLOCK]
            yield from [(operation(block), operation(not each for each in block))] * BLOCK

    body = f"{VOTE} {form} %d0, 0, %p0; {form} %d1, 0, !%p0;"
    return _case(form, form, body, (form.rpartition(".")[2],) * 2, expect)


def _after_an_exit():
    body = f"""setp.ge.u32 %p0, %thread, 64; @%p0 exit;
        {spaces.DYNAMIC.point} st.shared.b64 [%w0], %a; bar.sync 0;
        xor.b32 %t0, %thread, 63; sub.s32 %t0, %t0, %thread; mad.wide.s32 %w0, %t0, {CELL}, %w0;
        ld.shared.b64 %d0, [%w0];"""

    def expect(rows):
        return [(UNWRITTEN if index & 64 else rows[index ^ 63][0],) for index in range(len(rows))]

    return _case("a barrier after whole warps exit", "bar.sync", body, ("b64",), expect, ends_threads=True)


def cases():
    for place in (spaces.DYNAMIC, spaces.GLOBAL):
        for form in ("bar.sync", "bar.cta.sync", "barrier.sync", "barrier.sync.aligned", "barrier.cta.sync"):
            yield _exchange(form, f"{form} 0;", place)
        yield _exchange("bar.sync", "bar.sync 3;", place)
        yield _exchange("bar.warp.sync", "bar.warp.sync -1;", place, 31, needs_warps=True)
    for form in (*spellings("membar", "cta|gl|sys"), *spellings("fence", "|sc|acq_rel", "cta|gpu|sys")):
        yield _exchange(form, f"{form}; bar.sync 0;", spaces.GLOBAL)
    yield from map(_reduction, spellings("bar|barrier", "red", "popc.u32|and.pred|or.pred"))
    yield _reduction("barrier.cta.red.popc.aligned.u32")
    yield _after_an_exit()
