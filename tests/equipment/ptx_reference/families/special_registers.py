"""Special registers, in a launch of three dimensions whose last warps are not full."""

import math
from dataclasses import replace

from tests.equipment.ptx_reference import spaces
from tests.equipment.ptx_reference.case import WARP, Case
from tests.equipment.ptx_reference.kernels import CELL

BLOCK, GRID = (7, 5, 2), (2, 3, 4)
THREADS = math.prod(BLOCK)
ORDERS = {"eq": int.__eq__, "lt": int.__lt__, "le": int.__le__, "gt": int.__gt__, "ge": int.__ge__}


def _coordinate(index, sizes, axis):
    return index // math.prod(sizes[:axis]) % sizes[axis]


def _lane(row):
    return row % THREADS % WARP


def _case(name, body, meaning, output="u32", **options):
    def expect(rows):
        return [(meaning(row),) for row in range(len(rows))]

    return Case(name, (), body, (), (output,), expect, THREADS * math.prod(GRID), "", BLOCK, GRID, **options)


def _read(name, meaning, output="u32", **options):
    return _case(f"{name} as {output}", f"mov.{output} %d0, {name};", meaning, output, **options)


DYNAMIC_SIZE = _read("%dynamic_smem_size", lambda _: CELL * THREADS)


def cases():
    for axis, letter in enumerate("xyz"):
        yield _read(f"%tid.{letter}", lambda row, axis=axis: _coordinate(row, BLOCK, axis))
        yield _read(f"%ctaid.{letter}", lambda row, axis=axis: _coordinate(row // THREADS, GRID, axis))
        yield _read(f"%ntid.{letter}", lambda _, axis=axis: BLOCK[axis])
        yield _read(f"%nctaid.{letter}", lambda _, axis=axis: GRID[axis])
    yield _read("%tid.x", lambda row: row % BLOCK[0], "u16")
    yield _case("cvt of %ntid.y", "cvt.u64.u32 %d0, %ntid.y;", lambda _: BLOCK[1], "u64")
    body = f"{spaces.DYNAMIC.point} st.volatile.shared.b32 [%w0], 0; {DYNAMIC_SIZE.body}"
    yield replace(DYNAMIC_SIZE, body=body, declarations=spaces.DECLARATIONS)
    yield _read("WARP_SZ", lambda _: WARP, needs_warps=True)
    yield _read("%laneid", _lane, needs_warps=True)
    for name, holds in ORDERS.items():

        def mask(row, holds=holds):
            return sum(holds(lane, _lane(row)) << lane for lane in range(WARP))

        yield _read(f"%lanemask_{name}", mask, needs_warps=True)
    for name, bits, register in (("%clock", 32, "%t"), ("%clock64", 64, "%w"), ("%globaltimer", 64, "%w")):
        body = f"""mov.u{bits} {register}0, {name}; mov.u{bits} {register}1, {name};
            sub.s{bits} {register}0, {register}1, {register}0; setp.ge.s{bits} %d0, {register}0, 0;"""
        yield _case(f"{name} does not run backwards", body, lambda _: True, "pred")
