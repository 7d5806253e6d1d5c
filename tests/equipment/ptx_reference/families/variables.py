"""Variables that outlive a kernel, and what they begin as."""

from tests.equipment.ptx_reference.case import Case, each_row
from tests.equipment.ptx_reference.formats import F32, F64

WORDS = ".global .align 4 .u32 words[4] = {11, 22, 33, 44};\n.const .align 4 .u32 fixed[2] = {55, 66};"
FOLLOW = "ld.{}.u64 %w0, [{}]; ld{}.u32 %t0, [%w0]; cvt.u64.u32 %d0, %t0;"
BYTES = ", ".join(f"0xFF{'00' * index}(generic(words)+4)" for index in range(8))
# A declaration, PTX that reads a doubleword, and its value.
READINGS = [
    (".global .s64 scalar = -5;", "ld.global.b64 %d0, [scalar];", -5),
    (".global .align 8 .b8 unset[16];", "ld.global.b64 %d0, [unset+8];", 0),
    (".global .align 8 .u16 partly[4] = {1, 65535};", "ld.global.b64 %d0, [partly];", 0xFFFF_0001),
    (
        ".const .align 8 .s8 unsized[] = {1, -2, 3, 4, 5, 6, 7, 8};",
        "ld.const.b64 %d0, [unsized];",
        0x08070605_0403FE01,
    ),
    (".global .align 8 .u32 square[2][2] = {{1, 2}, {3, 4}};", "ld.global.b64 %d0, [square+8];", 4 << 32 | 3),
    (
        ".const .align 8 .f32 singles[2] = {0.1, 0f80000001};",
        "ld.const.b64 %d0, [singles];",
        0x80000001 << 32 | F32.encode(0.1),
    ),
    (".visible .global .f64 precise = -0.1;", "ld.global.b64 %d0, [precise];", F64.encode(-0.1)),
    (".global .v2 .u32 vector = {7, 8};", "ld.global.b64 %d0, [vector];", 8 << 32 | 7),
    (".global .align 256 .b8 aligned[1] = {1};", "mov.u64 %w0, aligned; and.b64 %d0, %w0, 255;", 0),
    (".global .u64 direct = words;", FOLLOW.format("global", "direct", ".global"), 11),
    (".global .u64 offset = generic(words)+8;", FOLLOW.format("global", "offset", ""), 33),
    (".const .u64 mixed[3] = {9, generic(words)+12, 0};", FOLLOW.format("const", "mixed+8", ""), 44),
    (".global .u64 to_constant = generic(fixed)+4;", FOLLOW.format("global", "to_constant", ""), 66),
    (".global .u64 in_constant = fixed+4;", FOLLOW.format("global", "in_constant", ".const"), 66),
    (f".global .align 8 .u8 bytewise[8] = {{{BYTES}}};", FOLLOW.format("global", "bytewise", ""), 22),
    ("", "mov.u64 %w0, words+4; ld.global.u32 %t0, [%w0]; cvt.u64.u32 %d0, %t0;", 22),
    ("", "cvta.global.u64 %w0, words; ld.u32 %t0, [%w0+8]; cvt.u64.u32 %d0, %t0;", 33),
    ("", "ld.u32 %t0, [words+12]; cvt.u64.u32 %d0, %t0;", 44),
    ("", "{ .const .u64 words = 77; ld.const.u64 %d0, [words]; }", 77),
    ("", "{ .global .u64 own = 1; { .global .u64 own = 2; } ld.global.u64 %d0, [own]; }", 1),
    ("", "{ .global .u32 own = 88; .global .u64 at = own; " + FOLLOW.format("global", "at", "") + " }", 88),
]
WRITTEN = ".global .align 4 .u32 written[64] = {1};"
WRITE = """
mov.u64 %w0, written; mad.wide.u32 %w1, %thread, 4, %w0; st.global.u32 [%w1], %a; bar.sync 0;
ld.global.u32 %d0, [written]; ld.global.u32 %d1, [written+252];
"""


def cases():
    declarations = "\n".join((WORDS, *(declaration for declaration, _, _ in READINGS)))
    for declaration, body, value in READINGS:
        expect = each_row(lambda value=value: value)
        yield Case(declaration or body, (), body, (), ("b64",), expect, 64, declarations)

    def ends(rows):
        return [(rows[0][0], rows[-1][0])] * len(rows)

    yield Case("a written global", (), WRITE, ("b32",), ("b32",) * 2, ends, 64, WRITTEN, grid=(1, 1, 1))
