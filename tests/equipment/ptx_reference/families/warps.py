"""Shuffles, votes, matches and reductions across a warp."""

import operator
from functools import reduce

from tests.equipment.ptx_reference.case import WARP, Case, spellings
from tests.equipment.ptx_reference.expectations import Unspecified
from tests.equipment.ptx_reference.families.bits import LOGIC
from tests.equipment.ptx_reference.operands import CLUSTERED
from tests.equipment.ptx_reference.types import integer, register

EVERY_LANE = range(WARP)
SOME_LANES = [lane for lane in EVERY_LANE if 0x8F31_F0A6 >> lane & 1]
REDUCTIONS = LOGIC | {"add": operator.add, "min": min, "max": max}
VOTES = {
    "all": lambda votes: all(votes.values()),
    "any": lambda votes: any(votes.values()),
    "uni": lambda votes: len(set(votes.values())) == 1,
    "ballot": lambda votes: mask_of(lane for lane, vote in votes.items() if vote),
}


def mask_of(lanes):
    return sum(1 << lane for lane in lanes)


# How a warp arrives: PTX that sets the mask %t6 and may jump to $skip, and the groups that then take part.
ARRIVALS = {
    "whole": ("", [EVERY_LANE]),
    "in halves": (
        "and.b32 %t6, %thread, 16; shl.b32 %t6, 0xffff, %t6;",
        [range(16), range(16, 32)],
    ),
    "diverged": (
        f"""mov.b32 %t6, {mask_of(SOME_LANES)}; and.b32 %t5, %thread, 31; shr.u32 %t5, %t6, %t5;
        and.b32 %t5, %t5, 1; setp.eq.u32 %p3, %t5, 0; @%p3 bra $skip;""",
        [SOME_LANES],
    ),
}


def _collective(form, operands, inputs, outputs, meaning, arrival="whole", prepare=""):
    """`meaning` takes a lane, and the rows of its group by lane. Lanes that stay out give zeros."""
    arrive, groups = ARRIVALS[arrival]
    clear = " ".join(f"mov.{register(name)} %d{index}, 0;" for index, name in enumerate(outputs))
    body = f"{clear} {prepare} {arrive} {form} {operands}, {'%t6' if arrive else '-1'}; $skip:"

    def expect(rows):
        results = [(0,) * len(outputs)] * len(rows)
        for first in range(0, len(rows), WARP):
            for group in groups:
                members = {lane: rows[first + lane] for lane in group}
                for lane in group:
                    results[first + lane] = meaning(lane, members)
        return results

    name = f"{form} {operands} {arrival}"
    return Case(name, (form,), body, inputs, outputs, expect, 256, needs_warps=True)


def source_lane(mode, lane, b, c):
    b, clamp, segment = b & 31, c & 31, c >> 8 & 31
    last = lane & segment | clamp & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
    is_in_range = source >= last if mode == "up" else source <= last
    return source if is_in_range else lane, is_in_range


def _shuffle(mode, b=None, c=None, arrival="whole"):
    def meaning(lane, members):
        _, own_b, own_c = members[lane]
        source, is_in_range = source_lane(mode, lane, own_b if b is None else b, own_c if c is None else c)
        return members[source][0] if source in members else Unspecified(), is_in_range

    operands = f"%d0|%d1, %a, {'%b' if b is None else b}, {'%c' if c is None else c}"
    return _collective(f"shfl.sync.{mode}.b32", operands, ("b32",) * 3, ("b32", "pred"), meaning, arrival)


def _vote(mode, arrival, negated):
    name = "b32" if mode == "ballot" else "pred"

    def meaning(_, members):
        return (VOTES[mode]({lane: a & 1 ^ negated for lane, (a,) in members.items()}),)

    prepare, operands = "and.b64 %w0, %a, 1; setp.ne.u64 %p0, %w0, 0;", f"%d0, {'!' * negated}%p0"
    return _collective(f"vote.sync.{mode}.{name}", operands, (CLUSTERED,), (name,), meaning, arrival, prepare)


def _on_values(form, arrival):
    opcode, *modifiers, name = form.split(".")

    def meaning(lane, members):
        values = {each: integer(name, a) for each, (a,) in members.items()}
        if opcode == "redux":
            return (reduce(REDUCTIONS[modifiers[1]], values.values()),)
        equals = mask_of(each for each, value in values.items() if value == values[lane])
        is_all = equals == mask_of(members)
        return (equals,) if "any" in modifiers else (equals * is_all, is_all)

    outputs = ("b32", "pred") if "all" in modifiers else ("b32",)
    operands = f"%d0{'|%d1' * ('all' in modifiers)}, {'%a' if name == 'b64' else '%t0'}"
    return _collective(form, operands, (CLUSTERED,), outputs, meaning, arrival, "cvt.u32.u64 %t0, %a;")


def _active_mask(arrival):
    arrive, (group,) = ARRIVALS[arrival]

    def expect(rows):
        return [(mask_of(group) * (index % WARP in group),) for index in range(len(rows))]

    body = f"mov.b32 %d0, 0; bar.warp.sync -1; {arrive} activemask.b32 %d0; $skip:"
    return Case(
        f"activemask.b32 {arrival}", ("activemask.b32",), body, (), ("b32",), expect, needs_warps=True
    )


def _election():
    """Any lane may win, if all name it and it alone is told so."""
    body = """elect.sync %t0|%p0, -1; vote.sync.ballot.b32 %t1, %p0, -1;
        shl.b32 %t0, 1, %t0; setp.eq.u32 %d0, %t0, %t1; popc.b32 %d1, %t1;"""
    outputs = ("pred", "b32")
    return Case(
        "elect.sync", ("elect.sync",), body, (), outputs, lambda rows: [(1, 1)] * len(rows), needs_warps=True
    )


def cases():
    for mode in ("up", "down", "bfly", "idx"):
        yield _shuffle(mode)
        for segment in (32, 16, 8, 2):
            c = WARP - segment << 8 | (0 if mode == "up" else 31)
            yield from (_shuffle(mode, b, c) for b in (None, 0, 1, 2, 4, 8, 15, 16, 31, 33))
        yield _shuffle(mode, None, 16 << 8 | (0 if mode == "up" else 31), "in halves")
        yield _shuffle(mode, 1, 0 if mode == "up" else 31, "diverged")
        yield _shuffle(mode, 3, 20)
    forms = [
        *spellings("match", "any|all", "sync", "b32|b64"),
        *spellings("redux.sync", "add|min|max", "u32|s32"),
        *spellings("redux.sync", "and|or|xor", "b32"),
    ]
    for arrival in ARRIVALS:
        yield from (_vote(mode, arrival, negated) for mode in VOTES for negated in (False, True))
        yield from (_on_values(form, arrival) for form in forms)
    yield from (_active_mask("whole"), _active_mask("diverged"), _election())
