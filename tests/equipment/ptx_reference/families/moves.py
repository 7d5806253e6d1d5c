"""`mov`: copies, literals, and packing."""

from tests.equipment.ptx_reference.case import INPUTS, OUTPUTS, instruction
from tests.equipment.ptx_reference.formats import F32, F64
from tests.equipment.ptx_reference.types import INTEGERS, UNTYPED, width

LITERALS = [
    ("u32", "4294967295U", -1),
    ("s32", "-2147483648", 1 << 31),
    ("b32", "0xDeadBeef", 0xDEADBEEF),
    ("b32", "0777", 511),
    ("b32", "0b1011", 11),
    ("b32", "0f7F800001", 0x7F800001),
    ("s32", "(3 + 4) * 5 - (1 << 4)", 19),
    ("u16", "-2", -2),
    ("u64", "18446744073709551615", -1),
    ("s64", "-9223372036854775807", (1 << 63) + 1),
    ("b64", "0d8000000000000001", (1 << 63) + 1),
    ("f32", "0f80000001", 0x80000001),
    ("f32", "0.1", F32.encode(0.1)),
    ("f32", "-1.5e3", F32.encode(-1500)),
    ("f32", "0d3FB999999999999A", F32.encode(0.1)),
    ("f64", "0.1", F64.encode(0.1)),
    ("f64", "0dFFF0000000000000", F64.sign | F64.infinity),
    ("pred", "0", 0),
    ("pred", "1", 1),
    ("pred", "-1", 1),
]


def _packings(whole, part):
    bits, count = width(part), width(whole) // width(part)

    def pack(*parts):
        return sum(each << bits * index for index, each in enumerate(parts))

    def unpack(a):
        return tuple(a >> bits * index for index in range(count))

    sources, results = (", ".join(names[:count]) for names in (INPUTS, OUTPUTS))
    yield instruction(f"mov.{whole}", whole, [part] * count, pack, 64, f"%d0, {{{sources}}}")
    yield instruction(f"mov.{whole}", (part,) * count, [whole], unpack, 64, f"{{{results}}}, %a")


def _literal(name, text, bits):
    return instruction(f"mov.{name}", name, [], lambda: bits, 64, f"%d0, {text}")


def cases():
    for name in (*UNTYPED, *INTEGERS, "f32", "f64", "pred"):
        yield instruction(f"mov.{name}", name, [name], lambda a: a)
    for whole, part in (("b32", "b16"), ("b64", "b32"), ("b64", "b16")):
        yield from _packings(whole, part)
    yield instruction("mov.b32", "b16", ["b32"], lambda a: a >> 16, 64, "{_, %d0}, %a")
    yield instruction("mov.b32", "b32", ["b16"], lambda a: a << 16, 64, "%d0, {0, %a}")
    yield instruction("mov.b32", "f32", ["b32"], lambda a: a, 64, "%d0, %a")
    yield from (_literal(*each) for each in LITERALS)
