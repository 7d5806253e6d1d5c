"""`ldmatrix`, `stmatrix`, `movmatrix`, `wmma.load` and `wmma.store`, on the 32 cells of a warp."""

import itertools
import random

import numpy as np

from tests.equipment.ptx_reference import fragments, spaces
from tests.equipment.ptx_reference.case import WARP, Case, spellings
from tests.equipment.ptx_reference.fragments import vector
from tests.equipment.ptx_reference.kernels import CELL
from tests.equipment.ptx_reference.spaces import Place
from tests.equipment.ptx_reference.types import width

ROWS, AREA = 2 * WARP, WARP * CELL
NOISE = random.Random(0).randbytes(ROWS * CELL)
DECLARATIONS = f"""
.shared .align 128 .b8 areas[{len(NOISE)}];
.global .align 16 .b8 noise[{len(NOISE)}] = {{{", ".join(map(str, NOISE))}}};
"""
SHARED = Place("shared", ".shared", spaces.SHARED.point.replace("shared_cells", "areas"))
GENERIC = Place("generic shared", "", f"{SHARED.point} cvta.shared.u64 %w0, %w0;")
PLACES = (spaces.GLOBAL, SHARED, GENERIC, spaces.GENERIC[0], Place("shared", ".shared::cta", SHARED.point))
_WORDS = CELL // 8
_WAIT = "bar.warp.sync -1;"
# Each lane names another 16 bytes of the area, so far from its start.
_ROW_STEP, _FIRST_ROW = 37, 48


def _area(warp, bits):
    """Its elements of that size."""
    whole = int.from_bytes(NOISE[warp * AREA : (warp + 1) * AREA], "little")
    return np.array([whole >> at & (1 << bits) - 1 for at in range(0, 8 * AREA, bits)], object)


def _case(form, place, text, outputs, each_warp, note=""):
    """The area holds noise, %w1 points to it, and %w2 to the lane's own cell of noise. %t0 is the lane."""
    fill = (
        f"ld.global.b64 %w3, [%w2+{at}]; st{place.space}.b64 [%w0+{at}], %w3;" for at in range(0, CELL, 8)
    )
    body = f"""{place.point} mov.u64 %w2, noise; mad.wide.u32 %w2, %row, {CELL}, %w2;
        {_WAIT} {" ".join(fill)} {_WAIT}
        and.b32 %t0, %thread, 31; mad.wide.s32 %w1, %t0, -{CELL}, %w0; {text}"""

    def expect(_):
        return [tuple(map(int, lane)) for warp in range(ROWS // WARP) for lane in each_warp(warp)]

    name = f"{form} in {place.name} {note}".strip()
    return Case(name, (form,), body, (), outputs, expect, ROWS, DECLARATIONS, needs_warps=True)


def _loading(form, place, before, operands, places, element, note=""):
    """`places` has the number of each element in the area, by lane."""
    count, size = places.shape[1] // fragments.in_register(element), max(width(element), 32)

    def each_warp(warp):
        return [fragments.to_registers(lane, element) for lane in _area(warp, width(element))[places]]

    text = f"{before} {form} {vector('%d', count)}, {operands};"
    return _case(form, place, text, (f"b{size}",) * count, each_warp, note)


def _storing(form, place, before, operands, places, element, note=""):
    """Each lane stores the complement of its noise, and then gives all that its cell holds."""
    bits, size = width(element), max(width(element), 32)
    count = places.shape[1] * bits // size
    values = (
        f"ld.global.b{size} %v{at}, [%w2+{at * size // 8}]; not.b{size} %v{at}, %v{at};"
        for at in range(count)
    )
    text = f""".reg .b{size} %v<{count}>; {" ".join(values)} {before}
        {form} {operands.format(vector("%v", count))}; {_WAIT}
        {" ".join(f"ld{place.space}.b64 %d{at}, [%w0+{8 * at}];" for at in range(_WORDS))}"""

    def each_warp(warp):
        area = _area(warp, bits)
        area[places] = area.reshape(WARP, -1)[:, : places.shape[1]] ^ (1 << bits) - 1
        return area.astype(f"<u{bits // 8}").view("<u8").reshape(WARP, -1)

    return _case(form, place, text, ("b64",) * _WORDS, each_warp, note)


def tile_places(count, is_transposed):
    """By lane and element, the lane that names its row, and its column."""
    lane, element = np.indices((WARP, 2 * count))
    row, column = lane // 4, lane % 4 * 2 + element % 2
    row, column = (column, row) if is_transposed else (row, column)
    return element // 2 * 8 + row, column


def _tiles(form, place, address="%w1"):
    """Lanes that name no row hold an address far outside the memory."""
    count = int(form.partition(".x")[2][0])
    lanes, columns = tile_places(count, ".trans" in form)
    places = (_FIRST_ROW + lanes * _ROW_STEP % 64 * 16) // 2 + columns
    before = f"""mul.lo.u32 %t1, %t0, {_ROW_STEP}; and.b32 %t1, %t1, 63; mad.wide.u32 %w1, %t1, 16, %w1;
        setp.ge.u32 %p0, %t0, {8 * count}; @%p0 add.u64 %w1, %w1, 0x7000000; cvt.u32.u64 %t2, %w1;"""
    if form.startswith("ld"):
        return _loading(form, place, before, f"[{address}+{_FIRST_ROW}]", places, "b16")
    return _storing(form, place, before, f"[{address}+{_FIRST_ROW}], {{}}", places, "b16")


def _transposition():
    form = "movmatrix.sync.aligned.m8n8.trans.b16"

    def each_warp(warp):
        matrix = _area(warp, 16).reshape(WARP, -1)[:, :2].reshape(8, 8)
        return [fragments.to_registers(lane, "b16") for lane in matrix.T.reshape(WARP, 2)]

    return _case(form, SHARED, f"ld.global.b32 %t1, [%w2]; {form} %d0, %t1;", ("b32",), each_warp)


def _fragment(matrix, rest, place, stride):
    order, shape, element = rest.split(".")
    is_store = matrix == "d"
    form = (
        f"wmma.{'store' if is_store else 'load'}.{matrix}.sync.aligned.{order}.{shape}{place.space}.{element}"
    )
    places = fragments.wmma("c" if is_store else matrix, fragments.shape_of(shape), element)
    major, minor = places.T if order == "row" else places.T[::-1]
    pitch = minor.max() + 1
    if stride != "none":
        pitch += 128 // width(element)
    last = {"none": "", "constant": f", {pitch}", "register": ", %t1"}[stride]
    operands = f"[%w1+64]{', {}' * is_store}{last}"
    numbers = (512 // width(element) + major * pitch + minor).T
    make = _storing if is_store else _loading
    return make(form, place, f"mov.u32 %t1, {pitch};", operands, numbers, element, f"with stride {stride}")


def _fragment_forms():
    shapes = "m16n16k16|m32n8k16|m8n32k16"
    factors = (*spellings(shapes, "f16|bf16|s8|u8"), "m16n16k8.tf32", "m8n8k4.f64")
    sums = (*spellings(shapes, "f16|f32|s32"), "m16n16k8.f32", "m8n8k4.f64", "m8n8k32.s32", "m8n8k128.s32")
    for matrices, kinds in (("ab", factors), ("cd", sums)):
        yield from itertools.product(matrices, spellings("row|col", "|".join(kinds)))
    for matrix, order in (("a", "row"), ("b", "col")):
        yield from ((matrix, each) for each in spellings(order, "m8n8k32.s4|m8n8k32.u4|m8n8k128.b1"))


def cases():
    for start in spellings("ldmatrix|stmatrix", "sync.aligned.m8n8", "x1|x2|x4", "|trans"):
        yield _tiles(f"{start}.shared.b16", SHARED, "%t2")
        yield _tiles(f"{start}.b16", GENERIC)
    yield _tiles("ldmatrix.sync.aligned.x4.trans.m8n8.shared::cta.b16", SHARED)
    yield _transposition()
    strides = itertools.cycle(("register", "none", "constant", "register", "constant", "none", "register"))
    for (matrix, rest), place, stride in zip(
        _fragment_forms(), itertools.cycle(PLACES), strides, strict=False
    ):
        yield _fragment(matrix, rest, place, stride)
    # As ggml has them.
    for matrix, rest in (("a", "row.m8n32k16.f16"), ("b", "col.m8n32k16.f16"), ("d", "row.m8n32k16.f32")):
        yield _fragment(matrix, rest, SHARED, "register")
