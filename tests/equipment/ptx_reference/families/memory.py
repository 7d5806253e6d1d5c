"""Loads, stores and addresses. Offsets depend on the data, so that no load is answered from its store."""

import re
import struct

from tests.equipment.ptx_reference import spaces
from tests.equipment.ptx_reference.case import OUTPUTS, Case, each_row, spellings
from tests.equipment.ptx_reference.kernels import CELL, PARAMETER
from tests.equipment.ptx_reference.spaces import ANY, CONSTANT, DYNAMIC, GLOBAL, LOCAL, READ_ONLY, SHARED
from tests.equipment.ptx_reference.types import integer, register, width, wrap

SCALARS = "b8|u8|s8|b16|u16|s16|b32|u32|s32|f32|b64|u64|s64|f64"
VECTORS = "|".join(
    (*spellings("v2|v4", "b8|u8|s8|b16|u16|s16|b32|u32|f32"), *spellings("v2", "b64|u64|f64")),
)
TYPES = f"{SCALARS}|{VECTORS}"
WIDER = [("s8", "b32"), ("u8", "b32"), ("s8", "b64"), ("s16", "b32"), ("b16", "b64"), ("s32", "b64")]
INPUTS = ("b64", "b64", "b32")
FILL = """
not.b64 %w2, %a; not.b64 %w3, %b;
st{0}.b64 [%w0], %w2; st{0}.b64 [%w0+8], %a; st{0}.b64 [%w0+16], %b; st{0}.b64 [%w0+24], %w3;
"""


def _filled(a, b):
    return struct.pack("<4Q", wrap(~a, 64), a, b, wrap(~b, 64))


def _shape(form):
    """The type of the elements, their count, and the bytes in all."""
    name, vector = form.rpartition(".")[2], re.search(r"\.v(\d)\.", form)
    count = int(vector[1]) if vector else 1
    return name, count, count * width(name) // 8


def _aim(size):
    return f"and.b32 %t0, %c, {32 - size}; cvt.u64.u32 %w1, %t0; add.u64 %w1, %w0, %w1;"


def _operand(names):
    return f"{{{', '.join(names)}}}" if len(names) > 1 else names[0]


def _elements(form, data, offset):
    name, _, size = _shape(form)
    starts = range(offset, offset + size, width(name) // 8)
    return tuple(integer(name, int.from_bytes(data[start:], "little")) for start in starts)


def _case(name, forms, body, outputs, meaning):
    return Case(name, forms, body, INPUTS, outputs, each_row(meaning), declarations=spaces.DECLARATIONS)


def _load(form, place, result=None):
    name, count, size = _shape(form)
    is_table = "_table" in place.point
    result = result or register(name)

    def meaning(a, b, c):
        return _elements(form, spaces.TABLE if is_table else _filled(a, b), c & 32 - size)

    fill = "" if is_table else FILL.format(place.space)
    body = f"{place.point} {fill} {_aim(size)} {form} {_operand(OUTPUTS[:count])}, [%w1];"
    return _case(f"{form} from {place.name} into {result}", (form,), body, (result,) * count, meaning)


def _parameter(form, result=None):
    name, count, size = _shape(form)
    result, offset = result or register(name), len(PARAMETER) - size
    body = f"{form} {_operand(OUTPUTS[:count])}, [bytes+{offset}];"
    expected = _elements(form, PARAMETER, offset)
    return _case(f"{form} into {result}", (form,), body, (result,) * count, lambda *_: expected)


def _store(form, place, source=None):
    name, count, size = _shape(form)
    source = source or register(name)
    lines = [place.point, FILL.format(place.space), _aim(size), f".reg .{source} %v<4>;"]
    for index in range(count):
        lines += [f"mad.lo.u64 %w2, %a, {2 * index + 3}, %b;"]
        narrow = {16: "cvt.u16.u64 {}, %w2;", 32: "mov.b64 {{{}, _}}, %w2;", 64: "mov.b64 {}, %w2;"}
        lines += [narrow[width(source)].format(f"%v{index}")]
    lines += [f"{form} [%w1], {_operand([f'%v{index}' for index in range(count)])};"]
    lines += [f"ld{place.space}.b64 %d{index}, [%w0+{8 * index}];" for index in range(4)]

    def meaning(a, b, c):
        values = (wrap(a * (2 * index + 3) + b, width(name)) for index in range(count))
        data, offset = bytearray(_filled(a, b)), c & 32 - size
        data[offset : offset + size] = b"".join(each.to_bytes(size // count, "little") for each in values)
        return struct.unpack("<4Q", data)

    return _case(f"{form} to {place.name} from {source}", (form,), "\n".join(lines), ("b64",) * 4, meaning)


def _addresses():
    for place in (GLOBAL, SHARED, LOCAL, CONSTANT):
        there, back = f"cvta{place.space}.u64", f"cvta.to{place.space}.u64"
        fill = "" if place is CONSTANT else FILL.format(place.space)
        body = f"""{place.point} {fill} {there} %w0, %w0; {_aim(8)} ld.b64 %d0, [%w1];
            {back} %w1, %w1; ld{place.space}.b64 %d1, [%w1];"""

        def meaning(a, b, c, place=place):
            return _elements("ld.b64", spaces.TABLE if place is CONSTANT else _filled(a, b), c & 24) * 2

        yield _case(f"{there} and back", (there, back), body, ("b64",) * 2, meaning)
    for index, form in enumerate(spellings("isspacep", "global|shared|local")):

        def expect(rows, index=index):
            return [(row % 3 == index,) for row in range(len(rows))]

        body = f"{ANY.point} {form} %d0, %w0;"
        yield Case(form, (form,), body, INPUTS, ("pred",), expect, declarations=spaces.DECLARATIONS)
    body = f"""mov.u32 %t0, shared_cells; mad.lo.u32 %t0, %thread, {CELL}, %t0;
        st.shared.b64 [%t0+8], %a; add.u32 %t1, %t0, 24; ld.shared.b64 %d0, [%t1+-16];
        cvt.u64.u32 %w0, %t0; cvta.shared.u64 %w0, %w0; ld.b64 %d1, [%w0+8];"""
    yield _case("a 32-bit shared address", ("ld.shared.b64",), body, ("b64",) * 2, lambda a, b, c: (a, a))
    body = f"""{SHARED.point} st.shared.b64 [%w0], %a; mov.b64 %w1, %w0; {DYNAMIC.point}
        st.shared.b64 [%w0], %b; ld.shared.b64 %d0, [%w1]; ld.shared.b64 %d1, [%w0];"""
    yield _case("dynamic beside static", ("st.shared.b64",), body, ("b64",) * 2, lambda a, b, c: (a, b))
    body = f"mov.u64 %w0, bytes; {_aim(4)} ld.param.b32 %d0, [%w1];"
    yield _case(
        "an indexed parameter",
        ("ld.param.b32",),
        body,
        ("b32",),
        lambda a, b, c: _elements("ld.b32", PARAMETER, c & 28),
    )
    for form in ("prefetch.global.L1", "prefetch.global.L2", "prefetch.L2", "prefetchu.L1"):
        body = f"st.global.b64 [%cell], %a; {form} [%cell]; ld.global.b64 %d0, [%cell];"
        yield _case(form, (form,), body, ("b64",), lambda a, b, c: a)


def cases():
    for place in (GLOBAL, SHARED, LOCAL, ANY):
        yield from (_load(form, place) for form in spellings(f"ld{place.space}", TYPES))
        yield from (_store(form, place) for form in spellings(f"st{place.space}", TYPES))
        for name, wider in WIDER:
            yield _load(f"ld{place.space}.{name}", place, wider)
            yield _store(f"st{place.space}.{name}", place, wider)
    for place in (DYNAMIC, *spaces.GENERIC):
        yield from (_load(form, place) for form in spellings(f"ld{place.space}", "s8|u32|v4.f32"))
        yield from (_store(form, place) for form in spellings(f"st{place.space}", "u8|u32|v4.f32"))
    yield from (_load(form, CONSTANT) for form in spellings("ld.const", TYPES))
    yield from (_load(form, spaces.GENERIC_CONSTANT) for form in spellings("ld", "s16|v2.f64"))
    hinted = spellings("ld.global", "cg.nc|nc.L1::no_allocate|nc.L2::128B", "v4.u32")
    yield from (_load(form, READ_ONLY) for form in (*spellings("ld.global.nc", TYPES), *hinted))
    yield from map(_parameter, spellings("ld.param", TYPES))
    yield from (_parameter(f"ld.param.{name}", wider) for name, wider in WIDER)
    few = "b16|b32|v2.u32|v4.u32"
    yield from (_load(form, GLOBAL) for form in spellings("ld.global", "ca|cg|cs|lu|cv", few))
    yield from (_store(form, GLOBAL) for form in spellings("st.global", "wb|cg|cs|wt", few))
    for place in (GLOBAL, SHARED, spaces.GLOBAL_OR_SHARED):
        for access, opcode, order in ((_load, "ld", "acquire"), (_store, "st", "release")):
            space = place.space[1:]
            forms = [
                *spellings(f"{opcode}.volatile", space, "s8|u16|b32|u32|f32|u64|v4.b32"),
                *spellings(opcode, f"relaxed|{order}", "cta|gpu|sys", space, "u32"),
                *spellings(f"{opcode}.{order}.gpu", space, "u8|f64|v2.u64"),
            ]
            yield from (access(form, place) for form in forms)
    yield from (_load("ld.weak.shared::cta.u32", SHARED), _store("st.weak.shared::cta.u32", SHARED))
    yield from _addresses()
