"""Kernels with branches that are drawn at random compute what a plain interpreter does.

LLVM must put every path of a wave in one order, and has made wrong code where many paths meet.
"""

import random
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import pytest

from fatpack import emulator
from fatpack.recompile.toolchain import llvm, structurizing
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER

THREADS, REGISTERS, MOST_STEPS, WORD = 32, 4, 150, 1 << 32
TABLE = random.Random(0).choices(range(WORD), k=THREADS + 4 * MOST_STEPS)
# Each statement's PTX, and the register that it sets with its value. `r[-1]` is a place in the table.
STATEMENTS = [
    ("mov.u32 %r{a}, %r{b};", lambda r, a, b, n: (a, r[b])),
    ("mov.u32 %r{a}, {n};", lambda r, a, b, n: (a, n)),
    ("mad.lo.u32 %r{a}, %r{a}, 5, %r{b};", lambda r, a, b, n: (a, r[a] * 5 + r[b])),
    ("min.u32 %r{a}, %r{a}, %r{b};", lambda r, a, b, n: (a, min(r[a], r[b]))),
    ("mov.b64 {{_, %r{a}}}, %pair;", lambda r, a, b, n: (a, r[-2] >> 32)),
    ("cvt.u32.u64 %r{a}, %pair;", lambda r, a, b, n: (a, r[-2])),
    ("ld.global.u32 %r{a}, [%at];", lambda r, a, b, n: (a, TABLE[r[-1]])),
    *[("add.u64 %at, %at, 4;", lambda r, a, b, n: (-1, r[-1] + 1))] * 3,
]
# From this seed on, kernels also have these statements, switches, uniform tests and a second exit.
FIRST_VARIED = 5000
FLAG, UNIFORM, UNIFORM_PLACE = -5, -4, -3
CALLED = ".func (.reg .b32 y) f(.reg .b32 x) { mad.lo.u32 y, x, 3, 1; }\n"
CALL = ("call (%r{a}), f, (%r{b});", lambda r, a, b, n: (a, r[b] * 3 + 1))
VARIED_STATEMENTS = [
    CALL,
    ("setp.eq.u32 %p, %r{a}, 12345678; @%p trap;", lambda r, a, b, n: (a, r[a])),
    ("setp.lt.u32 %flag, %r{a}, %r{b};", lambda r, a, b, n: (FLAG, r[a] < r[b])),
    ("setp.lt.s32 %flag, %uniform, 0;", lambda r, a, b, n: (FLAG, r[UNIFORM] >> 31)),
    ("not.pred %flag, %flag;", lambda r, a, b, n: (FLAG, not r[FLAG])),
    ("@%flag add.u32 %r{a}, %r{a}, %r{b};", lambda r, a, b, n: (a, r[a] + r[b] * r[FLAG])),
    ("mad.lo.u32 %uniform, %uniform, 3, {n};", lambda r, a, b, n: (UNIFORM, r[UNIFORM] * 3 + n)),
    ("mov.u32 %r{a}, %uniform;", lambda r, a, b, n: (a, r[UNIFORM])),
    *[("add.u64 %shared, %shared, 4;", lambda r, a, b, n: (UNIFORM_PLACE, r[UNIFORM_PLACE] + 1))] * 2,
]
# What a branch can test: the PTX that puts it in %t, and its value.
TESTED = [
    *[(f"mov.u32 %t, %r{at};", itemgetter(at)) for at in range(REGISTERS)],
    ("ld.global.u32 %t, [%at];", lambda r: TABLE[r[-1]]),
    ("ld.global.nc.u32 %t, [%shared];", lambda r: TABLE[r[UNIFORM_PLACE]]),
    ("mov.u32 %t, %uniform;", itemgetter(UNIFORM)),
    ("selp.u32 %t, 255, 0, %flag;", lambda r: 255 * r[FLAG]),
]


@dataclass(frozen=True)
class Block:
    statements: list  # Each with its operands.
    test: tuple | None  # Which of TESTED, and the first of its bits that choose a target.
    targets: list  # Beyond the last block are the exits.


def draw_blocks(draws, is_varied):
    count, loops = draws.randint(4, 20), draws.choice((0.1, 0.2, 0.35))
    kinds = STATEMENTS + VARIED_STATEMENTS * is_varied
    tests = len(TESTED) if is_varied else REGISTERS + 1

    def block(at):
        operands = (draws.randrange(REGISTERS), draws.randrange(REGISTERS), draws.randrange(99))
        statements = [(it, operands) for it in draws.choices(kinds, k=draws.choice((0, 1, 1, 2)))]
        test = (draws.randrange(tests), draws.randrange(8)) if draws.random() < 0.6 else None
        ways = draws.choice((2, 2, 4)) if is_varied else 2
        forward = (draws.randint(at + 1, min(at + 4, count + is_varied)) for _ in range(ways))
        targets = [draws.randint(0, at) if draws.random() < loops else it for it in forward]
        return Block(statements, test, targets[::-1])

    return [block(at) for at in range(count)]


def interpreted(blocks, thread):
    """The registers and the place at the end, or None if it does not end soon. The second exit adds 1."""
    words = TABLE[thread : thread + REGISTERS + 2]
    state, at = [*words[:-2], False, TABLE[0], 0, words[-1] << 32 | words[-2], thread], 0
    for _ in range(MOST_STEPS):
        if at >= len(blocks):
            return [*state[:REGISTERS], state[-1] + at - len(blocks)]
        block = blocks[at]
        for (_, meaning), operands in block.statements:
            register, value = meaning(state, *operands)
            state[register] = value % WORD
        choice = TESTED[block.test[0]][1](state) >> block.test[1] if block.test else 0
        at = block.targets[choice % len(block.targets)]
    return None


def branch(at, block):
    labels = [f"b{it}" for it in block.targets]
    if not block.test:
        return f"bra {labels[0]};"
    (load, _), bit = TESTED[block.test[0]], block.test[1]
    if len(labels) == 2:
        test = f"{load} and.b32 %t, %t, {1 << bit}; setp.ne.u32 %p, %t, 0;"
        return f"{test} @%p bra {labels[1]}; bra {labels[0]};"
    ways = f"ways{at}: .branchtargets {', '.join(labels)};"
    return f"{load} bfe.u32 %t, %t, {bit}, 2; {ways} brx.idx %t, ways{at};"


def as_ptx(name, blocks):
    lines = [f"ld.global.u32 %r{at}, [%at+{4 * at}];" for at in range(REGISTERS + 2)]
    lines.append(f"mov.b64 %pair, {{%r{REGISTERS}, %r{REGISTERS + 1}}};")
    for at, block in enumerate(blocks):
        lines += [f"b{at}:", *(text.format(a=a, b=b, n=n) for (text, _), (a, b, n) in block.statements)]
        lines.append(branch(at, block))
    for way, store in enumerate(("st", "st.volatile")):  # LLVM would merge equal exits.
        lines.append(f"b{len(blocks) + way}: sub.u64 %at, %at, %table; shr.u64 %at, %at, 2;")
        lines.append(f"cvt.u32.u64 %r{REGISTERS}, %at; add.u32 %r{REGISTERS}, %r{REGISTERS}, {way};")
        lines += [*(f"{store}.global.u32 [%out+{4 * at}], %r{at};" for at in range(REGISTERS + 1)), "ret;"]
    return f""".visible .entry {name}(.param .u64 table, .param .u64 out) {{
        .reg .b32 %r<{REGISTERS + 2}>, %t, %uniform; .reg .b64 %table, %out, %at, %pair, %shared;
        .reg .pred %p, %flag;
        ld.param.u64 %table, [table]; ld.param.u64 %out, [out]; mov.u32 %t, %tid.x;
        mad.wide.u32 %at, %t, 4, %table; mad.wide.u32 %out, %t, {4 * (REGISTERS + 1)}, %out;
        mov.u64 %shared, %table; ld.global.nc.u32 %uniform, [%shared]; mov.pred %flag, 0;
        {" ".join(lines)} }}\n"""


def drawn(seed):
    """The first program of the seed in which every thread ends."""
    draws = random.Random(seed)
    while True:
        blocks = draw_blocks(draws, seed >= FIRST_VARIED)
        if all(interpreted(blocks, it) for it in range(THREADS)):
            return blocks


def wrong(programs, gpu="gfx1100"):
    """Their numbers."""
    source = HEADER + CALLED + "".join(as_ptx(f"k{at}", it) for at, it in enumerate(programs))
    module = emulator.load(compile_ptx(source, gpu).image)
    table = module.memory.allocate(np.array(TABLE, np.uint32))

    def results(at):
        out = module.memory.allocate(np.zeros(THREADS * (REGISTERS + 1), np.uint32))
        try:
            emulator.launch(module.kernel(f"k{at}"), 1, THREADS, [table, out], limit=200_000)
        except emulator.EmulationError:
            return None
        return module.memory.array(out, np.uint32).reshape(THREADS, -1).tolist()

    expected = ([interpreted(it, thread) for thread in range(THREADS)] for it in programs)
    return [at for at, it in enumerate(expected) if results(at) != it]


STEP, SHARED_STEP, FLIP, RESULT = (
    (it, (1, 0, 0)) for it in (STATEMENTS[-1], VARIED_STATEMENTS[-1], VARIED_STATEMENTS[4], CALL)
)
WITH_CONTINUES = [
    Block([STEP, SHARED_STEP], (4, 5), [0, 1]),
    Block([], (4, 6), [0, 2]),
    Block([STEP, FLIP], (4, 5), [3, 0]),
    Block([SHARED_STEP], (7, 7), [4, 0]),
    Block([RESULT], None, [5]),
]
AROUND_TWO_ENTRIES = [
    Block([], (4, 3), [2, 1]),
    Block([SHARED_STEP], (5, 4), [2, 0]),
    Block([SHARED_STEP], (5, 5), [4, 3, 3, 0]),
    Block([], (4, 2), [5, 1]),
    Block([RESULT], None, [5]),
]
# With the function that prevents it.
ONCE_WRONG = {
    "a hoisted address": ("_add_empty_blocks", lambda: [*map(drawn, (390, 484, 857))]),
    "a loop with two entries": ("_add_empty_blocks", lambda: [*map(drawn, (632, 793, 841))]),
    "a loop with continues": ("_join_ways_back", lambda: [WITH_CONTINUES]),
    "two ways back": ("_join_ways_back", lambda: [AROUND_TWO_ENTRIES]),
}


@pytest.mark.parametrize("has_amds_llvm", [True, False])
def test_what_llvm_alone_gets_wrong(has_amds_llvm, monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: has_amds_llvm)
    assert not wrong([it for _, programs in ONCE_WRONG.values() for it in programs()])


@pytest.mark.parametrize("edit, programs", ONCE_WRONG.values(), ids=ONCE_WRONG)
def test_the_added_blocks_are_still_needed(edit, programs, monkeypatch):
    monkeypatch.setattr(structurizing, edit, lambda _: None)
    assert wrong(programs())


@pytest.mark.quick_share(1)
@pytest.mark.parametrize("first", range(0, 8000, 200))
def test_drawn_branches(first):
    gpu = ("gfx1100", "gfx1030", "gfx1201", "gfx90a")[first // 200 % 4]
    assert not wrong([*map(drawn, range(first, first + 200))], gpu)
