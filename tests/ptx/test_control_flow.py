"""Kernels with branches that are drawn at random compute what a plain interpreter does.

LLVM must put every path of a wave in one order, and has made wrong code where many paths meet.
"""

import random
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Block:
    statements: list  # Each with its operands.
    test: tuple | None  # A register, and a bit of it. The last register is the table's word at the place.
    taken: int
    otherwise: int


def draw_blocks(draws):
    count, loops = draws.randint(4, 20), draws.choice((0.1, 0.2, 0.35))

    def block(at):
        operands = (draws.randrange(REGISTERS), draws.randrange(REGISTERS), draws.randrange(99))
        statements = [(it, operands) for it in draws.choices(STATEMENTS, k=draws.choice((0, 1, 1, 2)))]
        test = (draws.randrange(REGISTERS + 1), draws.randrange(8)) if draws.random() < 0.6 else None
        forward = (draws.randint(at + 1, min(at + 4, count)) for _ in range(2))
        taken, otherwise = (draws.randint(0, at) if draws.random() < loops else it for it in forward)
        return Block(statements, test, taken, otherwise)

    return [block(at) for at in range(count)]


def interpreted(blocks, thread):
    """The registers and the place at the end, or None if it does not end soon."""
    words = TABLE[thread : thread + REGISTERS + 2]
    state, at = [*words[:-2], words[-1] << 32 | words[-2], thread], 0
    for _ in range(MOST_STEPS):
        if at == len(blocks):
            return [*state[:REGISTERS], state[-1]]
        block = blocks[at]
        for (_, meaning), operands in block.statements:
            register, value = meaning(state, *operands)
            state[register] = value % WORD
        tested = [*state[:REGISTERS], TABLE[state[-1]]]
        at = block.taken if block.test and tested[block.test[0]] >> block.test[1] & 1 else block.otherwise
    return None


def as_ptx(name, blocks):
    lines = [f"ld.global.u32 %r{at}, [%at+{4 * at}];" for at in range(REGISTERS + 2)]
    lines.append(f"mov.b64 %pair, {{%r{REGISTERS}, %r{REGISTERS + 1}}};")
    for at, block in enumerate(blocks):
        lines += [f"b{at}:", *(text.format(a=a, b=b, n=n) for (text, _), (a, b, n) in block.statements)]
        if block.test:
            lines += [f"ld.global.u32 %r{REGISTERS}, [%at];"] * (block.test[0] == REGISTERS)
            lines.append(f"and.b32 %t, %r{block.test[0]}, {1 << block.test[1]}; setp.ne.u32 %p, %t, 0;")
            lines.append(f"@%p bra b{block.taken};")
        lines.append(f"bra b{block.otherwise};")
    lines.append(
        f"b{len(blocks)}: sub.u64 %at, %at, %table; shr.u64 %at, %at, 2; cvt.u32.u64 %r{REGISTERS}, %at;"
    )
    lines += [f"st.global.u32 [%out+{4 * at}], %r{at};" for at in range(REGISTERS + 1)]
    return f""".visible .entry {name}(.param .u64 table, .param .u64 out) {{
        .reg .b32 %r<{REGISTERS + 2}>, %t; .reg .b64 %table, %out, %at, %pair; .reg .pred %p;
        ld.param.u64 %table, [table]; ld.param.u64 %out, [out]; mov.u32 %t, %tid.x;
        mad.wide.u32 %at, %t, 4, %table; mad.wide.u32 %out, %t, {4 * (REGISTERS + 1)}, %out;
        {" ".join(lines)} }}\n"""


def drawn(seed):
    """The first program of the seed in which every thread ends, with what each leaves."""
    draws = random.Random(seed)
    while True:
        blocks = draw_blocks(draws)
        if all(interpreted(blocks, it) for it in range(THREADS)):
            return as_ptx(f"k{seed}", blocks), [interpreted(blocks, it) for it in range(THREADS)]


def wrong_seeds(seeds, gpu="gfx1100"):
    programs = {seed: drawn(seed) for seed in seeds}
    module = emulator.load(compile_ptx(HEADER + "".join(text for text, _ in programs.values()), gpu).image)
    table = module.memory.allocate(np.array(TABLE, np.uint32))

    def results(seed):
        out = module.memory.allocate(np.zeros(THREADS * (REGISTERS + 1), np.uint32))
        try:
            emulator.launch(module.kernel(f"k{seed}"), 1, THREADS, [table, out], limit=200_000)
        except emulator.EmulationError:
            return None
        return module.memory.array(out, np.uint32).reshape(THREADS, -1).tolist()

    return [seed for seed, (_, expected) in programs.items() if results(seed) != expected]


ONCE_WRONG = {"a hoisted address": [390, 484, 857], "a loop with two entries": [632, 793, 841]}


@pytest.mark.parametrize("has_amds_llvm", [True, False])
def test_what_llvm_alone_gets_wrong(has_amds_llvm, monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: has_amds_llvm)
    assert not wrong_seeds([seed for seeds in ONCE_WRONG.values() for seed in seeds])


@pytest.mark.parametrize("seeds", ONCE_WRONG.values(), ids=ONCE_WRONG)
def test_the_empty_blocks_are_still_needed(seeds, monkeypatch):
    monkeypatch.setattr(structurizing, "_doubtful_edges", lambda _: ())
    assert wrong_seeds(seeds)


@pytest.mark.quick_share(1)
@pytest.mark.parametrize("first", range(0, 5000, 200))
def test_drawn_branches(first):
    assert not wrong_seeds(
        range(first, first + 200), ("gfx1100", "gfx1030", "gfx1201", "gfx90a")[first // 200 % 4]
    )
