"""Drawn kernels with barriers, branches and shared memory compute what NVIDIA's rules say, or abort.

By those rules a thread's n-th barrier waits for the n-th of every thread that has not ended. So a load sees
the stores that came before fewer barriers, and it races with those that came before as many.
"""

import random
from dataclasses import dataclass

import numpy as np
import pytest

from fatpack import emulator
from fatpack.recompile.ptx import stragglers
from fatpack.recompile.toolchain import llvm
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER

THREADS, ROWS, SUMS, MOST_STEPS = 32, 3, 3, 60
NOISE = random.Random(0).choices(range(1 << 32), k=THREADS)
FUNCTIONS = """.func wait() { bar.warp.sync -1; }
    .func wait_if(.reg .b32 x) { .reg .pred p; setp.ge.u32 p, x, 20; @p ret; bar.warp.sync -1; }
    .func put(.reg .b32 at, .reg .b32 x) { st.shared.u32 [at], x; }\n"""
# Each condition's PTX, and its value for a thread whose counter is at `count`.
CONDITIONS = [
    ("setp.ge.u32 %p, %thread, 20;", lambda thread, count, flag: thread >= 20),
    ("setp.lt.u32 %p, %thread, 20;", lambda thread, count, flag: thread < 20),
    ("setp.lt.u32 %p, %thread, 7;", lambda thread, count, flag: thread < 7),
    ("setp.lt.u32 %p, %count, %three;", lambda thread, count, flag: count < 3),
    ("setp.lt.u32 %p, %count, 2;", lambda thread, count, flag: count < 2),
    ("and.b32 %t, %thread, 3; setp.le.u32 %p, %count, %t;", lambda thread, count, flag: count <= thread & 3),
    (
        "bfe.u32 %t, %noise, %count, 1; setp.ne.u32 %p, %t, 0;",
        lambda thread, count, flag: NOISE[thread] >> count & 1,
    ),
    ("mov.pred %p, %flag;", lambda thread, count, flag: flag),
]
STORE = "mad.lo.u32 %t, %count, 64, {mark}; "
STATEMENTS = {
    "store": STORE + "st.shared.u32 [%own+{offset}], %t;",
    "called store": STORE + "add.u32 %u, %own, {offset}; call put, (%u, %t);",
    "load": "ld.shared.u32 %t, [%opposite+{offset}]; add.u32 %sum{row}, %sum{row}, %t;",
    "count": "add.u32 %count, %count, 1;",
    "flag": "not.pred %flag, %flag;",
    "barrier": "bar.warp.sync -1;",
    "block's barrier": "barrier.sync 0;",
    "called barrier": "call wait;",
    "called barrier for some": "call wait_if, (%thread);",
}
WEIGHTS = (10, 1, 8, 8, 2, 6, 1, 0.5, 0.5)


@dataclass(frozen=True)
class Block:
    statements: list  # Each is its kind, a row of memory, and a number to store.
    condition: int
    targets: tuple  # Beyond the last block are two exits. Only the first stores the sums.


def draw_blocks(draws):
    count, loops = draws.randint(2, 9), draws.choice((0, 0.15, 0.3))

    def block(at):
        kinds = draws.choices(list(STATEMENTS), WEIGHTS, k=draws.randint(0, 3))
        far = draws.randint(0, at) if draws.random() < loops else draws.randint(at + 1, count + 1)
        near = at + 1 if draws.random() < 0.8 else draws.randint(at + 1, count + 1)
        statements = [(it, draws.randrange(ROWS), draws.randrange(1, 64)) for it in kinds]
        return Block(statements, draws.randrange(len(CONDITIONS)), (near, far))

    return [block(at) for at in range(count)]


@dataclass
class Trace:
    stores: list  # Each is the number of barriers before it, a row and a value.
    loads: list
    has_sums: bool


def traced(blocks, thread):
    """None if it does not end soon."""
    stores, loads, at, barriers, count, flag = [], [], 0, 0, 0, False
    for _ in range(MOST_STEPS):
        if at >= len(blocks):
            return Trace(stores, loads, at == len(blocks))
        for kind, row, mark in blocks[at].statements:
            stores += [(barriers, row, count * 64 + mark)] * ("store" in kind)
            loads += [(barriers, row)] * (kind == "load")
            barriers += "barrier" in kind and (thread < 20 or not kind.endswith("some"))
            count, flag = count + (kind == "count"), flag ^ (kind == "flag")
        at = blocks[at].targets[bool(CONDITIONS[blocks[at].condition][1](thread, count, flag))]
    return None


def sums(own, opposite):
    """NaN stands for one that a race decides."""
    found = [0] * SUMS
    for barriers, row in own.loads * own.has_sums:
        stores = [
            (before, value) for before, it, value in opposite.stores if it == row and before <= barriers
        ]
        before, value = stores[-1] if stores else (None, 0)
        found[row] += np.nan if before == barriers else value
    return found


def drawn(seed):
    """The first program of the seed that ends, and in which a store is seen. With its results."""
    draws = random.Random(seed)
    while True:
        blocks = draw_blocks(draws)
        if all(traces := [traced(blocks, it) for it in range(THREADS)]):
            expected = np.array(list(map(sums, traces, traces[::-1])), float)
            if np.nansum(expected):
                return blocks, expected


def as_ptx(name, blocks):
    lines = [f"st.shared.u32 [%own+{row * THREADS * 4}], 0; mov.u32 %sum{row}, 0;" for row in range(ROWS)]
    lines.append("bar.sync 0;")
    for at, block in enumerate(blocks):
        lines.append(f"b{at}:")
        for kind, row, mark in block.statements:
            lines.append(STATEMENTS[kind].format(row=row, offset=row * THREADS * 4, mark=mark))
        lines.append(
            f"{CONDITIONS[block.condition][0]} @%p bra b{block.targets[1]}; bra b{block.targets[0]};"
        )
    lines += [f"b{len(blocks)}:", *(f"st.global.u32 [%out+{4 * it}], %sum{it};" for it in range(SUMS))]
    body = "\n".join([*lines, f"b{len(blocks) + 1}: ret;"])
    return f""".visible .entry {name}(.param .u64 noise, .param .u64 out) {{
        .reg .b32 %sum<{SUMS}>, %t, %u, %thread, %count, %three, %noise, %own, %opposite;
        .reg .b64 %at, %out; .reg .pred %p, %flag; .shared .u32 cells[{ROWS * THREADS}];
        mov.u32 %thread, %tid.x; mov.u32 %count, 0; mov.pred %flag, 0; mov.u32 %t, %nctaid.x;
        add.u32 %three, %t, 2; mov.u32 %t, cells; mad.lo.u32 %own, %thread, 4, %t;
        xor.b32 %u, %thread, {THREADS - 1}; mad.lo.u32 %opposite, %u, 4, %t;
        ld.param.u64 %at, [noise]; mad.wide.u32 %at, %thread, 4, %at; ld.global.u32 %noise, [%at];
        ld.param.u64 %out, [out]; mad.wide.u32 %out, %thread, {4 * SUMS}, %out;
        {body} }}\n"""


def outcomes(seeds, gpu="gfx1100"):
    programs = {seed: drawn(seed) for seed in seeds}
    source = HEADER + FUNCTIONS + "".join(as_ptx(f"k{seed}", it) for seed, (it, _) in programs.items())
    module = emulator.load(compile_ptx(source, gpu).image)
    noise = module.memory.allocate(np.array(NOISE, np.uint32))

    def outcome(seed, expected):
        out = module.memory.allocate(np.zeros(THREADS * SUMS, np.uint32))
        try:
            emulator.launch(module.kernel(f"k{seed}"), 1, THREADS, [noise, out], limit=200_000)
        except emulator.Trap:
            return "aborts"
        errors = module.memory.array(out, np.uint32).reshape(THREADS, -1) - expected
        return "wrong" if np.nan_to_num(errors).any() else "right"

    return {seed: outcome(seed, expected) for seed, (_, expected) in programs.items()}


@pytest.mark.parametrize(
    ("name", "replacement", "seed"),
    [("order", lambda *_: None, 40), ("_opaque", lambda _, condition, __: condition, 89)],
    ids=["the order", "hiding branches from LLVM"],
)
def test_a_kernel_is_wrong_without(name, replacement, seed, monkeypatch):
    assert outcomes([seed])[seed] != "wrong"
    monkeypatch.setattr(stragglers, name, replacement)
    assert outcomes([seed])[seed] == "wrong"


def test_a_constant_branch_may_take_an_inner_loop_out_of_the_barriers_loop():
    assert outcomes([3362])[3362] != "wrong"


def test_llvmlite_finishes_a_copy_that_follows_the_trap(monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: False)
    assert outcomes([990])[990] != "wrong"


@pytest.mark.quick_share(1)
@pytest.mark.parametrize("first", range(0, 6000, 100))
def test_none_is_wrong(first, monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: first % 400 != 100)
    found = outcomes(range(first, first + 100), ("gfx1100", "gfx1030", "gfx1201")[first % 3])
    assert [seed for seed, it in found.items() if it == "wrong"] == []
    assert list(found.values()).count("right") >= 40
